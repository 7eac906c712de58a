"""Hotwords by sound: the shortlist, the second search, and the check of what that changed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from rapidfuzz.distance import Indel

import asrdecode
from asrdecode import Beam, Encoded, Greedy, HotwordGraph, Recognizer, Utterance
from asrdecode.text.sounds import sound_key

LETTERS = ["", *" 'abcdefghijklmnopqrstuvwxyz0123456789&北京背景"]
SURE = 40  # nats by which a letter beats all that are not offered beside it


class Hears(asrdecode.Model, asrdecode.CtcHead):
    """Hears a text in which "[ao3]" is an "a", with an "o" 3 nats behind. "_" is no letter."""

    vocabulary = asrdecode.Vocabulary(tuple(letter.encode() for letter in LETTERS))
    blank, frame_seconds, name = 0, 0.02, "hears"

    def __init__(self, text):
        frames = []
        for place, part in enumerate(text.replace("]", "[").split("[")):
            choices = (
                [(part[0], part[1], float(part[2:]))]
                if place % 2
                else zip(part, part, [0] * 999, strict=False)
            )
            for best, other, cost in choices:
                frames += [{other.strip("_"): -cost, best.strip("_"): 0}, {"": 0}]
        logits = [[frame.get(letter, -SURE) for letter in LETTERS] for frame in frames]
        self.frames = torch.tensor(logits, dtype=torch.float32).log_softmax(1)

    def encode(self, waves):
        lengths = torch.full((len(waves),), len(self.frames))
        return Encoded(self.frames.expand(len(waves), -1, -1), lengths)


CLIP = Utterance("clip", np.zeros(64_000, np.float32), lang="en")


def decode(heard, phrases, search=None, clip=CLIP, **options):
    scorers = {"names": HotwordGraph(phrases, **options)}
    return Recognizer(Hears(heard), search, scorers=scorers, guard=None).transcribe(clip)


def reasons(result):
    return [attempt.reason for attempt in result.attempts]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("fitzooth", "fitzuth"),
        ("philip", "fillip"),
        ("knight", "nite"),
        ("carr", "kar"),
        ("josé", "jose"),
        ("q one", "kyu one"),
        ("up town", "uptown"),
    ],
)
def test_spellings_of_one_sound_have_one_key(one, other):
    assert sound_key(one.split()) == sound_key(other.split())


def test_a_vowel_and_a_kindred_consonant_differ_less_than_another_consonant():
    vowel, kindred, other = (
        Indel.distance(sound_key(["bolton"]), sound_key([word]))
        for word in ("balton", "polton", "rolton")
    )
    assert 0 < vowel == kindred < other


@pytest.mark.parametrize("search", [Beam(), Greedy()], ids=["beam", "greedy"])
def test_a_name_takes_the_place_of_what_sounds_like_it(search):
    result = decode("we met m[ue3]rchiston there", ["Merchiston"], search)
    assert result.text == "we met merchiston there"
    assert reasons(result) == ["first", "hotwords"]
    assert result.nbest[0].parts["names"] > 6


@pytest.mark.parametrize("heard", ["we met them there", "we met merchiston's son there"])
def test_a_text_with_nothing_to_mend_is_searched_once(heard):
    result = decode(heard, ["Merchiston", "Chingachgook"])
    assert (result.text, reasons(result)) == (heard, ["first"])


def test_a_name_that_sounds_alike_must_still_be_heard():
    result = decode("we met m[ue39]rchiston there", ["Merchiston"])
    assert result.text == "we met murchiston there"
    assert [attempt.kept for attempt in result.attempts] == [True, False]


def test_the_weight_multiplies_the_bonus():
    once, twice = (
        decode("we met m[ue6]rchiston there", ["Merchiston"], weight=weight).nbest[0].parts["names"]
        for weight in (None, 2)
    )
    own = decode("we met m[ue6]rchiston there", ["Merchiston :2"]).nbest[0].parts["names"]
    assert twice == pytest.approx(2 * once) == own


def test_a_common_word_is_harder_to_replace_than_no_word():
    assert decode("they were [sz12]ome of us", ["Zome"]).text == "they were some of us"
    assert decode("they were [sz12]ume of us", ["Zume"]).text == "they were zume of us"


def test_an_elided_word_is_as_common_as_the_word_itself():
    french = replace(CLIP, lang="fr")
    assert decode("avec l'au[td9]re homme", ["Laudre"], clip=french).text == "avec l'autre homme"
    assert len(decode("avec l'autre homme", ["Laudre"], clip=french).attempts) == 1


def test_a_longer_list_gives_each_phrase_less():
    others = [f"x{number}q" for number in range(3000)]
    short, long = (
        decode("we met m[ue1]rchiston there", ["Merchiston", *more]).nbest[0].parts["names"]
        for more in ([], others)
    )
    assert short > long > 0


def test_words_that_a_phrase_shares_do_not_pay_for_those_that_differ():
    heard = "we took the new interstate highway 6[769] there"
    assert decode(heard, ["Interstate Highway 66"]).text.endswith("highway 67 there")


def test_a_bonus_does_not_pay_where_the_name_was_not_heard():
    heard = "[_t3]ha[tb3] was all that we had left of the lord t[ah1][_a1]b today"
    result = decode(heard, ["Thab"])
    assert result.attempts[1].text.split().count("thab") == 2
    assert result.text == "hat was all that we had left of the lord thab today"
    best = result.nbest[0]
    assert "".join(token.text for token in best.tokens) == best.text
    assert [word.text for word in best.words] == best.text.split()
    assert best.parts["names"] == pytest.approx(result.attempts[1].parts["names"] / 2)
    assert [attempt.kept for attempt in result.attempts] == [True, True]


def test_a_spoken_form_is_found_by_its_sound_and_written_as_listed():
    result = decode("we met shiv[oa5]wn there", ["Siobhan <- shivawn"])
    assert result.text == "we met Siobhan there"


def test_an_acronym_is_found_where_it_was_said_as_a_word():
    assert decode("sales in [ae3]m[ie3]a grew", ["EMEA"]).text == "sales in EMEA grew"
    assert decode("tell us more", ["US"]).text == "tell us more"


def test_the_other_words_of_a_phrase_speak_for_the_one_that_was_misheard():
    heard = "we grew in safety [ia0.5]n[_d0.5] graphics too"
    assert decode(heard, ["Safety & Graphics"]).text == "we grew in Safety & Graphics too"
    assert decode(heard.replace("safety", "salty"), ["Home & Garden"]).text.count("salty in") == 1


def test_a_script_without_spaces_is_boosted_in_the_first_search():
    result = decode("[背北3][景京3] m[ue3]rchiston", ["北京", "Merchiston"])
    assert [attempt.text for attempt in result.attempts] == ["北京 murchiston", "北京 merchiston"]


def test_a_text_in_another_script_is_searched_again_with_the_whole_list():
    result = decode("北京北京 [背z1][景u1][_p1]", ["Zup"])
    assert (result.text, reasons(result)) == ("北京北京 zup", ["first", "hotwords"])


def test_each_row_has_the_shortlist_of_its_own_list():
    recognizer = Recognizer(
        Hears("we met m[ue3]rchiston and r[ie3]sdon"), scorers={"names": HotwordGraph()}, guard=None
    )
    lists = ("Merchiston",), (), ("Resdon",)
    results = recognizer.transcribe_all([replace(CLIP, hotwords=own) for own in lists])
    assert [result.text[7:] for result in results] == [
        "merchiston and risdon",
        "murchiston and risdon",
        "murchiston and resdon",
    ]


def test_explain_and_align_score_a_text_as_its_search_did():
    scorers = {"names": HotwordGraph(["Merchiston"], weight=0.2)}
    recognizer = Recognizer(Hears("we met m[ue12]rchiston there"), scorers=scorers, guard=None)
    wins = asrdecode.explain(recognizer, CLIP, phrase="Merchiston").remedies["names"].wins
    heavier = recognizer.with_scorer("names", weight=wins)
    best = heavier.transcribe(CLIP).nbest[0]
    [aligned] = heavier.align(next(heavier.encode([CLIP])), [best.text])
    assert "merchiston" in best.text and "merchiston" not in recognizer.transcribe(CLIP).text
    assert aligned.parts == pytest.approx(best.parts, abs=0.01)
