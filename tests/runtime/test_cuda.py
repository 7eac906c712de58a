"""Graphs against eager steps, on random weights of the real shapes.

With torch, transformers and pytest alone:
`python -m pytest --noconftest tests/runtime/test_cuda.py`.
Without a GPU the recorded calls are replayed on the CPU, behind encoders of one layer.
"""

import math
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

import pytest
import random_models
import step_counts
import torch

import asrdecode
from asrdecode import AudioGuard, Beam, Greedy, HotwordGraph, Recognizer
from asrdecode.core.devices import as_on_a_gpu

GPU = torch.cuda.is_available()
needs_a_gpu = pytest.mark.skipif(not GPU, reason="needs a CUDA GPU")
DTYPES = ["float32", *(pytest.param(x, marks=needs_a_gpu) for x in ("float16", "bfloat16"))]


@lru_cache(maxsize=2)
def random_model(family, dtype="float32"):
    build, dtype = getattr(random_models, family), getattr(torch, dtype)
    return build("cuda", dtype) if GPU else build("cpu", dtype, encoder_layers=1)


@pytest.fixture(scope="module")
def scorers(tmp_path_factory):
    words, text = random_models.words(100), tmp_path_factory.mktemp("lm") / "text.txt"
    text.write_text(" ".join(words))
    asrdecode.build_lm(text, text.with_suffix(".arpa"))
    return {"hotwords": HotwordGraph(words), "lm": asrdecode.NgramLM(text.with_suffix(".arpa"))}


@pytest.mark.parametrize("search", [Greedy, Beam])
@pytest.mark.parametrize("family", ["parakeet", "whisper"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_graphs_give_what_eager_steps_give(scorers, family, dtype, search):
    # Whole buckets, since in half precision a product rounds by the number of its rows.
    batch = 8 if GPU else 1
    waves = [x[:36_000] for x in random_models.clips(2 * batch)]
    settings = {"scorers": scorers, "guard": AudioGuard(False, False), "batch_size": batch}
    model, search = random_model(family, dtype), search(max_tokens=20 if GPU else 4)
    eager, graphed = (Recognizer(model, search, cuda_graphs=x, **settings) for x in (False, True))
    with as_on_a_gpu():
        expected, found = eager.transcribe_all(waves), graphed.transcribe_all(waves)
    assert len(graphed.searchers.engine.graphs.graphs) == 1
    assert len({each.text for each in expected}) > 1
    for [ours], [theirs] in zip((x.nbest for x in found), (x.nbest for x in expected), strict=True):
        assert [(x.id, x.start) for x in ours.tokens] == [(x.id, x.start) for x in theirs.tokens]
        assert math.isfinite(ours.score)
        assert ours.parts == pytest.approx(theirs.parts, abs=1e-3)


def test_random_parakeet_writes_at_the_rate_of_speech():
    waves = random_models.clips(8)
    results = Recognizer(random_model("parakeet"), Greedy()).transcribe_all(waves)
    rate = sum(len(x.nbest[0].tokens) for x in results) / sum(x.duration for x in results)
    assert rate == pytest.approx(5.4, rel=0.2)  # the real one's tokens a second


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
def test_a_batch_that_really_runs_out_of_memory_is_halved(caplog):
    recognizer = Recognizer(
        random_model("whisper"), Beam(max_tokens=4), batch_size=64, batch_seconds=1e4
    )
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 2**31
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        results = recognizer.transcribe_all(random_models.clips(64))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory on a batch of 64" in caplog.text
    assert all(result.text for result in results)


@pytest.mark.slow
def test_the_gpu_benchmark_runs_with_torch_and_transformers_alone():
    program = """
import sys
for name in "hydra omegaconf soundfile soxr kaldialign nemo silero_vad pandas rich psutil".split():
    sys.modules[name] = None
import random_models, speed_cuda, torch
speed_cuda.TOKENS, speed_cuda.TURNS = 2, 1
models = (x("cpu", torch.float32, 1) for x in (random_models.whisper, random_models.parakeet))
speed_cuda.measure(*models, random_models.clips(1, 1.0), 1)
"""
    folder = Path(random_models.__file__).parent
    start = f"import sys; sys.path[:0] = {[str(folder), str(folder.parent)]}\n"
    result = subprocess.run([sys.executable, "-c", start + program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(" or ") == 7
