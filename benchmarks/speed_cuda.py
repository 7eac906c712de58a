"""What a beam, hotwords and an LM cost on a GPU, and what CUDA graphs save.

Run it as `PYTHONPATH=. python benchmarks/speed_cuda.py`. The weights are random, of real shapes.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import common
import numpy as np
import random_models
import torch

import asrdecode
from asrdecode.core.devices import now
from asrdecode.models.registry import quiet

WHISPER_TOKENS = 24  # for each clip, about as many as for 6 s of speech
MODELS = {
    "Parakeet CTC": random_models.parakeet_ctc,
    "Parakeet TDT": random_models.parakeet,
    "Whisper base": random_models.whisper,
}


class Timing(NamedTuple):
    """The seconds that one search takes for all clips, in each turn."""

    encoder: np.ndarray
    eager: np.ndarray
    graphs: np.ndarray
    first_graphs: float  # the turn before these, in which the graphs are captured


def time_searches(
    model: Any, waves: Sequence[np.ndarray], batch_size: int, turns: int
) -> dict[str, Timing]:
    """Time the encoder and each search, with and without graphs. All of them take turns."""
    limit = {"max_tokens": WHISPER_TOKENS} if model.kind == "attention" else {}
    beam, scorers = asrdecode.Beam(**limit), random_models.scorers()
    searches = {
        "greedy": (asrdecode.Greedy(**limit), {}),
        "beam": (beam, {}),
        "hotwords": (beam, {"hotwords": scorers["hotwords"]}),
        "lm": (beam, {"lm": scorers["lm"]}),
    }
    recognizer = partial(
        asrdecode.Recognizer,
        model,
        guard=asrdecode.AudioGuard(no_speech=False),  # or it would empty the clips, which are tones
        batch_size=batch_size,
        batch_seconds=30 * batch_size,
    )
    encoder = recognizer()
    batches = list(encoder.encode(waves))
    work = {"encoder": lambda: list(encoder.encode(waves))}
    for name, (search, search_scorers) in searches.items():
        for graphs in False, True:
            searcher = recognizer(search, scorers=search_scorers, cuda_graphs=graphs)
            work[name, graphs] = partial(common.decode, searcher, batches)
    seconds = seconds_in_turns(work, model.device, 1 + turns)
    return {
        name: Timing(
            encoder=seconds["encoder"][1:],
            eager=seconds[name, False][1:],
            graphs=seconds[name, True][1:],
            first_graphs=seconds[name, True][0],
        )
        for name in searches
    }


def time_generate(
    whisper: Any, waves: Sequence[np.ndarray], batch_size: int, turns: int
) -> np.ndarray:
    """The seconds that transformers takes from samples to tokens at our beam size, in each turn."""
    settings = {"num_beams": asrdecode.Beam().beam_size, "max_new_tokens": WHISPER_TOKENS}

    @torch.no_grad()
    def generate() -> None:
        for first in range(0, len(waves), batch_size):
            batch = waves[first : first + batch_size]
            inputs = whisper.features(batch, sampling_rate=16_000, return_tensors="pt")
            features = whisper.place(inputs.input_features)
            whisper.network.generate(features, language="en", **settings)

    with quiet():
        return seconds_in_turns({"generate": generate}, whisper.device, 1 + turns)["generate"][1:]


def seconds_in_turns(
    work: Mapping[Any, Callable[[], Any]], device: torch.device, turns: int
) -> dict[Any, np.ndarray]:
    """Each function's seconds in each turn, up to when the device has finished."""

    def finish(function: Callable[[], Any]) -> None:
        function()
        now(device)

    _, seconds = common.interleaved([partial(finish, job) for job in work.values()], turns)
    return dict(zip(work, seconds.T, strict=True))


def print_searches(timings: Mapping[str, Mapping[str, Timing]]) -> None:
    """Print each search's median time alone, and how many times as fast graphs make it."""
    times = "Encoder ms", "Eager ms", "Graphs ms", "Graphs ms, first turn"
    common.print_head("Model", "Search", *times, "Eager to graphs (target: 3)")
    for model, searches in timings.items():
        for search, timing in searches.items():
            milliseconds = [round(1000 * np.median(seconds)) for seconds in timing]
            common.print_row(
                model, search, *milliseconds, common.ratio(timing.eager, timing.graphs)
            )


def print_costs(timings: Mapping[str, Mapping[str, Timing]]) -> None:
    """Print what a beam and each scorer add to the time from samples to text."""
    pairs = ("beam", "greedy"), ("hotwords", "beam"), ("lm", "beam")
    ratios = "Beam to greedy (target: 1.10)", "Hotwords to none (1.05)", "LM to none (1.05)"
    common.print_head("Model", "Steps", *ratios)
    for model, searches in timings.items():
        for steps in "eager", "graphs":
            whole = {name: x.encoder + getattr(x, steps) for name, x in searches.items()}
            costs = (common.ratio(whole[search], whole[baseline]) for search, baseline in pairs)
            common.print_row(model, steps, *costs)


def measure(
    models: Mapping[str, Any], waves: Sequence[np.ndarray], batch_size: int, turns: int
) -> None:
    """Print all tables."""
    with random_models.without_speech_libraries():
        timings = {
            name: time_searches(model, waves, batch_size, turns) for name, model in models.items()
        }
    print_searches(timings)
    print_costs(timings)
    peer = time_generate(models["Whisper base"], waves, batch_size, turns)
    ours = timings["Whisper base"]["beam"]
    common.print_head("Model", "Steps", "generate() to ours (target: 5)")
    for steps, seconds in ("eager", ours.eager), ("graphs", ours.graphs):
        common.print_row("Whisper base", steps, common.ratio(peer, ours.encoder + seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=("float32", "float16", "bfloat16"), default="bfloat16")
    parser.add_argument("--batch", type=int, default=16, help="the clips in each of four batches")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; benchmarks/step_counts.py needs none")
    print(torch.cuda.get_device_name(), options.dtype, f"batches of {options.batch}")
    models = {name: build("cuda", getattr(torch, options.dtype)) for name, build in MODELS.items()}
    measure(models, random_models.clips(4 * options.batch), options.batch, options.turns)


if __name__ == "__main__":
    main()
