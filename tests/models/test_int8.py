"""Products in 8-bit integers."""

import json
import os
import subprocess
import sys

import pytest
import tiny
import torch

import asrdecode
from asrdecode.models import registry
from asrdecode.models.base import count_weights
from asrdecode.models.layers import int8, linear
from asrdecode.models.layers.transducer import lstm_step

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.mark.parametrize("bias", [True, False])
@torch.inference_mode()
def test_each_row_is_close_whatever_the_size_of_the_others(bias):
    layer = torch.nn.Linear(400, 300, bias)
    rows = torch.randn(2, 3, 400) * torch.tensor([1e-3, 1, 1e3])[:, None]
    rows[0, 0] = 0
    expected = layer(rows)
    int8.round_linears(layer)
    rounded = layer(rows)
    assert not rounded.equal(expected)
    assert ((rounded - expected).norm(dim=2) <= 0.02 * expected.norm(dim=2)).all()
    torch.testing.assert_close(layer(rows[1, 1:2]), rounded[1, 1:2])


@pytest.mark.parametrize("size", [384, 400])
@pytest.mark.parametrize("bias", [False, True])
def test_few_rows_get_nearly_their_product_and_many_get_it_exactly(size, bias):
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(size, 301, bias).requires_grad_(False), torch.randn(20, 2, size)
    expected = layer(rows)
    int8.round_step_weights(layer)
    torch.testing.assert_close(layer(rows[:3]), expected[:3], atol=0.03, rtol=0)
    assert torch.equal(layer(rows), expected)


@pytest.mark.parametrize("bias", [True, False])
def test_a_rounded_lstm_stays_close_over_many_steps(bias):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(200, 200, 2, bias).requires_grad_(False)
    embedding, tokens = torch.nn.Embedding(9, 200).requires_grad_(False), torch.randint(9, (40, 3))
    outputs, state = lstm(embedding(tokens))[0], ((torch.zeros(3, 200),) * 2,) * 2
    with torch.inference_mode():
        lstm_step(embedding, lstm, tokens[0], state)  # its packed float weights must not stay
    int8.round_linears(lstm)
    for step, expected in zip(tokens, outputs, strict=True):
        with torch.inference_mode():
            hidden, state = lstm_step(embedding, lstm, step, state)
        assert 1e-4 < (hidden - expected).norm() / expected.norm() < 0.03


def test_a_cpu_without_vnni_does_not_overflow():
    program = """
import torch
from asrdecode.models.layers.int8 import round_linears
layer = torch.nn.Linear(400, 300, bias=False).requires_grad_(False)
layer.weight.fill_(1)
round_linears(layer)
torch.testing.assert_close(layer(torch.ones(5, 400)), torch.full((5, 300), 400.0))
"""
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_family_is_rounded_and_gives_nearly_its_frames(
    monkeypatch, checkpoints, models, family
):
    monkeypatch.setattr(int8, "_WORTH_ROUNDING", 0)
    model, waves = (
        asrdecode.load_model(checkpoints[family], device="cpu", dtype="int8"),
        [torch.from_numpy(tiny.noise(1))],
    )
    with torch.inference_mode():
        rounded, expected = model.encode(waves).frames, models[family].encode(waves).frames
    assert 0 < (rounded - expected).norm() < 0.1 * expected.norm()
    assert all(nbest for nbest in tiny.decode(model, asrdecode.Beam()))


@pytest.mark.parametrize("setting", ["dtype=int8", "speed=fast"])
def test_a_run_records_its_precision(cli, wav2vec2, manifest, tmp_path, setting):
    cli("run", *wav2vec2, f"data.path={manifest}", setting, "device=cpu", "output_dir=run")
    assert json.loads((tmp_path / "run" / "provenance.json").read_text())["dtype"] == "int8"


def test_it_is_refused_on_a_gpu(monkeypatch, checkpoints):
    monkeypatch.setattr(registry, "_device", lambda name: torch.device("cuda"))
    with pytest.raises(asrdecode.InputError, match="dtype=int8 needs device=cpu"):
        asrdecode.load_model(checkpoints["wav2vec2"], dtype="int8")


def test_rounding_frees_the_float_weights_but_not_a_tied_one():
    embedding, conv = torch.nn.Embedding(400, 300), torch.nn.Conv1d(200, 200, 3)
    head = torch.nn.Linear(300, 400, bias=False)
    head.weight = embedding.weight
    network = torch.nn.ModuleList([embedding, head, conv]).requires_grad_(False)
    table, filters = embedding.weight.clone(), conv.weight.clone()
    linear.use_onednn(network)
    int8.round_linears(network)
    assert {*dict(network.named_parameters())} == {"0.weight", "2.bias"}
    assert torch.equal(embedding.weight, table)
    for layer, weight in (head, table), (conv, filters):  # for a module that reads it
        assert 0 < (layer.weight - weight).norm() < 0.03 * weight.norm()


def test_speed_fast_is_8_bits_on_a_cpu_and_counts_the_same_weights(
    monkeypatch, checkpoints, models
):
    monkeypatch.setattr(int8, "_WORTH_ROUNDING", 0)
    model = asrdecode.load_model(checkpoints["wav2vec2"], device="cpu", speed="fast")
    assert model.precision == "int8"
    assert count_weights(model) == count_weights(models["wav2vec2"])
    with pytest.raises(asrdecode.InputError, match="speed=fast chooses the dtype"):
        asrdecode.load_model(checkpoints["wav2vec2"], speed="fast", dtype="bfloat16")
