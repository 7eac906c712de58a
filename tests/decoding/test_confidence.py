"""Words' evidence, confidences and alternatives, and lists of different texts."""

import json
import math

import playback
import pytest
import torch
from bare import BareRecognizer
from pytest import approx
from scripted import Attention, says, speech

import asrdecode
from asrdecode import Beam, ConfidenceMap, Grammar, Greedy, HotwordGraph, InputError
from asrdecode.decoding.confidence.maps import TERMS, as_stored

PIECES = (" the", " there", " their", " zq", "x", ",", " dog", "")


def heard(*frames):
    """A CTC model and its audio. Each frame gives some pieces' chances, and blank has the rest."""
    table = torch.tensor([[frame.get(piece, 1e-9) for piece in PIECES] for frame in frames])
    table[:, -1] = (1 - table[:, :-1].sum(1)).clamp_min(1e-9)
    return playback.Ctc(table.log(), PIECES), playback.audio(range(len(frames)))


def words(frames, search=None, **parts):
    model, samples = heard(*frames)
    return BareRecognizer(model, search, language="en", **parts).transcribe(samples).words


class Acoustic(asrdecode.ConfidenceEstimator):
    def estimate(self, words):
        return [math.exp(word.log_prob) for word in words]


def write_map(path, **weights):
    path.write_text(json.dumps(as_stored([], [weights.get(name, 0) for name in TERMS])))
    return path


def test_a_words_evidence_is_that_of_its_spoken_tokens():
    rare, common = words([{" zq": 0.8}, {"x": 0.9}, {",": 0.7}, {" dog": 0.6}], Greedy())
    assert (rare.acoustic_prob, common.acoustic_prob) == approx((0.72, 0.6))
    assert (rare.evidence.tokens, rare.evidence.frequency) == (2, 0)
    assert rare.evidence.token_odds == approx((math.log(4) + math.log(9)) / 2)
    assert rare.evidence.nearby_odds == approx((math.log(0.72 / 0.28) + math.log(1.5)) / 2)
    assert 4.5 < common.evidence.frequency < 5.5


def test_the_built_in_map_trusts_sure_and_real_words_more():
    sure, unsure, unknown = (
        words([{piece: chance}])[0].confidence
        for piece, chance in [(" dog", 0.999), (" dog", 0.6), (" zq", 0.6)]
    )
    assert 1 > sure > unsure > unknown > 0


@pytest.mark.parametrize(
    "parts",
    [
        {"scorers": {"list": HotwordGraph(["dog"], weight=9, shortlist=False)}},
        {"grammar": Grammar("dog", tolerance=99)},
    ],
    ids=["list", "grammar"],
)
def test_a_word_that_was_forced_in_is_not_sure(parts):
    [forced] = words([{" the": 0.98, " dog": 0.01}], **parts)
    [said] = words([{" dog": 0.999}], **parts)
    assert forced.text == "dog" and forced.confidence < said.confidence - 0.2
    assert forced.evidence.boost > 0 or forced.evidence.in_grammar


def test_in_a_grammar_a_words_rivals_are_those_that_it_allows():
    frames = [{" there": 0.5, " their": 0.1, " the": 0.39}]
    [tight], [loose] = (words(frames, grammar=Grammar(x)) for x in ("there|their", "the(re|ir)?"))
    assert (tight.evidence.rival_odds, loose.evidence.rival_odds) == approx((0.2, 0.98), abs=0.01)
    assert tight.confidence > loose.confidence


def test_a_word_offers_the_rivals_that_the_beam_tried():
    doubtful = {" there": 0.5, " their": 0.4, " the": 0.09}
    sure, word, _ = words([{" dog": 0.99999}, doubtful, {" dog": 0.99999}], confidence=Acoustic())
    assert [text for text, _ in word.alternatives] == ["their", "the"] and not sure.alternatives
    their, the = (probability for _, probability in word.alternatives)
    assert their / the == approx(0.4 / 0.09, rel=1e-3) and word.confidence + their + the <= 1
    assert not words([doubtful], Greedy())[0].alternatives


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt", "whisper"])
def test_an_estimator_of_ones_own_changes_only_the_confidences(models, family):
    model = models[family]
    plain, own = (
        BareRecognizer(model, Beam(max_tokens=6) if model.kind == "attention" else None, **parts)
        for parts in ({}, {"confidence": Acoustic()})
    )
    plain, own = plain.transcribe(speech(1)), own.transcribe(speech(1))
    assert own.text == plain.text and own.words
    assert [word.confidence for word in own.words] == [word.acoustic_prob for word in plain.words]


@pytest.mark.parametrize("answer", [[], [1.5], [math.nan]])
def test_an_estimate_that_is_no_probability_is_refused(answer):
    class Broken(asrdecode.ConfidenceEstimator):
        def estimate(self, words):
            return answer

    with pytest.raises(InputError, match="Broken.estimate .* from 0 to 1"):
        words([{" dog": 0.9}], confidence=Broken())


def test_a_map_is_logistic_in_its_terms(tmp_path):
    estimator = ConfidenceMap(write_map(tmp_path / "map.json", constant=-1, odds=2))
    [word] = words([{" dog": 0.75}], confidence=estimator)
    assert word.confidence == approx(1 / (1 + math.exp(1 - 2 * math.log(3))))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"odds"', '"ods"', "missing or unknown: odds, ods"),
        ('"odds": 0', '"odds": "high"', "the weight of odds"),
        ('"format_version": 1', '"format_version": 2', "format_version is 2"),
        ("}}", "", "not a confidence map"),
    ],
)
def test_a_bad_map_is_refused_with_its_name(tmp_path, old, new, cause):
    path = write_map(tmp_path / "map.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"map.json.*{cause}"):
        ConfidenceMap(path)


@pytest.mark.parametrize(
    ("family", "lender"),
    [("whisper", "whisper_base"), ("canary", "parakeet_tdt"), ("parakeet_tdt", "parakeet_tdt")],
)
def test_an_unseen_checkpoint_borrows_its_kinds_map(models, family, lender):
    estimator = asrdecode.Recognizer(models[family]).confidence
    assert (estimator.name, estimator.borrowed) == (lender, True)


def test_a_streams_final_words_have_confidences():
    model, samples = heard({" dog": 0.999}, {}, {" zq": 0.6}, {}, {" the": 0.99}, {}, {}, {})
    recognizer = BareRecognizer(model, language="en")
    offline = recognizer.transcribe(samples).words
    streamed = playback.whole(playback.play(recognizer, samples, chunk_ms=200)).words
    assert [word.acoustic_prob for word in streamed] == approx([0.999, 0.6, 0.99])
    assert streamed[1].confidence < min(streamed[0].confidence, streamed[2].confidence)
    assert streamed[-1].confidence == approx(offline[-1].confidence)  # it has all its neighbours


def twins(written):
    """The four likeliest texts are all "six", and the fifth and sixth differ."""
    if not written:
        return {"six": 0.45, "Six": 0.4, "no": 0.08, "stop": 0.05}
    return {",": 0.45, "end": 0.5} if len(written) == 1 else says("", 0.99)(written)


def test_a_list_holds_different_words_under_the_same_best_text():
    def nbest(count):
        search = Beam(nbest=count, length_penalty=0)
        return BareRecognizer(Attention(twins), search).transcribe(speech(1)).nbest

    assert [hypothesis.text for hypothesis in nbest(3)] == ["six", "no", "stop"]
    assert nbest(3)[0].words == nbest(1)[0].words
