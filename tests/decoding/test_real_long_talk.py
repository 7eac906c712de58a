"""On real weights and turns of a real call, a wider beam never wins by dropping speech."""

import numpy as np
import pytest

import asrdecode
from asrdecode import Beam, Greedy, Recognizer
from asrdecode.data.audio import load_audio
from asrdecode.metrics.words import word_errors
from asrdecode.text.normalizers import get_normalizer

pytestmark = pytest.mark.weights

PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"


def joined(shared_data, first, count):
    clips = [*asrdecode.read_manifest(shared_data / "earnings" / "manifest.jsonl")][first:][:count]
    samples = np.concatenate([load_audio(clip, 16_000) for clip in clips])
    return asrdecode.Utterance(str(first), samples, text=" ".join(x.text for x in clips), lang="en")


def wer(recognizer, clips):
    normalize, errors, words = get_normalizer("english"), 0, 0
    for clip, result in zip(clips, recognizer.transcribe_all(clips), strict=True):
        counts = word_errors(normalize(clip.text), normalize(result.text))
        words += counts["reference_words"]
        errors += counts["substitutions"] + counts["deletions"] + counts["insertions"]
    return 100 * errors / words


def test_parakeets_beam_writes_the_sentences_that_its_best_path_skips(shared_data):
    model = asrdecode.cached(asrdecode.load_model(PARAKEET, device="cpu"))
    clips = [joined(shared_data, 32, 8)]
    searches = Beam(), Greedy(), Beam(merge="max", speech_bonus=0)
    default, *others = (wer(Recognizer(model, search), clips) for search in searches)
    assert default < 0.7 * min(others)


@pytest.mark.slow
@pytest.mark.parametrize("size", [4, 16, 64])
@pytest.mark.parametrize("scorer", [None, "hotwords", "lm"])
def test_no_beam_of_parakeets_is_worse_than_greedy_search(shared_data, scorer, size):
    model = asrdecode.cached(asrdecode.load_model(PARAKEET, device="cpu"))
    chapter = next(iter(asrdecode.read_manifest(shared_data / "chapters" / "manifest.jsonl")))
    scorers = {
        "hotwords": asrdecode.HotwordGraph(chapter.hotwords),
        "lm": asrdecode.NgramLM(shared_data / "lm" / "earnings.3gram.arpa.gz"),
    }
    parts = {
        "scorers": {scorer: scorers[scorer]} if scorer else {},
        "guard": asrdecode.AudioGuard(),
    }
    clips = [joined(shared_data, first, 8) for first in range(56, 120, 8)]
    greedy = wer(Recognizer(model, Greedy(), **parts), clips)
    assert wer(Recognizer(model, Beam(beam_size=size), **parts), clips) <= greedy + 0.3
