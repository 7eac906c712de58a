"""Holding a model to a given language, and finding one that is not given."""

import itertools
import math
import string
from dataclasses import replace
from functools import partial

import playback
import pytest
import torch
from bare import BareRecognizer
from scripted import Attention, says, speech

import asrdecode
from asrdecode import Beam, Greedy, HotwordGraph, Recognizer, Utterance, WhisperFallback

WORDS = [" the", " cat", " café", " essere", " questo", " кот", " это", " iphone", " Пётр"]
# Enough other tokens for a multilingual vocabulary.
FILLING = [*string.ascii_lowercase, *"абвгдежзиклмнопрстуфхцчшыэюя"]
FILLING += map("".join, itertools.islice(itertools.product("αβγδεζηθ", repeat=3), 500))
SEARCHES = [Greedy(), Beam(compiled=True), Beam(compiled=False)]


def hearing(*frames):
    """A CTC model, and a clip in which each frame's first word is likelier than its second."""
    pieces = (*WORDS, *FILLING, "")
    table = torch.full((len(frames), len(pieces)), -30.0)
    for row, words in enumerate(frames):
        table[row, [pieces.index(f" {word}") for word in words.split()]] = torch.tensor([0, -2.0])
    return playback.Ctc(table.log_softmax(1), pieces), playback.audio(range(len(frames)))


@pytest.mark.parametrize("search", SEARCHES, ids=repr)
@pytest.mark.parametrize(
    ("language", "frames", "text"),
    [
        (None, ["это the", "кот cat"], "это кот"),
        ("en", ["это the", "кот cat"], "the cat"),
        ("ru", ["the это", "cat кот"], "это кот"),
        ("en", ["questo the", "essere cat"], "the cat"),
        (["en", "it"], ["это questo", "essere cat"], "questo essere"),
        ("en", ["the это", "café cat"], "the café"),
        ("ru", ["это the", "кот cat"] * 3 + ["iphone кот"], "это кот " * 3 + "iphone"),
    ],
)
def test_a_model_that_cannot_be_told_is_held_to_the_language(search, language, frames, text):
    model, clip = hearing(*frames)
    result = BareRecognizer(model, search, language=language).transcribe(clip)
    assert (result.text, [*result.nbest[0].parts]) == (text, ["acoustic"])


def test_only_a_text_that_left_its_rows_language_is_searched_again():
    model, clip = hearing("это the", "кот cat")
    rows = [Utterance(lang, clip, lang=lang) for lang in ("en", "ru")]
    english, russian = BareRecognizer(model).transcribe_all(rows)
    assert (english.text, [x.reason for x in english.attempts]) == (
        "the cat",
        ["first", "language"],
    )
    assert (russian.text, len(russian.attempts)) == ("это кот", 1)


def test_auto_leaves_the_language_to_the_model_whatever_the_row_says():
    model, clip = hearing("это the", "кот cat")
    row = Utterance("row", clip, lang="en")
    assert BareRecognizer(model, language="auto").transcribe(row).text == "это кот"
    told = replace(speech(2), lang="zh")
    assert Recognizer(Polyglot({2: ACCENT}), language="auto").transcribe(told).language == "en"


def test_a_listed_hotword_in_another_script_stays_possible():
    model, clip = hearing("это the", "Пётр cat")
    scorers = {"names": HotwordGraph(["Пётр"], weight=2, frequencies=False)}
    assert BareRecognizer(model, scorers=scorers, language="en").transcribe(clip).text == "the Пётр"


def test_a_model_with_one_language_is_left_alone():
    pieces = (*WORDS[:2], *(f" {x}q" for x in range(600)), "")
    model = playback.Ctc(torch.eye(len(pieces))[:2].mul(9).log_softmax(1), pieces)
    result = BareRecognizer(model, language="ru").transcribe(playback.audio([0, 1]))
    assert (result.text, len(result.attempts)) == ("the cat", 1)


def test_streams_in_one_batch_each_keep_to_their_language():
    model, clip = hearing("это the", "cat кот")
    streamer = asrdecode.Streamer(BareRecognizer(model))
    streams = [streamer.open(str(lang), language=lang) for lang in ("en", "ru", None)]
    updates = streamer.feed(dict.fromkeys(streams, clip), finish=streams)
    texts = [" ".join(x.final.text for x in updates if x.id == y.id).strip() for y in streams]
    assert texts == ["the cat", "это кот", "это cat"]


class Polyglot(Attention):
    """`clips` has, by each length in seconds, each language's probability and script."""

    detects_language = True

    def __init__(self, clips):
        super().__init__(None)
        self.clips = clips

    def language_code(self, language):
        return language

    def script_for(self, key):
        seconds, language = self.rows[int(key)]
        return self.clips[seconds][language][1]

    def decoder(self, encoded, prompts):
        decoder = super().decoder(encoded, prompts)
        lengths = [round(float(x)) for x in decoder.seconds]
        decoder.language_probs = [self.probs(*pair) for pair in zip(lengths, prompts, strict=True)]
        told = zip(decoder.language_probs, prompts, strict=True)
        decoder.languages = [next(iter(probs), prompt.language) for probs, prompt in told]
        self.rows = list(zip(lengths, decoder.languages, strict=True))
        decoder.seconds = torch.arange(len(prompts))
        decoder.align = lambda _, tokens: [(5 * x, 5 * x + 5) for x in range(len(tokens))]
        return decoder

    def probs(self, seconds, prompt):
        known = self.clips[seconds]
        probs = {x: known[x][0] for x in known if x in (prompt.languages or known)}
        return {} if prompt.language else {x: y / sum(probs.values()) for x, y in probs.items()}


ACCENT = {"zh": (0.7, says("a b", 0.3)), "en": (0.25, says("c d")), "de": (0.05, says("e", 0.5))}


def test_a_language_in_doubt_goes_to_the_surer_text():
    result = Recognizer(Polyglot({2: ACCENT}), Greedy()).transcribe(speech(2))
    assert (result.text, result.language) == ("c d", "en")
    assert [(x.language, x.kept) for x in result.attempts] == [("zh", False), ("en", True)]
    odds = 0.7 * 0.3**5 / (0.25 * 0.9**5)
    assert result.language_prob == pytest.approx(0.95 / (1 + odds))


def test_clear_speech_is_decoded_once_and_a_given_language_is_not_doubted():
    clear = {"en": (0.9, says("c d")), "de": (0.1, says("e", 0.99))}
    recognizer = Recognizer(Polyglot({1: clear, 2: ACCENT}), Greedy())
    found, told = recognizer.transcribe_all([speech(1), replace(speech(2), lang="zh")])
    assert (found.text, len(found.attempts), found.language_prob) == ("c d", 1, pytest.approx(0.9))
    assert (told.text, len(told.attempts), told.language_prob) == ("a b", 1, None)


def test_a_loop_does_not_win_by_being_sure():
    looping = {"en": (0.6, says("c d", 0.5)), "ta": (0.4, lambda written: {"six": 0.999})}
    assert Recognizer(Polyglot({2: looping}), Greedy()).transcribe(speech(2)).language == "en"


@pytest.mark.parametrize(("lang", "language"), [(None, "de"), ("zh", "zh"), ("en", "de")])
def test_a_list_limits_the_languages(lang, language):
    clips = {2: {**ACCENT, "de": (0.05, says("e", 0.9))}}
    recognizer = Recognizer(Polyglot(clips), Greedy(), language=["zh", "de"])
    assert recognizer.transcribe(replace(speech(2), lang=lang)).language == language


def test_a_fallback_goes_on_in_the_language_that_won():
    fallback = WhisperFallback(temperatures=[0, 0.01], log_prob_threshold=0, steps_per_second=None)
    result = Recognizer(Polyglot({2: ACCENT}), Greedy(), fallback=fallback).transcribe(speech(2))
    assert [x.language for x in result.attempts] == [
        "zh",
        "en",
        "en",
    ] and result.language_prob > 0.9


class Lengths(asrdecode.LongAudio):
    def cut(self, recording, model):
        edges = itertools.pairwise([0, 5, 6, 10, 13])
        clips = [recording.between(start, end) for start, end in edges]
        return list(zip(clips, (yield clips), strict=True))


def test_a_recordings_language_changes_on_a_sentence_and_not_on_a_word():
    sentence = says("a b c d e a b c")
    clips = {
        5: {"de": (1.0, sentence)},
        1: {"en": (0.99, says("no")), "de": (0.01, says("stop"))},
        4: {"de": (1.0, sentence)},
        3: {"es": (1.0, says("e d c b a e"))},
    }
    recognizer = Recognizer(Polyglot(clips), Greedy(), long_audio=Lengths(above_seconds=0))
    result = recognizer.transcribe(speech(13))
    assert [x.language for x in result.attempts if x.kept] == ["de", "de", "de", "es"]
    assert result.language == "de" and "stop" in result.text and "no" not in result.text


@pytest.mark.parametrize("family", ["whisper", "canary", "cohere"])
def test_each_family_chooses_among_the_listed_languages(models, family):
    recognizer = BareRecognizer(models[family], Greedy(max_tokens=3), language=["de", "en"])
    result = recognizer.transcribe(speech(1))
    assert {x.language for x in result.attempts} <= {"de", "en"}
    assert math.isclose(sum(result.attempts[0].language_probs.values()), 1, abs_tol=0.02)


def test_hotword_frequencies_follow_the_rows_language():
    model = playback.Ctc(torch.eye(2)[:1].mul(9).log_softmax(1), (" nicht", ""))
    rows = [Utterance(lang, playback.audio([0]), lang=lang) for lang in ("de", "en")]
    whole = partial(HotwordGraph, shortlist=False)
    for graph, listed in (whole(["nicht"]), ()), (whole(), ("nicht",)):
        recognizer = BareRecognizer(model, scorers={"list": graph})
        together = recognizer.transcribe_all([replace(row, hotwords=listed) for row in rows])
        german, english = (result.nbest[0].parts["list"] for result in together)
        assert german < english  # where the word is rare, it needs more help
        alone = recognizer.transcribe(replace(rows[0], hotwords=listed))
        assert alone.nbest[0].parts["list"] == german
