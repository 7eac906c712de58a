"""What the language-model benchmarks share: the earnings set, encoded once, and error counts."""

import argparse
import time
from pathlib import Path

import numpy as np

import asrdecode

MODELS = {
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "whisper": "openai/whisper-base",
}


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds earnings/, lm/ and text/")
    return parser


def word_lm(data):
    return data / "lm" / "earnings.3gram.arpa.gz"


def encode(name, data, every=1):
    """The model, the references, and the encoded batches. Weights are tuned on the first half."""
    model = asrdecode.load_model(MODELS[name])
    utterances = list(asrdecode.read_manifest(data / "earnings" / "manifest.jsonl"))[::every]
    recognizer = asrdecode.Recognizer(model, batch_size=32, batch_seconds=160)
    return model, [each.text for each in utterances], list(recognizer._encode(utterances))


def decode(recognizer, batches):
    """The texts, in the manifest's order."""
    found = {
        clip.index: result.text
        for batch in batches
        for clip, result in zip(batch.clips, recognizer._decode(batch), strict=True)
    }
    return [found[index] for index in sorted(found)]


def timed(function, *args):
    began = time.perf_counter()
    return function(*args), time.perf_counter() - began


def count(references, texts):
    """Each utterance's errors and reference words, `[utterances, 2]`."""
    from asrdecode.metrics.normalize import basic
    from asrdecode.metrics.words import word_errors

    counts = [word_errors(basic(a), basic(b)) for a, b in zip(references, texts, strict=True)]
    return np.array([(c.total() - c["reference_words"], c["reference_words"]) for c in counts])


def wer(counts):
    return 100 * counts[..., 0].sum(-1) / counts[..., 1].sum(-1)


def change(counts, baseline):
    """The difference in WER, with a 95% interval from a paired bootstrap over utterances."""
    draws = np.random.default_rng(0).integers(len(counts), size=(10_000, len(counts)))
    low, high = np.percentile(wer(counts[draws]) - wer(baseline[draws]), [2.5, 97.5])
    return f"{wer(counts) - wer(baseline):+.1f} ({low:+.1f} to {high:+.1f})"


def held_out(counts):
    return counts[len(counts) // 2 :]
