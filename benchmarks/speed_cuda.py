"""Test every search, scorer, retry and second model on a GPU, and print what each costs there.

`make gpu` runs it. The weights are random, of real shapes. With `--device cpu` it is a rehearsal
on small models, which states no figure.
"""

import argparse
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import common
import numpy as np
import random_models
import torch
from cuda_cases import CASES, MODELS, Parts, lacking, signs

import asrdecode
from asrdecode.core.devices import as_on_a_gpu, now
from asrdecode.models.registry import quiet

ROOT = Path(__file__).parents[1]
TESTS = "tests/runtime/test_cuda.py", "tests/runtime/test_cuda_cases.py"
NAMES = {"ctc": "Parakeet CTC", "transducer": "Parakeet TDT", "attention": "Whisper base"}
WHISPER_TOKENS = 24  # for each clip, about as many as for 6 s of speech
GRAPHS_TARGET, GENERATE_TARGET = 3, 5  # times as fast


class Timing(NamedTuple):
    """The seconds that one recogniser takes for all clips, in each turn."""

    whole: np.ndarray  # from samples to text
    search: np.ndarray  # without any encoder


def time_case(name: str, parts: Parts, turns: int) -> dict[tuple[str, bool], Timing]:
    """Time a case and its baseline, by name and by whether they use graphs. All take turns.

    Except in a rehearsal, one more turn comes first, in which the graphs are captured. There are
    no times if the clips give the case's part nothing to do.
    """
    case, work, searches = CASES[name], {}, {}
    with case.prepared(parts) as (settings, waves):
        recognizer = parts.recognizer(**settings)
        if case.sign not in signs(_transcribe(recognizer.pipeline, waves, []), recognizer):
            return {}
        compared = {case.baseline: CASES[case.baseline].settings(parts), name: settings}
        for key, its_settings in compared.items():
            for graphs in (False, True) if case.graphs else (False,):
                recognizer = parts.recognizer(**its_settings, cuda_graphs=graphs)
                searches[key, graphs] = times = []
                work[key, graphs] = partial(_transcribe, recognizer.pipeline, waves, times)
        whole = seconds_in_turns(work, parts.model.device, turns + (not parts.small))
    return {key: Timing(whole[key][-turns:], np.array(searches[key][-turns:])) for key in work}


def _transcribe(pipeline: Any, waves: Sequence[np.ndarray], search_times: list[float]) -> list[Any]:
    """Decode the clips, and note how long their searches took."""
    plan = pipeline.plan([asrdecode.Utterance(str(at), wave) for at, wave in enumerate(waves)])
    batches = [decoded for turn in plan for clips in turn for decoded in pipeline.run(clips)]
    results = [result for batch in batches for result in batch.results.values()]
    if errors := [result.error for result in results if result.error]:
        raise RuntimeError(errors[0])
    search_times.append(sum(batch.search_s for batch in batches))
    return results


def time_generate(parts: Parts, turns: int) -> dict[Any, np.ndarray]:
    """Time transformers from samples to tokens, and our beam without and with graphs."""
    whisper, waves, size = parts.model, parts.waves, parts.batch_size
    settings = {"num_beams": asrdecode.Beam().beam_size, "max_new_tokens": parts.max_tokens}

    @torch.no_grad()
    def generate() -> None:
        for first in range(0, len(waves), size):
            batch = waves[first : first + size]
            inputs = whisper.features(batch, sampling_rate=16_000, return_tensors="pt")
            features = whisper.place(inputs.input_features)
            whisper.network.generate(features, language="en", **settings)

    with quiet(), random_models.without_speech_libraries():
        work: dict[Any, Callable[[], Any]] = {"generate": generate}
        for graphs in False, True:
            work[graphs] = partial(parts.recognizer(cuda_graphs=graphs).transcribe_all, waves)
        seconds = seconds_in_turns(work, whisper.device, turns + (not parts.small))
    return {key: times[-turns:] for key, times in seconds.items()}


def seconds_in_turns(
    work: Mapping[Any, Callable[[], Any]], device: torch.device, turns: int
) -> dict[Any, np.ndarray]:
    """Each function's seconds in each turn, up to when the device has finished."""

    def finish(function: Callable[[], Any]) -> None:
        function()
        now(device)

    _, seconds = common.interleaved([partial(finish, job) for job in work.values()], turns)
    return dict(zip(work, seconds.T, strict=True))


def ratio(
    seconds: np.ndarray, baseline: np.ndarray, most: float | None = None, least: float | None = None
) -> str:
    """Give a ratio of times, with any target and whether its median meets that."""
    text, median = common.ratio(seconds, baseline), np.median(seconds / baseline)
    if most:
        return f"{text}; target at most {most:.2f}: {'met' if median <= most else 'MISSED'}"
    if least:
        return f"{text}; target at least {least}: {'met' if median >= least else 'MISSED'}"
    return text


def case_cells(name: str, timings: Mapping[tuple[str, bool], Timing]) -> list[str]:
    """Give a case's milliseconds, its cost to its baseline, and how much faster graphs make it."""
    case, eager, graphed = CASES[name], timings[name, False], timings.get((name, True))

    def cost(graphs: bool) -> str:
        if case.baseline == name:
            return ""
        return ratio(timings[name, graphs].whole, timings[case.baseline, graphs].whole, case.target)

    cells = [" / ".join(f"{1000 * np.median(seconds):.0f}" for seconds in eager), cost(False)]
    if graphed is None:
        return [*cells, "", "takes eager steps"]
    return [*cells, cost(True), ratio(eager.search, graphed.search, least=GRAPHS_TARGET)]


def generate_cells(seconds: Mapping[Any, np.ndarray]) -> list[str]:
    return [ratio(seconds["generate"], seconds[x], least=GENERATE_TARGET) for x in (False, True)]


def print_measured(labels: Sequence[str], measure: Callable[[], list[str]]) -> bool:
    """Print a row, and say whether it went without a fault. One that fails stops no other."""
    try:
        try:
            common.print_row(*labels, *measure())
        except ModuleNotFoundError as error:
            common.print_row(*labels, f"skipped: {lacking(error)}")
    except Exception as error:
        traceback.print_exc()
        common.print_row(*labels, f"FAILED: {type(error).__name__}")
        return False
    return True


def parts_for(options: argparse.Namespace) -> list[Parts]:
    """Build the models and the clips, which are small for a rehearsal."""
    if small := options.device == "cpu":
        models = {kind: build("cpu", torch.float32, 1, small) for kind, build in MODELS.items()}
        waves, tokens = random_models.clips(1, 2.0), 4
    else:
        dtype = getattr(torch, options.dtype)
        models = {kind: build(options.device, dtype) for kind, build in MODELS.items()}
        waves, tokens = random_models.clips(options.batches * options.batch), WHISPER_TOKENS
    weight = random_models.SCORER_WEIGHT
    return [Parts(models, x, waves, tokens, weight, small, options.batch) for x in options.kinds]


def benchmark(options: argparse.Namespace) -> bool:
    """Print the tables, with the cases that have targets first. Say whether no row failed."""
    on_gpu = options.device != "cpu"
    each_kind, turns, passed = parts_for(options), options.turns if on_gpu else 1, []

    def shown(cells: list[str]) -> list[str]:
        return cells if on_gpu else ["rehearsed"]

    def measure(name: str, parts: Parts) -> list[str]:
        timings = time_case(name, parts, turns)
        return shown(case_cells(name, timings)) if timings else ["skipped: no clip called for it"]

    def measure_generate(parts: Parts) -> list[str]:
        return shown(generate_cells(time_generate(parts, turns)))

    costs = "Cost, eager", "Cost, graphs", "Search alone, eager to graphs"
    common.print_head("Model", "Case", "Cost to", "Eager ms, whole / search", *costs)
    for name in sorted(options.cases, key=lambda name: CASES[name].target is None):
        for parts in each_kind:
            if parts.kind in CASES[name].kinds:
                labels = NAMES[parts.kind], name, CASES[name].baseline
                passed.append(print_measured(labels, partial(measure, name, parts)))
    for parts in each_kind:
        if parts.kind == "attention" and "beam" in options.cases:
            common.print_head("Model", "generate() to our eager beam", "To our beam from graphs")
            labels = [NAMES[parts.kind]]
            passed.append(print_measured(labels, partial(measure_generate, parts)))
    return all(passed)


def run_tests(device: str) -> bool:
    """Run the tests in a process of their own, which a fault on the device may leave unusable."""
    command = sys.executable, "-m", "pytest", "--noconftest", "--quiet", "--tb=short", *TESTS
    environment = os.environ | {"ASRDECODE_TEST_DEVICE": device}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--only", choices=("tests", "benchmark"))
    timing = parser.add_argument_group("the benchmark")
    timing.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    timing.add_argument("--kinds", nargs="+", choices=MODELS, default=list(MODELS))
    timing.add_argument("--dtype", choices=("float32", "float16", "bfloat16"), default="bfloat16")
    timing.add_argument("--batch", type=int, default=16, help="the clips in a batch")
    timing.add_argument("--batches", type=int, default=2)
    timing.add_argument("--turns", type=int, default=3)
    options = parser.parse_args(arguments)
    if min(options.batch, options.batches, options.turns) < 1:
        parser.error("--batch, --batches and --turns must be at least 1")
    if options.device == "cpu":
        print("A rehearsal on the CPU with small models. It says nothing of a GPU's speed.")
    elif torch.cuda.is_available():
        print(f"{torch.cuda.get_device_name()}, {options.dtype}, batches of {options.batch}")
    else:
        sys.exit(
            "PyTorch finds no GPU, so nothing was tested or measured. "
            "`make gpu DEVICE=cpu` rehearses both on the CPU."
        )
    sys.stdout.flush()
    failed = []
    if options.only != "benchmark" and not run_tests(options.device):
        failed.append("the tests")
    if options.only != "tests":
        with as_on_a_gpu() if options.device == "cpu" else nullcontext():
            if not benchmark(options):
                failed.append("the benchmark")
    if failed:
        sys.exit(f"There were failures in {' and '.join(failed)}.")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # so that a run that is cut short has its rows
    main()
