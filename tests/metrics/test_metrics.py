"""Error rates and hotword counts, against published figures, jiwer and worked examples."""

import re

import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import asrdecode
from asrdecode.metrics.accuracy import Accuracy
from asrdecode.metrics.speed import Speed
from asrdecode.text.normalizers import get_normalizer


def measure(*pairs, normalizer="basic", listed=(), **options):
    accuracy = Accuracy(normalizer, listed)
    for reference, hypothesis in pairs:
        accuracy.include(accuracy.count(reference, hypothesis, **options), options.get("seconds"))
    return accuracy.metrics()


@pytest.mark.parametrize("system", ["baseline", "wfst", "best"])
def test_published_rates_are_reproduced(shared_data, tmp_path, system):
    folder = shared_data / "scoring"
    run = asrdecode.score(
        folder / "refs.tsv", folder / f"{system}.hyp.tsv", tmp_path, normalizer="none"
    )
    published = re.findall(
        r"(\S*)WER: error_rate=([\d.]+), ref_words=(\d+), subs=(\d+), ins=(\d+), dels=(\d+)",
        (folder / f"{system}.expected.txt").read_text(),
    )
    assert len(published) == 3
    for side, rate, *counts in published:
        side = side.lower().replace("-", "_")
        names = ("reference_words", "substitutions", "insertions", "deletions")
        assert run.metrics[f"{side}wer"] == approx(float(rate), abs=1e-9)
        assert [run.metrics[side + name] for name in names] == list(map(int, counts))


sentences = st.lists(st.sampled_from(["a", "b", "cc", "dé"]), max_size=8).map(" ".join)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(sentences.filter(bool), sentences), min_size=1, max_size=4))
def test_wer_and_cer_equal_jiwers(pairs):
    found, (references, hypotheses) = measure(*pairs), map(list, zip(*pairs, strict=True))
    assert found["wer"] == approx(100 * jiwer.wer(references, hypotheses))
    assert found["cer"] == approx(100 * jiwer.cer(references, hypotheses))


def test_wer_is_total_errors_over_total_words():
    assert measure(("a", "b"), ("a b c d e f g h i", "a b c d e f g h i"))["wer"] == 10


def test_an_inserted_rare_word_counts_toward_b_wer():
    found = measure(("ann met bob", "ann ann met rob too"), rare_words=["Ann", "Bob"])
    assert (found["b_insertions"], found["b_substitutions"], found["u_insertions"]) == (1, 1, 1)
    assert (found["b_wer"], found["u_wer"]) == (100, 100)


def test_words_on_a_clip_without_speech_are_insertions():
    found = measure(("", "thank you"), ("one two", "one two"), seconds=30)
    assert (found["insertions"], found["wer"], found["nonspeech_words_per_minute"]) == (2, 100, 4)


def test_a_rate_with_nothing_to_measure_is_none():
    found = measure((None, "no reference"))
    assert [found[key] for key in ("wer", "cer", "b_wer", "hotword_recall")] == [None] * 4
    assert (found["utterances"], found["scored"]) == (1, 0)


@pytest.mark.parametrize(("copies", "loops"), [(4, 0), (5, 1)])
def test_a_loop_is_an_8_gram_five_times(copies, loops):
    assert measure((None, "a b c d e f g h " * copies))["loops"] == loops


def test_hotwords_are_found_missed_and_invented():
    said, written = "ann flew to New York with bob", "Ann flew to new work with eve and Eve"
    found = measure((said, written), listed=["Ann", "New York"], phrases=["Bob", "Eve"])
    assert (found["hotwords_said"], found["hotwords_found"]) == (3, 1)
    assert found["hotword_false_insertions"] == 2
    rates = [found[f"hotword_{name}"] for name in ("precision", "recall", "f1")]
    assert rates == approx([100 / 3] * 3)


def test_names_are_gained_and_lost_against_a_baseline():
    found = measure(
        ("ann bob eve joe", "ann bob eva joe"),
        listed=["ann", "bob", "eve", "joe"],
        baseline="an rob eve joe",
    )
    assert (found["hotwords_gained"], found["hotwords_lost"]) == (2, 1)


def test_a_script_without_spaces_is_judged_by_its_characters():
    found = measure(("我在北京工作", "我在 北京 工做。"), listed=["北京"])
    assert (found["cer"], found["hotword_recall"]) == (approx(100 / 6), 100)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("none", " Zoe\u0308,  Hi ", "Zoë, Hi"),
        ("basic", "It’s well-known, 'Mr. Ö'!", "it's well known mr ö"),
        ("basic", "हिंदी ที่นี่", "हिंदी ที่นี่"),
        ("english", "Mr. Smith’s got twenty-one colours", "mister smith has got 21 colors"),
    ],
)
def test_normalizers(name, text, expected):
    assert get_normalizer(name)(text) == expected


@pytest.mark.parametrize("name", ["lowercase", "basic", "english"])
@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("the ferry leaves", "<s> the ferry <sil> leaves </s>"),
        ("the [NOISE] ferry {breath} leaves", "[ Silence ] the ++UM++ ferry !SIL leaves<unk>"),
        ("the ferry (laughs) leaves", "(upbeat music) the ferry *coughs* leaves<|endoftext|>"),
        ("你好[笑]再见", "你好再见"),
        ("Straße", "STRASSE"),
        ("Și țara", "şi ŢARA"),
        ("\u0643تاب عل\u064a ٤", "\u06a9تاب عل\u06cc ۴"),
        ("ĳs", "IJS"),
    ],
)
def test_tags_and_other_encodings_of_a_letter_are_no_errors(name, said, written):
    metrics = measure((said, written), normalizer=name)
    assert (metrics["wer"], metrics["cer"]) == (0, 0)


def test_words_that_are_said_are_not_taken_for_tags():
    text = "Ann (my aunt) said <<yes>> if a < b and c > d in C++ or C++"
    assert get_normalizer("basic")(text) == "ann my aunt said yes if a b and c d in c or c"


def test_a_hotword_is_found_in_either_encoding():
    metrics = measure(("in der Straße", "IN DER STRASSE"), listed=["Straße"])
    assert (metrics["hotwords_said"], metrics["hotwords_found"]) == (1, 1)


def test_latency_says_whether_it_is_per_batch():
    speed = Speed(audio_s=60)
    for seconds in 1, 2, 3:
        speed.add(1, 0.75 * seconds, 0.25 * seconds)
    found = speed.metrics()
    assert (found["rtfx"], found["latency_p50_ms"], found["latency_per"]) == (10, 2000, "utterance")
    speed.add(2, 1, 1)
    assert speed.metrics()["latency_per"] == "batch"
