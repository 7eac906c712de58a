"""The GPU's side of each search: its form under fake tensors, its results, and its packages."""

import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import speed_cuda
import tiny
import torch
import toys
from fake_cuda import HostTraffic, step_on_fake_cuda
from packaging.requirements import Requirement
from torch._subclasses import fake_tensor

from asrdecode import EntropyMinimization, Recognizer
from asrdecode.scorers.length import LengthBonus
from asrdecode.search.strategies import Beam, Greedy, Sample

ROOT = Path(__file__).parents[2]
SEARCH_PACKAGES = "torch", "numpy", "safetensors", "numba", "lazy-loader"
GPU_TEST_PACKAGES = "torch", "transformers", "numba", "lazy-loader", "pytest"  # as in docs/speed.md

searches = pytest.mark.parametrize(("kind", "strategy"), toys.SEARCHES, ids=toys.label)
STEPS = [
    ("wav2vec2", Greedy(), "CtcGreedy"),
    ("parakeet_ctc", Beam(), "CtcBeam"),
    ("parakeet_rnnt", Greedy(), "TransducerGreedy"),
    ("parakeet_tdt", Greedy(), "TransducerGreedy"),
    ("parakeet_rnnt", Beam(merge="logsumexp"), "TransducerBeam"),
    ("parakeet_tdt", Beam(), "TransducerBeam"),
    ("whisper", Greedy(), "AttentionGreedy"),
    ("whisper", Sample(), "AttentionSampling"),
    ("whisper", Beam(), "AttentionBeam"),
    ("whisper", Beam(patience=2), "AttentionBeam"),
    ("canary", Beam(), "AttentionBeam"),
]


@pytest.mark.parametrize("scored", [False, True], ids=["plain", "scored"])
@pytest.mark.parametrize(("family", "strategy", "search"), STEPS, ids=toys.label)
def test_a_step_stays_on_the_device_with_fixed_shapes(models, family, strategy, search, scored):
    scorers = {"history": toys.History(1, keyed=True), "length": LengthBonus()} if scored else {}
    assert type(step_on_fake_cuda(models[family], strategy, scorers)).__name__ == search


@pytest.mark.parametrize(
    ("gains", "error"),
    [
        (lambda x: x * x.max().item(), fake_tensor.DataDependentOutputException),
        (lambda x: x * len(x.nonzero()), fake_tensor.DynamicOutputShapeException),
        (lambda x: x.cpu().to(x.device), HostTraffic),
        (lambda x: x + torch.zeros(x.shape), (RuntimeError, HostTraffic)),
        (lambda x: x + torch.tensor([1.0], device=x.device), HostTraffic),
    ],
    ids=["host read", "shape from data", "round trip", "wrong device", "upload"],
)
def test_the_fake_cuda_check_catches_a_faulty_step(models, gains, error):
    class Faulty(LengthBonus):
        def gains(self, state, log_probs):
            return gains(log_probs)

    with pytest.raises(error):
        step_on_fake_cuda(models["parakeet_tdt"], Beam(), {"faulty": Faulty()})


@searches
@pytest.mark.parametrize("keyed", [None, False, True], ids=["plain", "scored", "keyed"])
def test_the_dense_path_equals_the_cpu_path(go_dense, kind, strategy, keyed):
    scorers = {} if keyed is None else {"history": toys.History(6, keyed=keyed)}
    networks = [toys.make(kind, seed) for seed in range(4)]
    expected = [network.decode(strategy, scorers) for network in networks]
    go_dense()
    for network, paths in zip(networks, expected, strict=True):
        toys.assert_same(network.decode(strategy, scorers), paths)


@pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=4)], ids=toys.label)
def test_the_dense_path_equals_the_cpu_path_on_real_classes(go_dense, model, strategy):
    scorers = {"history": toys.History(1, keyed=True)}
    expected = tiny.decode(model, strategy, scorers)
    go_dense()
    tiny.assert_same(tiny.decode(model, strategy, scorers), expected)


@searches
def test_the_dense_path_gives_scorers_valid_tokens_and_no_nan(go_dense, kind, strategy):
    class Checked(toys.History):
        def advance(self, state, tokens, log_probs):
            assert ((tokens >= 0) & (tokens < self.vocab)).all()
            assert not log_probs.isnan().any()
            return super().advance(state, tokens, log_probs)

    go_dense()
    assert all(toys.make(kind).decode(strategy, {"checked": Checked(6, keyed=True)}))


def with_requirements(requirements, seen):
    """The installed distributions that meet these requirements, and those that they require."""
    for requirement in requirements:
        if (key := (requirement.name, *requirement.extras)) in seen:
            continue
        seen.add(key)
        yield (package := distribution(requirement.name))
        extras = [{"extra": extra} for extra in ("", *requirement.extras)]
        listed = map(Requirement, package.requires or ())
        needed = [x for x in listed if not x.marker or any(map(x.marker.evaluate, extras))]
        yield from with_requirements(needed, seen)


def run_with_only(packages, program, folder):
    """Run Python with no site-packages but links to these packages and to what they require."""
    for package in with_requirements(map(Requirement, packages), set()):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(package.locate_file(name))
    path = folder, ROOT, ROOT / "benchmarks", ROOT / "tests/runtime", ROOT / "tests/support"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command = sys.executable, "-S", "-c", program
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_package_that_is_not_allowed_cannot_be_imported(tmp_path):
    run = run_with_only(["pytest"], "import pytest, pluggy, rapidfuzz", tmp_path)
    assert "No module named 'rapidfuzz'" in run.stderr


def test_searches_and_scorers_import_without_libraries_for_audio_text_or_models(tmp_path):
    program = """
import importlib, pkgutil
for package in "asrdecode.search", "asrdecode.scorers", "asrdecode.guards", "asrdecode.runtime":
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        print(importlib.import_module(module.name).__name__)
"""
    run = run_with_only(SEARCH_PACKAGES, program, tmp_path)
    assert run.returncode == 0, run.stderr
    assert {"asrdecode.search.beam", "asrdecode.scorers.length"} <= set(run.stdout.split())


def test_the_gpu_benchmark_and_tests_need_only_the_packages_that_the_manual_names(tmp_path):
    program = """
import speed_cuda, test_cuda, test_cuda_cases
cases = "greedy beam whole_list word_lm held_language"
speed_cuda.main(f"--device cpu --only benchmark --cases {cases}".split())
"""
    run = run_with_only(GPU_TEST_PACKAGES, program, tmp_path)
    assert run.returncode == 0, run.stderr
    outcomes = dict.fromkeys(("beam", "whole_list", "word_lm", "greedy"), "rehearsed")
    outcomes["held_language"] = "skipped: needs langcodes"
    assert re.findall(r"\| (\w+ \w+) \| (\w+) \| \w+ \| (.*) \|", run.stdout) == [
        (model, case, outcome)
        for case, outcome in outcomes.items()
        for model in ("Parakeet CTC", "Parakeet TDT", "Whisper base")
        if (model, case) != ("Whisper base", "held_language")
    ]
    assert "| Whisper base | rehearsed |" in run.stdout
    assert not re.search(r"\d", run.stdout)


def test_the_gpu_benchmark_gives_each_ratio_beside_its_target():
    def timing(whole, search):
        return speed_cuda.Timing(np.array(whole), np.array(search))

    timings = {
        ("greedy", False): timing([1, 1, 1], [0.1, 0.1, 0.1]),
        ("greedy", True): timing([0.5, 0.5, 0.5], [0.1, 0.1, 0.1]),
        ("beam", False): timing([1.1, 1.2, 1.5], [0.8, 0.8, 0.8]),
        ("beam", True): timing([0.5, 0.52, 0.6], [0.4, 0.2, 0.2]),
    }
    assert speed_cuda.case_cells("beam", timings) == [
        "1200 / 800",
        "1.20 (1.10 to 1.50); target at most 1.10: MISSED",
        "1.04 (1.00 to 1.20); target at most 1.10: met",
        "4.00 (2.00 to 4.00); target at least 3: met",
    ]
    assert speed_cuda.case_cells("greedy", timings)[-1].endswith("at least 3: MISSED")


def test_without_a_gpu_the_command_says_so_and_states_no_figure(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="finds no GPU, so nothing was tested or measured"):
        speed_cuda.main([])
    assert not capsys.readouterr().out


def test_a_failure_stops_no_other_row_and_fails_the_command(monkeypatch, capsys):
    broken = speed_cuda.CASES["length"]._replace(settings=lambda parts: {"search": "none"})
    monkeypatch.setitem(speed_cuda.CASES, "length", broken)
    monkeypatch.setattr(speed_cuda, "run_tests", lambda device: False)
    with pytest.raises(SystemExit, match="failures in the tests and the benchmark"):
        speed_cuda.main(["--device", "cpu", "--kinds", "ctc", "--cases", "length", "greedy"])
    assert re.findall(r"FAILED: \w+|rehearsed", capsys.readouterr().out) == [
        "FAILED: InputError",
        "rehearsed",
    ]


def test_adaptation_does_not_round_to_tf32(models, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)  # as PyTorch starts
    rounds = []

    class Noting(EntropyMinimization):
        def loss(self, log_probs, tokens):
            rounds.append(torch.backends.cudnn.allow_tf32)
            return super().loss(log_probs, tokens)

    Recognizer(models["wav2vec2"], Greedy(), retries=[Noting()]).transcribe(tiny.noise(1))
    assert rounds == [False]
