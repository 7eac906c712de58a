"""The searches on a GPU: against the CPU's, and from graphs against eager steps.

`make gpu` runs them with `--noconftest`, so they need only the packages that test_devices.py
allows. The models have random weights of the real shapes. Without a GPU the recorded calls are
replayed on the CPU, behind encoders of one layer.
"""

import math
import os
from functools import lru_cache

import pytest
import random_models
import step_counts
import torch
import toys

from asrdecode import AudioGuard, Beam, Greedy, Recognizer, Sample
from asrdecode.core.devices import as_on_a_gpu
from asrdecode.runtime.graphs import Graphs

GPU = torch.cuda.is_available() and os.environ.get("ASRDECODE_TEST_DEVICE") != "cpu"
needs_a_gpu = pytest.mark.skipif(not GPU, reason="needs a CUDA GPU")
DTYPES = ["float32", *(pytest.param(name, marks=needs_a_gpu) for name in ("float16", "bfloat16"))]


@lru_cache(maxsize=3)
def random_model(family, dtype="float32"):
    build, dtype = getattr(random_models, family), getattr(torch, dtype)
    return build("cuda", dtype) if GPU else build("cpu", dtype, encoder_layers=1)


@pytest.fixture(autouse=True)
def no_voice_detector():
    with random_models.without_speech_libraries():
        yield


@pytest.fixture(scope="module")
def scorers():
    return random_models.scorers(weight=None)


def assert_same_results(results, expected):
    for result, reference in zip(results, expected, strict=True):
        [ours], [theirs] = result.nbest, reference.nbest
        assert [(x.id, x.start) for x in ours.tokens] == [(x.id, x.start) for x in theirs.tokens]
        assert math.isfinite(ours.score)
        assert ours.parts == pytest.approx(theirs.parts, abs=1e-3)


@needs_a_gpu
@pytest.mark.parametrize(("kind", "strategy"), toys.SEARCHES, ids=toys.label)
@pytest.mark.parametrize("vocab", [6, 9000])
def test_cuda_equals_the_cpu(kind, strategy, vocab):
    network = toys.make(kind, vocab=vocab)

    def decode(device):
        scorers = {"history": toys.History(vocab, keyed=True, device=device)}
        return network.decode(strategy, scorers, device=device)

    toys.assert_same(decode("cuda"), decode("cpu"), 1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_a_gpu)])
@pytest.mark.parametrize(("kind", "strategy"), toys.SEARCHES, ids=toys.label)
def test_one_graph_serves_batches_of_one_shape(kind, strategy, device):
    driver, scorers = Graphs(), {"history": toys.History(6, keyed=True, device=device)}
    networks = [toys.make(kind, seed, (12, 3 + seed, 9 - seed, 1)) for seed in range(3)]
    with as_on_a_gpu(), torch.inference_mode():
        # All are searched before any is read, so a result that lives in a buffer would show.
        searches = (network.search(strategy, scorers, device=device) for network in networks)
        batches = list(map(driver.drive, searches))
    assert len(driver.graphs) == 1
    for network, trellises in zip(networks, batches, strict=True):
        paths = [toys.paths_of(trellis, strategy.nbest) for trellis in trellises]
        toys.assert_same(paths, network.decode(strategy, scorers, device=device))


@pytest.mark.parametrize("search", [Greedy, Beam])
@pytest.mark.parametrize("family", ["parakeet_ctc", "parakeet", "whisper"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_graphs_give_what_eager_steps_give(scorers, family, dtype, search):
    # Whole buckets, since in half precision a product rounds by the number of its rows.
    batch = 8 if GPU else 1
    waves = [wave[:36_000] for wave in random_models.clips(2 * batch)]
    settings = {"scorers": scorers, "guard": AudioGuard(False, False), "batch_size": batch}
    model, search = random_model(family, dtype), search(max_tokens=20 if GPU else 4)
    eager = Recognizer(model, search, cuda_graphs=False, **settings)
    graphed = Recognizer(model, search, cuda_graphs=True, **settings)
    with as_on_a_gpu():
        expected, results = eager.transcribe_all(waves), graphed.transcribe_all(waves)
    assert len(graphed.engine.graphs.graphs) == 1
    assert len({result.text for result in expected}) > 1
    assert_same_results(results, expected)


@needs_a_gpu
@pytest.mark.parametrize("search", [Beam, Sample])
def test_graphs_go_on_where_a_decoders_cache_has_to_grow(search):
    model, waves = random_model("whisper"), random_models.clips(4)
    eager = Recognizer(model, search(max_tokens=100), guard=None, cuda_graphs=False)
    graphed = Recognizer(model, search(max_tokens=100), guard=None, cuda_graphs=True)
    assert_same_results(graphed.transcribe_all(waves), eager.transcribe_all(waves))
    assert len(graphed.engine.graphs.graphs) == 2


@pytest.mark.parametrize("family", ["parakeet_ctc", "parakeet"])
def test_a_random_parakeet_writes_at_the_rate_of_speech(family):
    recognizer = Recognizer(random_model(family), Greedy(), guard=None)
    results = recognizer.transcribe_all(random_models.clips(8))
    tokens = sum(len(result.nbest[0].tokens) for result in results)
    seconds = sum(result.duration for result in results)
    assert tokens / seconds == pytest.approx(5.4, rel=0.2)  # the real TDT model's


@pytest.mark.parametrize(
    ("family", "search", "most"),
    [
        ("parakeet", Greedy, 320),
        ("parakeet", Beam, 470),
        ("whisper", Greedy, 420),
        ("whisper", Beam, 600),
    ],
)
def test_a_step_keeps_to_its_budget_of_calls_and_never_waits(scorers, family, search, most):
    recognizer = Recognizer(random_model(family), search(), scorers=scorers, guard=AudioGuard())
    with as_on_a_gpu():
        calls, host_reads = step_counts.count(recognizer)
    assert host_reads == 0
    assert most / 2 < calls <= most


@needs_a_gpu
@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_a_batch_that_really_runs_out_of_memory_is_halved(caplog, cuda_graphs):
    settings = {"batch_size": 64, "batch_seconds": 1e4, "cuda_graphs": cuda_graphs}
    recognizer = Recognizer(random_model("whisper"), Beam(max_tokens=4), guard=None, **settings)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 2**31
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        results = recognizer.transcribe_all(random_models.clips(64))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory on a batch of 64" in caplog.text
    assert all(result.text for result in results)
