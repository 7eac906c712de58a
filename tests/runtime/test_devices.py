"""The GPU's side of each search: its form under fake tensors, its results, and its packages."""

import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
import tiny
import torch
import toys
from fake_cuda import HostTraffic, step_on_fake_cuda
from packaging.requirements import Requirement
from torch._subclasses import fake_tensor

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
    # The benchmark builds and runs every model and scorer that the tests do.
    program = """
import random_models, speed_cuda, test_cuda, torch
speed_cuda.WHISPER_TOKENS = 1
models = {name: build("cpu", torch.float32, 1) for name, build in speed_cuda.MODELS.items()}
with test_cuda.as_on_a_gpu():
    speed_cuda.measure(models, random_models.clips(1, 0.5), batch_size=1, turns=1)
"""
    run = run_with_only(GPU_TEST_PACKAGES, program, tmp_path)
    assert run.returncode == 0, run.stderr
    times = re.findall(
        r"\| (\w+ \w+) \| (\w+) \| \d+ \| (\d+) \| (\d+) \| \d+ \| (\S+)", run.stdout
    )
    assert [row[:2] for row in times] == [
        (model, search)
        for model in ("Parakeet CTC", "Parakeet TDT", "Whisper base")
        for search in ("greedy", "beam", "hotwords", "lm")
    ]
    for _, _, *figures in times:
        eager_ms, graphs_ms, ratio = map(float, figures)  # each of which was rounded
        assert (eager_ms - 0.5) / (graphs_ms + 0.5) - 0.01 <= ratio
        assert ratio <= (eager_ms + 0.5) / (graphs_ms - 0.5) + 0.01
