"""What the options that can change an output save, and what they cost in WER, on LibriSpeech.

Precisions are timed end to end at beam 4, on every fourth utterance, and take turns batch by batch.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import common
import numpy as np
import torch

import asrdecode

PRECISIONS, BATCH = ("float32", "bfloat16", "int8"), 8


def report(
    found: common.EncodedSet, labels: Sequence[str], texts: Sequence[list[str]], seconds: np.ndarray
) -> None:
    """Each row against the first."""
    for label, own, time in zip(labels, texts, seconds, strict=True):
        cells = []
        for side in "", "b_":
            counts = found.count(own, side)
            cells += [common.wer(counts), common.change(counts, found.count(texts[0], side))]
        common.print_row(label, *cells, time / seconds[0])


def precisions(name: str, data: Path) -> None:
    utterances = sorted(common.read(data, "librispeech")[::4], key=lambda each: each.duration)
    models = (asrdecode.load_model(common.MODELS[name], device="cpu", dtype=x) for x in PRECISIONS)
    recognizers = list(map(asrdecode.Recognizer, models))
    texts, seconds = [list[str]() for _ in recognizers], np.zeros(len(recognizers))
    for first in range(0, len(utterances), BATCH):
        for at, recognizer in enumerate(recognizers):
            results, time = common.timed(recognizer.transcribe_all, utterances[first:][:BATCH])
            texts[at] += [result.text for result in results]
            seconds[at] += time
    labels = [f"{name}, {precision}" for precision in PRECISIONS]
    report(common.EncodedSet(None, utterances, []), labels, texts, seconds)


def skipping(data: Path) -> None:
    """The search alone, at beam 4 with each utterance's hotwords."""
    torch.set_num_threads(1)
    found, thresholds = common.encode("wav2vec2", data, "librispeech"), (None, 0.999, 0.99, 0.9)
    searches = (asrdecode.Beam(skip_above=threshold) for threshold in thresholds)
    work = [partial(found.decode, search, hotwords=asrdecode.HotwordGraph()) for search in searches]
    texts, seconds = common.interleaved(work)
    report(found, [f"wav2vec2, skip_above={x}" for x in thresholds], texts, np.median(seconds, 0))


def main() -> None:
    given = common.arguments(__doc__, ["whisper", "parakeet", "wav2vec2"])
    common.print_head("Setting", "WER", "Change", "B-WER", "Change", "Time")
    for name in given.models:
        precisions(name, given.data)
    if "wav2vec2" in given.models:
        skipping(given.data)


if __name__ == "__main__":
    main()
