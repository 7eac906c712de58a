"""How numerals, symbols and acronyms are said, and hotwords that are matched so."""

import playback
import pytest

import asrdecode
from asrdecode.text.spoken import spoken_forms, without_accents


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("1984,", "nineteen eighty four"),
        ("2,500", "two thousand five hundred"),
        ("105", "one hundred five"),
        ("007", "oh oh seven"),
        ("3rd", "third"),
        ("1980s", "nineteen eighties"),
        ("3.5%", "three point five percent"),
        ("$20", "twenty dollars"),
        ("R2D2", "r two d two"),
        ("COVID-19", "covid nineteen"),
        ("P&L", "p and l"),
        ("Safety & Graphics", "safety and graphics"),
        ("EMEA", "e m e a"),
        ("C++", "c plus plus"),
    ],
)
def test_a_usual_way_to_say_it_is_among_the_forms(written, said):
    assert said in spoken_forms(written)


def test_plain_words_have_no_other_form_and_numbers_follow_the_language():
    assert spoken_forms("New South Wales") == spoken_forms("MELCHIZEDEK") == []
    assert spoken_forms("21", "de-DE")[0] == "einundzwanzig"
    assert spoken_forms("21", "xx") == []
    assert len(spoken_forms("105 " * 40)) == 16


def test_a_form_that_could_mean_something_else_is_given_only_on_request():
    assert (spoken_forms("3"), spoken_forms("$5")) == (["three"], ["five dollars"])
    assert "third" in spoken_forms("3", loosely=True) and "five" in spoken_forms("$5", loosely=True)


def test_only_latin_letters_lose_their_marks():
    assert without_accents("José Nguyễn й が") == "Jose Nguyen й が"


def test_a_hotword_loses_the_marks_that_a_model_lacks_in_any_script():
    model = playback.speller("ctc", (" фе", "дор", ""))
    scorers = {"names": asrdecode.HotwordGraph(["Фёдор"], weight=1)}
    recognizer = asrdecode.Recognizer(model, scorers=scorers, guard=None)
    assert recognizer.transcribe(playback.audio([0, 1])).text == "Фёдор"


def test_a_hotword_is_matched_as_it_is_said_and_written_as_listed(caplog):
    pieces = (" our", " p", " and", " l", " r", " two", " d", "")
    scorers = {"names": asrdecode.HotwordGraph(["P&L", "R2D2"], shortlist=False)}
    recognizer = asrdecode.Recognizer(playback.speller("ctc", pieces), scorers=scorers, guard=None)
    result = recognizer.transcribe(playback.audio([0, 1, 2, 3, 2, 4, 5, 6, 5]))
    assert result.text == "our P&L and R2D2" and result.nbest[0].parts["names"] > 0
    assert "cannot spell" not in caplog.text
