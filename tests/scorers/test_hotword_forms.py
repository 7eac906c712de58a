"""Which words earn a listed phrase's bonus, and how much, by real word frequencies."""

import pytest
from hotword_oracles import credit

from asrdecode import HotwordGraph, InputError

KNOWING = {"frequencies": "en", "unit": 1.4, "cap": 7}


def earned(phrases, text, **options):
    return credit(phrases, text, **KNOWING | options)


@pytest.mark.parametrize(
    ("listed", "right", "cut"),
    [
        ("Margaret", "Margaret's mother", "Margaret smother"),
        ("Poyser", "the Poysers' farm", "the Poyser farm"),
        ("Poyser", "the Poysers", "the Poyser"),
        ("Marx", "two Marxes", "two Marx is"),
        ("Élysée", "à l'Élysée", "à le Élysée"),
        ("Bozzle", "Bozzle’s note", "Bozzle is note"),
    ],
)
def test_a_possessive_a_plural_and_an_elision_earn_what_the_name_does(listed, right, cut):
    assert earned([listed], right) == pytest.approx(earned([listed], cut), abs=1e-4)
    assert earned([listed], right) > 0


@pytest.mark.parametrize(
    ("listed", "right", "cut"),
    [("Richard", "Richardson", "Richard sin"), ("Stone", "Livingstone", "living Stone")],
)
def test_cutting_a_longer_word_into_the_name_gains_nothing(listed, right, cut):
    assert earned([listed], right) == pytest.approx(earned([listed], cut), abs=1e-4)
    assert earned([listed], right) > 0


def test_of_two_listed_spellings_the_longer_earns_no_more():
    both = ["Poyser", "Poysers"]
    assert earned(both, "Poysers") == pytest.approx(earned(both, "Poyser"))


def test_a_rare_word_earns_much_and_a_common_one_little():
    names = ["Chingachgook", "Margaret", "Thursday", "People"]
    rare, known, common, commonest = (earned(names, x) for x in names)
    assert rare > known > common > commonest == 0


def test_the_language_decides_what_is_common():
    assert earned(["Mittwoch"], "Mittwoch") > earned(["Mittwoch"], "Mittwoch", frequencies="de")


def test_a_word_like_a_common_one_earns_less():
    assert earned(["Thoir"], "Thoir") < earned(["Thojq"], "Thojq")


def test_a_phrases_own_weight_counts_letters_however_common_it_is():
    assert earned(["People :2.5"], "people") == pytest.approx(credit(["People :3.5"], "people"))


def test_a_form_of_a_phrase_is_a_repeat_of_it():
    once = earned(["Bozzle"], "Bozzle")
    assert earned(["Bozzle"], "Bozzle Bozzles Bozzle's", cooldown=4) == pytest.approx(once)


def test_a_language_without_frequencies_is_named(caplog):
    assert earned(["People"], "people", frequencies="zu") > 0
    assert "no word frequencies for 'zu'" in caplog.text
    with pytest.raises(InputError, match="true, false or a language"):
        HotwordGraph(frequencies=3)


def test_two_kana_earn_less_than_two_han_characters():
    assert 0 < credit(["ース"], "ケース") < 0.6 * credit(["剑心"], "歌曲剑心")
