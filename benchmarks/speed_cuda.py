"""CUDA graphs against eager steps and `generate()`, on random weights of the real shapes.

Needs torch and transformers alone: `PYTHONPATH=. python benchmarks/speed_cuda.py`.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import common
import numpy as np
import random_models
import torch

import asrdecode
from asrdecode.core.devices import now
from asrdecode.models.registry import quiet

TURNS = 5
TOKENS = 24  # that Whisper writes for each clip, about as many as for 6 s of speech


def compare(name: str, target: str, *work: Callable[[], Any], device: torch.device) -> None:
    """Print the first function's time, the second's, and their ratio. A first turn captures."""
    waited = [lambda each=each: (each(), now(device)) for each in work]
    seconds = common.interleaved(waited, 1 + TURNS)[1][1:]
    ratio = np.median(seconds[:, 0] / seconds[:, 1])
    common.print_row(name, *(1000 * np.median(seconds, 0)), ratio, target)


def generate(model: Any, batches: Sequence[Sequence[np.ndarray]]) -> None:
    for waves in batches:
        features = model.features(waves, sampling_rate=16_000, return_tensors="pt").input_features
        with quiet(), torch.no_grad():
            model.network.generate(
                model.place(features), num_beams=5, language="en", max_new_tokens=TOKENS
            )


def measure(whisper: Any, parakeet: Any, waves: Sequence[np.ndarray], batch: int) -> None:
    def recognizer(model: Any, search: Any, graphs: bool = True, **scorers: Any) -> Any:
        settings = {"language": "en", "batch_size": batch, "batch_seconds": 30 * batch}
        return asrdecode.Recognizer(model, search, scorers=scorers, cuda_graphs=graphs, **settings)

    def whole(model: Any, search: Any, **scorers: Any) -> Callable[[], Any]:
        return partial(recognizer(model, search, **scorers).transcribe_all, waves)

    row = partial(compare, device=whisper.device)
    greedy, four = asrdecode.Greedy(), asrdecode.Beam(beam_size=4)
    five = asrdecode.Beam(beam_size=5, max_tokens=TOKENS)
    common.print_head("First, to second", "First, ms", "Second, ms", "Ratio", "Target")
    for name, model, search in (
        ("Parakeet greedy", parakeet, greedy),
        ("Parakeet beam 4", parakeet, four),
        ("Whisper beam 5", whisper, five),
    ):
        eager, graphed = (recognizer(model, search, graphs) for graphs in (False, True))
        frames = list(eager.encode(waves))
        work = [partial(common.decode, each, frames) for each in (eager, graphed)]
        row(f"{name}, search only: eager, to graphs", "3 or more", *work)

    peer = partial(
        generate, whisper, [waves[at : at + batch] for at in range(0, len(waves), batch)]
    )
    row("Whisper beam 5: generate(), to graphs", "5 or more", peer, whole(whisper, five))
    hotwords = asrdecode.HotwordGraph(random_models.words(100))
    for name, model, search in ("Parakeet", parakeet, four), ("Whisper", whisper, five):
        listed = whole(model, search, hotwords=hotwords)
        row(f"{name}: 100 hotwords, to none", "1.05 or less", listed, whole(model, search))
    row(
        "Parakeet: beam 4, to greedy",
        "1.15 or less",
        whole(parakeet, four),
        whole(parakeet, greedy),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=("float32", "float16", "bfloat16"), default="bfloat16")
    parser.add_argument("--batch", type=int, default=16)
    given = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; benchmarks/step_counts.py needs none")
    print(torch.cuda.get_device_name(), given.dtype, f"batches of {given.batch}")
    place = "cuda", getattr(torch, given.dtype)
    models = random_models.whisper(*place), random_models.parakeet(*place)
    measure(*models, random_models.clips(4 * given.batch), given.batch)


if __name__ == "__main__":
    main()
