"""Streamed through the sliding buffer against offline, on utterances and on recordings."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import common
import numpy as np
import soundfile

import asrdecode
from asrdecode import Beam, Greedy, Streaming

PAUSES = (0, 0, 1.5, 0.3)  # seconds, in turn, after the clips that are joined


def joined(clips: Sequence[asrdecode.Utterance], each: int, folder: Path) -> Path:
    """A manifest of recordings that have so many clips each."""
    folder.mkdir()
    random = np.random.default_rng(0)
    with open(folder / "manifest.jsonl", "w") as manifest:
        for first in range(0, len(clips), each):
            own, pieces = clips[first : first + each], []
            for at, clip in enumerate(own):
                hush = random.standard_normal(int(16_000 * PAUSES[at % len(PAUSES)])) * 1e-3
                pieces += [common.samples(clip), hush.astype(np.float32)]
            soundfile.write(folder / f"{first}.wav", np.concatenate(pieces), 16_000, "FLOAT")
            row = {"audio_filepath": f"{first}.wav", "text": " ".join(x.text for x in own)}
            print(json.dumps(row), file=manifest)
    return folder / "manifest.jsonl"


def measure(
    model: Any, manifest: Path, search: Any, streaming: Streaming | None, **scorers: Any
) -> tuple[Any, np.ndarray]:
    """The run's metrics, and each row's errors and reference words."""
    recognizer = asrdecode.Recognizer(model, search, scorers=scorers)
    with tempfile.TemporaryDirectory() as folder:
        run = asrdecode.run(recognizer, manifest, folder, streaming=streaming)
        kinds = "substitutions", "deletions", "insertions"
        counts = [(sum(row[x] for x in kinds), row["reference_words"]) for row in run.rows()]
    return run.metrics, np.array(counts)


def on_utterances(model: Any, manifest: Path) -> None:
    default, graph = Streaming(chunk_ms=2000), {"hotwords": asrdecode.HotwordGraph()}
    columns = "WER", "B-WER", "Against offline, held-out half", "Emit s", "Final s", "Revised"
    common.print_head("Decoding", *columns)
    for name, search, scorers, variants in (
        ("greedy", Greedy(), {}, {}),
        ("beam 4", Beam(), {}, {"token_bonus": 0, "right_ms": 1000, "settle_ms": None}),
        ("beam 4 with hotwords", Beam(), graph, {}),
    ):
        metrics, offline = measure(model, manifest, search, None, **scorers)
        common.print_row(f"offline, {name}", metrics["wer"], metrics["b_wer"], *[""] * 4)
        for change in ({}, *({key: value} for key, value in variants.items())):
            metrics, counts = measure(
                model, manifest, search, replace(default, **change), **scorers
            )
            common.print_row(
                ", ".join([f"streamed, {name}", *(f"`{x}={y}`" for x, y in change.items())]),
                metrics["wer"],
                metrics["b_wer"],
                common.change(counts[1::2], offline[1::2]),
                *(metrics[f"{x}_delay_p50_ms"] / 1000 for x in ("emission", "final")),
                metrics["revision_rate"],
            )


def on_recordings(model: Any, data: Path) -> None:
    common.print_head("Recordings", "Decoding", "WER", "Deleted", "Endpoints", "Endpoint s")
    with tempfile.TemporaryDirectory() as folder:
        for name, clips in ("librispeech", slice(1, None, 4)), ("earnings", slice(32)):
            manifest = joined(common.read(data, name)[clips], 8, Path(folder, name))
            for label, search, streaming, scorers in (
                ("offline, greedy", Greedy(), None, {}),
                ("offline, beam 4", Beam(), None, {}),
                ("offline, beam 4, bonus 0.5", Beam(), None, {"x": asrdecode.LengthBonus(0.5)}),
                ("streamed, greedy", Greedy(), Streaming(), {}),
                ("streamed, beam 4", Beam(), Streaming(), {}),
                ("streamed, beam 4, bonus 1", Beam(), Streaming(token_bonus=1), {}),
            ):
                found = measure(model, manifest, search, streaming, **scorers)[0]
                delay = found.get("endpoint_delay_p50_ms")
                ends = found.get("endpoints", ""), delay / 1000 if delay else ""
                common.print_row(name, label, found["wer"], found["deletions"], *ends)


def main() -> None:
    options = common.arguments(__doc__, ["parakeet"])
    for name in options.models:
        model = asrdecode.cached(common.load(name))
        on_utterances(model, options.data / "librispeech" / "manifest.jsonl")
        on_recordings(model, options.data)


if __name__ == "__main__":
    main()
