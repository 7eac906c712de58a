"""Every search, scorer, retry and second model on a GPU, against the same small models on the CPU.

`make gpu` runs them. Without a GPU they are a rehearsal, in which the CPU does a GPU's work, and
a mock device stands in for eager steps. The ordinary suite has one kind of model for each case,
and graphs for a few. `make gpu DEVICE=cpu` has all.
"""

import math
import os
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache

import pytest
import random_models
import torch
from cuda_cases import CASES, MODELS, Parts, lacking, signs
from mock_device import MOCK, MockDevice, WrongDevice

from asrdecode import LengthBonus
from asrdecode.core.devices import as_on_a_gpu
from asrdecode.runtime import engine

pytestmark = pytest.mark.long

ASKED_FOR = os.environ.get("ASRDECODE_TEST_DEVICE")
DEVICE = ASKED_FOR or ("cuda" if torch.cuda.is_available() else "cpu")
QUICK = {name: case.kinds[at % len(case.kinds)] for at, (name, case) in enumerate(CASES.items())}
QUICK |= dict.fromkeys(("recut", "split_levels", "escalation"), "ctc")  # which search many times
PAIRS = [(x, kind) for x in CASES for kind in (CASES[x].kinds if ASKED_FOR else [QUICK[x]])]
HALVES = ["bfloat16"] if DEVICE == "cpu" else ["bfloat16", "float16"]
# A step goes by the sign of each gradient, which rounding decides for one that is close to 0.
TOLERANCES = {"adaptation": 0.1}


@pytest.fixture(autouse=True)
def no_kernels(monkeypatch):
    """The CPU takes the tensor step, which defines a search. Its twin takes minutes to compile."""
    monkeypatch.setattr(engine, "_runs_compiled", lambda search, streams: False)


@cache
def models_on(device, dtype):
    if (device, dtype) == ("cpu", "float32"):
        return {kind: build("cpu", torch.float32, 1, small=True) for kind, build in MODELS.items()}
    originals = models_on("cpu", "float32").items()
    return {kind: random_models.copy_to(x, device, getattr(torch, dtype)) for kind, x in originals}


@cache
def parts_on(device, kind, dtype="float32"):
    return Parts(models_on(device, dtype), kind, random_models.clips(2, 2.0), max_tokens=6)


@contextmanager
def on_the_device(kind, graphs=False):
    """Give the parts on the GPU, or else on the mock device, which cannot replay graphs."""
    if DEVICE != "cpu" or graphs:
        yield parts_on(DEVICE, kind)
    else:
        with MockDevice():
            yield parts_on(MOCK, kind)


def decode(name, parts, on_device=True, **changes):
    """Give a case's results and its recogniser. The reference keeps to the CPU's own way."""
    try:
        with (
            as_on_a_gpu() if on_device else nullcontext(),
            CASES[name].prepared(parts) as (settings, waves),
        ):
            recognizer = parts.recognizer(**settings | changes)
            results = recognizer.transcribe_all(waves)
    except ModuleNotFoundError as error:
        pytest.skip(lacking(error))
    assert [result.error for result in results] == [None] * len(waves)
    return results, recognizer


def assert_same(results, expected, tolerance):
    """Compare every attempt, since the one that a retry has asked for may not be kept."""
    for result, reference in zip(results, expected, strict=True):
        assert (result.text, result.flags) == (reference.text, reference.flags)
        assert result.nbest[0].parts == pytest.approx(reference.nbest[0].parts, abs=tolerance)
        assert [x.start for x in result.words] == pytest.approx([x.start for x in reference.words])
        for ours, theirs in zip(result.attempts, reference.attempts, strict=True):
            assert (ours.reason, ours.text) == (theirs.reason, theirs.text)
            assert ours.parts == pytest.approx(theirs.parts, abs=tolerance)


@pytest.mark.parametrize(("name", "kind"), PAIRS)
def test_the_device_gives_what_the_cpu_gives(name, kind):
    expected, _ = decode(name, parts_on("cpu", kind), on_device=False)
    replayed = CASES[name].graphs and (ASKED_FOR or name in ("token_lm", "neural_lm"))
    for graphs in (False, True) if replayed else (False,):
        with on_the_device(kind, graphs) as parts:
            results, recognizer = decode(name, parts, cuda_graphs=graphs)
        assert CASES[name].sign in signs(results, recognizer)
        assert recognizer.engine.used["cuda_graphs" if graphs else "tensors"]
        assert_same(results, expected, TOLERANCES.get(name, 0.01))


@pytest.mark.parametrize(
    "name", ["joint_ctc", *(["speculative", "rescoring", "vote"] if ASKED_FOR else [])]
)
def test_a_second_model_may_stay_on_the_cpu(name):
    on_cpu = parts_on("cpu", "attention")
    expected, _ = decode(name, on_cpu, on_device=False)
    with on_the_device("attention") as parts:
        results, _ = decode(name, replace(parts, models={**parts.models, "ctc": on_cpu.second}))
    assert_same(results, expected, 0.01)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU needs no mock")
@pytest.mark.parametrize(
    "gains",
    [
        lambda x: x + torch.zeros(x.shape),
        lambda x: x + x.cpu(),
        lambda x: x * x.numpy().max(),
        lambda x: torch.zeros(1)[x.long() * 0],
    ],
    ids=["made on the host", "moved to the host", "read by NumPy", "indexing the host"],
)
def test_the_mock_device_catches_a_faulty_scorer(gains):
    class Faulty(LengthBonus):
        def gains(self, state, log_probs):
            return gains(log_probs)

    with on_the_device("ctc") as parts, pytest.raises(WrongDevice):
        decode("beam", parts, scorers={"faulty": Faulty()})


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("name", "kind"), PAIRS if ASKED_FOR else [("joint_ctc", "attention")])
def test_half_precision_gives_finite_scores(name, kind, dtype):
    results, recognizer = decode(name, parts_on(DEVICE, kind, dtype))
    assert CASES[name].sign in signs(results, recognizer)
    assert all(math.isfinite(result.nbest[0].score) for result in results)
