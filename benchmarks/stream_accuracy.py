"""Streamed through the sliding buffer against offline, on single utterances."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import common
import numpy as np

import asrdecode
from asrdecode import Beam, Greedy, Streaming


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
        ("beam 4", Beam(), {}, {"right_ms": 1000, "settle_ms": None}),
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


def main() -> None:
    options = common.arguments(__doc__, ["parakeet"])
    for name in options.models:
        model = asrdecode.cached(common.load(name))
        on_utterances(model, options.data / "librispeech" / "manifest.jsonl")


if __name__ == "__main__":
    main()
