"""Word times for a known transcript."""

import json

import numpy as np
import playback
import pytest
import soundfile
import tiny

import asrdecode
from asrdecode import Recognizer, align_transcript
from asrdecode.alignment import transcript as alignment
from asrdecode.reporting.word_times import as_ctm

PIECES = (" ask", " ann", " for", " twenty", " two", " trees", " now", "")


@pytest.fixture
def on_frames(monkeypatch):
    """These models' audio names rows, and has no sounds whose changes mean anything."""
    monkeypatch.setattr(alignment, "with_sharper_starts", lambda words, *_: words)


def test_a_start_moves_to_where_the_sound_changes():
    times = np.arange(16_000) / 16_000
    samples = np.sin(2 * np.pi * np.where(times < 0.5, 300, 3000) * times)
    words = [asrdecode.Word("a", 0.2, 0.47, 1), asrdecode.Word("b", 0.47, 0.9, 1)]
    first, second = alignment.with_sharper_starts(words, samples, 0.02)
    assert first.end == second.start == pytest.approx(0.5, abs=0.012)


def aligned(kind, text, rows=(7, 0, 7, 1, 2, 7, 3, 4, 5, 7)):
    search = asrdecode.Beam(max_symbols=1)
    recognizer = Recognizer(playback.speller(kind, PIECES), search)
    return align_transcript(recognizer, playback.audio(rows), text)


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_words_keep_their_spelling_and_a_numeral_takes_its_spoken_time(kind, on_frames):
    result = aligned(kind, '"Ask Ann" for 22 trees!')
    assert [(x.text, x.start, x.end) for x in result.words] == [
        ('"Ask', 0.1, 0.2),
        ('Ann"', 0.3, 0.4),
        ("for", 0.4, 0.5),
        ("22", 0.6, 0.8),
        ("trees!", 0.8, 0.9),
    ]
    assert result.flags == ()


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_a_word_that_was_not_said_is_flagged_and_moves_no_other(kind, on_frames):
    result = aligned(kind, "ask now ann for twenty two trees")
    assert [x.text for x in result.words if not x.said] == ["now"]
    assert [x.start for x in result.words if x.said] == [0.1, 0.3, 0.4, 0.6, 0.7, 0.8]
    assert result.flags == ("not_said",)


def test_speech_that_the_transcript_leaves_out_moves_nothing(on_frames):
    result = aligned("ctc", "ask trees")
    assert [x.start for x in result.words] == [0.1, 0.8]
    assert (result.gaps, result.flags) == (((0.3, 0.8),), ("no_text",))


def letters(said, text):
    """Align with a model that spells `said`, a letter or a space to each tenth of a second."""
    alphabet = (*" abcdefghijklmnopqrstuvwxyz", "")
    rows = [alphabet.index(char.strip("_")) for char in said]
    recognizer = Recognizer(playback.speller("ctc", alphabet), guard=None)
    return align_transcript(recognizer, playback.audio(rows), text)


def span_of(said, words):
    return pytest.approx((said.index(words) / 10, (said.index(words) + len(words)) / 10))


@pytest.mark.parametrize(
    ("said", "text", "word", "spoken"),
    [
        (
            "on may third ninete_en eighty four by",
            "on May 3, 1984, by",
            "1984,",
            "ninete_en eighty four",
        ),
        ("on may third ninete_en eighty four by", "on May 3, 1984, by", "3,", "third"),
        ("fish and chips", "fish & chips", "&", "and"),
        ("pay five dol_lars now", "pay $5 now", "$5", "five dol_lars"),
        ("ask jose now", "ask José now", "José", "jose"),
        ("ask ivan now", "ask Иван now", "Иван", "ivan"),
        ("go to night then we al_l sat down by it", "Go tonight.", "tonight.", "to night"),
        ("then we al_l sat down any one came", "Anyone came.", "Anyone", "any one"),
    ],
)
def test_a_word_has_the_time_of_its_own_speech(said, text, word, spoken, on_frames):
    words = letters(said, text).words
    assert [(x.start, x.end) for x in words if x.text == word] == [span_of(said, spoken)]
    assert all(x.said for x in words)


@pytest.mark.parametrize("odd", ["3", "café", "Иван"])
def test_a_wrong_text_is_flagged_whatever_it_holds(odd, on_frames):
    result = letters("the train leaves early tonight", f"Seven cows {odd} old stones")
    assert "not_said" in result.flags and sum(not word.said for word in result.words) >= 4


def test_labels_and_notes_are_not_missed_and_a_label_opens_its_line(on_frames):
    said = "go home" + "_" * 30 + " note this one wel_l"
    result = letters(said, "Speaker\u00a01: Go home. [door slams]\nDr. Ann: Note: this (one) well.")
    notes = [word.text for word in result.words if word.is_note]
    assert notes == ["Speaker", "1:", "[door", "slams]", "Dr.", "Ann:"] and result.flags == ()
    cues = [" ".join(cue.splitlines()[2:]) for cue in asrdecode.subtitles(result).split("\n\n")]
    assert cues == ["Speaker 1: Go home. [door slams]", "Dr. Ann: Note: this (one) well."]
    assert len(as_ctm(result).splitlines()) == 6


@pytest.mark.parametrize(
    "text",
    [
        "1\r\n00:00:01,500 --> 00:00:05,000\r\n<i>Fish &\r\n\r\n"
        "2\r\n00:00:05,800 --> 00:00:08,200\r\n2</i>",
        "1\n00:00:01,500 --> 00:00:05,000\n{\\an8}Fish &\n2\n00:00:05,800 --> 00:00:08,200\n2\n",
        "WEBVTT - a\n\nNOTE b\nc\n\nd\n00:01.500 --> 00:05.000 align:left\n"
        "<v Ann>Fish &amp; <00:02.000>2",
    ],
)
def test_a_subtitle_file_gives_its_words_alone(text, on_frames):
    result = letters("fish and two", text)
    assert (result.text, result.flags) == ("Fish & 2", ())


def test_every_family_gives_each_word_a_time_in_order(model):
    words = align_transcript(Recognizer(model), tiny.noise(1.9), "The tall tree.").words
    assert [word.text for word in words] == ["The", "tall", "tree."]
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= 1.9


def test_the_bias_of_a_model_comes_off_its_words_and_not_its_tokens():
    model = playback.speller("ctc", PIECES)
    model.time_bias = 0.05, -0.03
    best = Recognizer(model).transcribe(playback.audio([0, 7, 7, 1, 2, 7])).nbest[0]
    assert [(x.start, x.end) for x in best.words] == [(0, 0.13), (0.25, 0.35), (0.35, 0.53)]
    assert [x.start for x in best.tokens] == [0, 0.3, 0.4]


def test_the_command_writes_each_format(cli, wav2vec2, tmp_path):
    soundfile.write(tmp_path / "talk.wav", tiny.noise(1.9), 16_000)
    (tmp_path / "talk.txt").write_text('The "tall"\ntree.\n')

    def written(form):
        return cli("align", "talk.wav", "text=talk.txt", *wav2vec2, f"format={form}").out

    words = json.loads(written("json"))["words"]
    assert [x["text"] for x in words] == ["The", '"tall"', "tree."]
    assert all("said" in word for word in words)
    lines = [line.split() for line in written("ctm").splitlines()]
    assert [(x[0], float(x[2]), x[4]) for x in lines] == [
        ("talk", x["start"], x["text"]) for x in words
    ]
    assert '""tall""' in written("textgrid")
    assert "tree." in written("srt")
