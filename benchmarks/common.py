"""What the benchmarks share: sets that are encoded once, timing, error counts and intervals."""

import argparse
import multiprocessing
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import asrdecode
from asrdecode import EncodedBatch
from asrdecode.core.heads import Encoded
from asrdecode.data.audio import load_audio

MODELS = {
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "parakeet-ctc": "nvidia/parakeet-ctc-0.6b",
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "whisper": "openai/whisper-base",
    "whisper-small": "openai/whisper-small",
    "whisper-tiny": "openai/whisper-tiny",
}


@dataclass(frozen=True)
class EncodedSet:
    model: Any
    utterances: "list[asrdecode.Utterance]"
    batches: list[EncodedBatch]

    def in_batches(self, size: int, count: int | None = None) -> list[EncodedBatch]:
        """The first `count` utterances, or all, with `size` of like length in each batch."""
        rows = [
            (clip, frames[: None if self.model.reads_padding else length], length)
            for batch in self.batches
            for clip, frames, length in zip(batch.clips, *batch.encoded, strict=True)
            if count is None or clip.index < count
        ]
        rows.sort(key=lambda row: -row[0].seconds)
        groups = (zip(*rows[i : i + size], strict=True) for i in range(0, len(rows), size))
        return [
            EncodedBatch([*clips], Encoded(pad_sequence(frames, True), torch.stack(lengths)), 0)
            for clips, frames, lengths in groups
        ]

    def count(self, texts: Sequence[str], side: str = "") -> np.ndarray:
        """Each utterance's errors and reference words, `[utterances, 2]`. `side` is u_ or b_."""
        kinds = ("substitutions", "deletions", "insertions")
        rows = self.rows(texts)
        return np.array(
            [(sum(x[side + kind] for kind in kinds), x[f"{side}reference_words"]) for x in rows]
        )

    def rows(self, texts: Sequence[str]) -> list[Mapping[str, int]]:
        from asrdecode.metrics.accuracy import Accuracy

        accuracy = Accuracy("basic", ())
        return [
            Counter(accuracy.count(x.text, text, rare_words=x.rare_words, phrases=x.hotwords))
            for x, text in zip(self.utterances, texts, strict=False)
        ]


def arguments(description: str | None, models: Sequence[str] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of sets that docs/reproducing.md lists")
    if models:
        parser.add_argument("--models", nargs="+", choices=MODELS, default=models)
    return parser.parse_args()


@lru_cache(maxsize=1)
def load(name: str) -> Any:
    return asrdecode.load_model(MODELS[name])


def read(data: Path, name: str) -> "list[asrdecode.Utterance]":
    return list(asrdecode.read_manifest(data / name / "manifest.jsonl"))


def long_list(data: Path, size: int = 20_000, name: str = "librispeech") -> list[str]:
    """The set's rare words, filled up with distractors."""
    rare = {word for utterance in read(data, name) for word in utterance.rare_words}
    pool = (data / "text" / "rare_words.txt").read_text(encoding="utf-8").split()
    return [*sorted(rare), *random.Random(0).sample(sorted({*pool} - rare), size - len(rare))]


def encode(model_name: str, data: Path, name: str, every: int = 1) -> EncodedSet:
    return encode_clips(model_name, read(data, name)[::every])


def encode_clips(model_name: str, utterances: "list[asrdecode.Utterance]") -> EncodedSet:
    model = load(model_name)
    batches = asrdecode.Recognizer(asrdecode.cached(model)).encode(utterances)
    return EncodedSet(model, utterances, list(batches))


def decode(recognizer: Any, batches: Iterable[EncodedBatch]) -> list[str]:
    """The texts of these batches, in the manifest's order."""
    texts = {}
    for batch in batches:
        # A clip remembers what the voice detector heard in it, which would favour later turns.
        new_clips = [replace(clip) for clip in batch.clips]
        results = recognizer.decode(replace(batch, clips=new_clips))
        for index, result in zip(batch.indices, results, strict=True):
            texts[index] = result.text
    return [texts[index] for index in sorted(texts)]


def samples(utterance: "asrdecode.Utterance") -> np.ndarray:
    return load_audio(utterance, 16_000)


def with_noise(utterance: "asrdecode.Utterance", snr_db: float, seed: int) -> "asrdecode.Utterance":
    clean = samples(utterance)
    noise = np.random.default_rng(seed).standard_normal(len(clean), np.float32)
    return replace(utterance, audio=clean + noise * clean.std() * 10 ** (-snr_db / 20))


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(*args), time.perf_counter() - began


def peak_bytes(work: Callable[[], Any]) -> tuple[int, float]:
    """By how much resident memory rises at most while a new process does `work`, and its time."""
    return apart(rise_during, work)


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in a new process, which has no freed memory to reuse."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def rise_during(work: Callable[[], Any]) -> tuple[int, float]:
    """By how much resident memory rises at most during `work`, by Linux's record, and its time."""

    def kilobytes(name: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before, (_, seconds) = kilobytes("VmRSS"), timed(work)
    return 1024 * (kilobytes("VmHWM") - before), seconds


def interleaved(work: Sequence[Callable[[], Any]], turns: int = 3) -> tuple[list[Any], np.ndarray]:
    """What each function gives, and its seconds in each turn, `[turns, functions]`."""
    runs = [[timed(function) for function in work] for _ in range(turns)]
    return [answer for answer, _ in runs[0]], np.array([[x for _, x in turn] for turn in runs])


def race(
    test_set: EncodedSet, decoders: Mapping[str, Callable[[], list[str]]], turns: int = 3
) -> None:
    """Print each decoder's accuracy and median time, and how much faster the first one is."""
    texts, seconds = interleaved(list(decoders.values()), turns)
    print_head("Decoder", "WER", "Seconds", "To the first row's")
    for name, decoded, times in zip(decoders, texts, seconds.T, strict=True):
        print_row(name, wer(test_set.count(decoded)), np.median(times), ratio(times, seconds[:, 0]))


def ratio(seconds: np.ndarray, baseline: np.ndarray) -> str:
    """The median over the turns, with the least and the most."""
    low, median, high = np.percentile(seconds / baseline, [0, 50, 100])
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def latencies(plain: Any, other: Any, utterances: "Sequence[asrdecode.Utterance]") -> np.ndarray:
    """Two recognisers' end-to-end seconds for each utterance alone, `[utterances, 2]`.

    Both use one pass of the encoder, whose noise would drown the difference between the searches.
    Each search takes the best of three turns.
    """
    seconds = []
    plain.transcribe(utterances[0])
    for utterance in utterances:
        [batch], encode_s = timed(list, plain.encode([utterance]))
        turns = interleaved([partial(decode, plain, [batch]), partial(decode, other, [batch])])[1]
        seconds.append(encode_s + turns.min(0))
    return np.array(seconds)


def wer(counts: np.ndarray) -> Any:
    return 100 * counts[..., 0].sum(-1) / counts[..., 1].sum(-1)


def change(counts: np.ndarray, baseline: np.ndarray) -> str:
    """The change in WER, with a 95% interval from a paired bootstrap over utterances."""
    draws = np.random.default_rng(0).integers(len(counts), size=(10_000, len(counts)))
    low, high = np.percentile(wer(counts[draws]) - wer(baseline[draws]), [2.5, 97.5])
    return f"{wer(counts) - wer(baseline):+.2f} ({low:+.2f} to {high:+.2f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells), "|")


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
