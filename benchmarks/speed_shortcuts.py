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
    test_set: common.EncodedSet,
    labels: Sequence[str],
    texts: Sequence[list[str]],
    seconds: np.ndarray,
) -> None:
    """Print each setting's errors and time against those of the first."""
    for label, decoded, time in zip(labels, texts, seconds, strict=True):
        cells = []
        for side in "", "b_":
            counts = test_set.count(decoded, side)
            cells += [common.wer(counts), common.change(counts, test_set.count(texts[0], side))]
        common.print_row(label, *cells, time / seconds[0])


def precisions(name: str, data: Path) -> None:
    utterances = sorted(common.read(data, "librispeech")[::4], key=lambda clip: clip.duration)
    models = (asrdecode.load_model(common.MODELS[name], device="cpu", dtype=x) for x in PRECISIONS)
    recognizers = list(map(asrdecode.Recognizer, models))
    texts, seconds = [list[str]() for _ in recognizers], np.zeros(len(recognizers))
    for first in range(0, len(utterances), BATCH):
        for index, recognizer in enumerate(recognizers):
            results, time = common.timed(recognizer.transcribe_all, utterances[first:][:BATCH])
            texts[index] += [result.text for result in results]
            seconds[index] += time
    labels = [f"{name}, {precision}" for precision in PRECISIONS]
    report(common.EncodedSet(None, utterances, []), labels, texts, seconds)


def skipping(data: Path) -> None:
    """Time the bare search with each threshold, at beam 4 with each utterance's hotwords."""
    torch.set_num_threads(1)
    test_set, thresholds = common.encode("wav2vec2", data, "librispeech"), (None, 0.999, 0.99, 0.9)
    work, scorers = [], {"hotwords": asrdecode.HotwordGraph()}
    for threshold in thresholds:
        search = asrdecode.Beam(skip_above=threshold)
        recognizer = asrdecode.Recognizer(test_set.model, search, scorers=scorers, guard=None)
        work.append(partial(common.decode, recognizer, test_set.batches))
    texts, seconds = common.interleaved(work)
    report(
        test_set, [f"wav2vec2, skip_above={x}" for x in thresholds], texts, np.median(seconds, 0)
    )


def main() -> None:
    options = common.arguments(__doc__, ["whisper", "parakeet", "wav2vec2"])
    common.print_head("Setting", "WER", "Change", "B-WER", "Change", "Time")
    for name in options.models:
        precisions(name, options.data)
    if "wav2vec2" in options.models:
        skipping(options.data)


if __name__ == "__main__":
    main()
