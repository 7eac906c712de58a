"""What an encoder is given: clips at the ends of its range, bad clips, and full precision."""

import json
import shutil
from functools import partial

import pytest
import tiny
import torch
import transformers

from asrdecode import Greedy, InputError, ModelWrapper, Recognizer, load_model


class Fussy(ModelWrapper):
    """Refuses clips of fewer than so many samples."""

    shortest = 10_000

    def encode(self, waves):
        if min(map(len, waves)) < self.shortest:
            raise RuntimeError("too few samples")
        return self.model.encode(waves)


def test_a_clip_that_the_encoder_refuses_fails_alone(models):
    expected = Recognizer(models["wav2vec2"], Greedy()).transcribe_all(tiny.clips())
    first, short, last = Recognizer(Fussy(models["wav2vec2"]), Greedy()).transcribe_all(
        tiny.clips()
    )
    assert short.error == "clip1: the encoder failed: RuntimeError: too few samples"
    assert (first.text, last.text) == (expected[0].text, expected[2].text)


def test_an_encoder_that_takes_no_clip_raises_its_own_error(models):
    broken = Fussy(models["wav2vec2"])
    broken.shortest = 10**9
    with pytest.raises(RuntimeError, match="too few samples"):
        Recognizer(broken, Greedy()).transcribe_all(tiny.clips())


def test_nemotron_takes_a_clip_as_long_as_its_window(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints["nemotron"], tmp_path / "nemotron")
    config = json.loads((folder / "config.json").read_text())
    config["encoder_config"]["max_position_embeddings"] = 25  # 2 s
    (folder / "config.json").write_text(json.dumps(config))
    recognizer = Recognizer(load_model(folder, device="cpu"), Greedy())
    [batch] = recognizer.encode([tiny.noise(recognizer.model.max_seconds)])
    assert batch.encoded.lengths.item() in (24, 25)
    assert recognizer.transcribe(tiny.noise(1.95)).duration == 1.95


def with_wav2vec2s_letters(checkpoints, folder, config, features):
    shutil.copytree(checkpoints["wav2vec2"], folder, dirs_exist_ok=True)
    transformers.AutoModelForCTC.from_config(config).save_pretrained(folder)
    features.save_pretrained(folder)
    return Recognizer(load_model(folder, device="cpu"), Greedy())


SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16}


def test_lasr_decodes_the_shortest_clips(checkpoints, tmp_path):
    config = transformers.LasrCTCConfig(vocab_size=32, encoder_config=dict(SIZES))
    features = transformers.LasrFeatureExtractor()
    recognizer = with_wav2vec2s_letters(checkpoints, tmp_path, config, features)
    results = recognizer.transcribe_all([tiny.noise(seconds) for seconds in (0.01, 0.12, 0.15, 1)])
    assert [result.error for result in results] == [None] * 4


def test_omniasr_takes_40_seconds(checkpoints, tmp_path):
    config = transformers.AutoConfig.for_model(
        "omniasr_ctc", vocab_size=32, audio_config=dict(SIZES)
    )
    features = transformers.OmniASRFeatureExtractor()
    recognizer = with_wav2vec2s_letters(checkpoints, tmp_path, config, features)
    assert recognizer.is_long(41) and not recognizer.is_long(39)
    with pytest.raises(InputError, match="past the model's window of 40 s"):
        list(recognizer.encode([tiny.noise(41)]))


@pytest.mark.parametrize("asked", [False, True])
def test_cudnn_rounds_to_tf32_only_if_products_do(models, request, asked):
    cudnn, products, rounds = torch.backends.cudnn, torch.backends.cuda.matmul, set()
    request.addfinalizer(partial(setattr, products, "allow_tf32", False))
    cudnn.allow_tf32, products.allow_tf32 = True, asked  # the first is as PyTorch starts

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Conv1d | torch.nn.Conv2d):
            rounds.add(cudnn.allow_tf32)

    with torch.nn.modules.module.register_module_forward_hook(note):
        tiny.decode(models["nemotron"])
        tiny.streamed_frames(models["nemotron"], [tiny.noise(1)])
    assert rounds == {asked} and cudnn.allow_tf32
