"""The GPU's side of each search: its form under fake tensors, and its results."""

import subprocess
import sys

import pytest
import tiny
import torch
import toys
from fake_cuda import HostTraffic, step_on_fake_cuda
from torch._subclasses import fake_tensor

from asrdecode.scorers.length import LengthBonus
from asrdecode.search.strategies import Beam, Greedy, Sample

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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@searches
@pytest.mark.parametrize("vocab", [6, 9000])
def test_cuda_equals_the_cpu(kind, strategy, vocab):
    network = toys.make(kind, vocab=vocab)

    def decode(device):
        scorers = {"history": toys.History(vocab, keyed=True, device=device)}
        return network.decode(strategy, scorers, device=device)

    toys.assert_same(decode("cuda"), decode("cpu"), 1e-3)


def test_searches_and_scorers_import_with_torch_alone():
    program = """
import importlib, pkgutil, sys
for name in "hydra omegaconf soundfile soxr jiwer kaldialign transformers nemo silero_vad".split():
    sys.modules[name] = None
for package in "asrdecode.search", "asrdecode.scorers", "asrdecode.guards", "asrdecode.runtime":
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        print(importlib.import_module(module.name).__name__)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert {"asrdecode.search.beam", "asrdecode.scorers.length"} <= set(result.stdout.split())
