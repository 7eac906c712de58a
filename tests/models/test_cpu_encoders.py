"""The encoders as a CPU runs them, against the library's own forward pass."""

import copy

import pytest
import tiny
import torch
import transformers

from asrdecode.models.ctc.front_end import read_in_stretches
from asrdecode.models.fastconformer import unpadded
from asrdecode.models.layers import linear
from asrdecode.models.whisper import encoder as whisper


@pytest.fixture(params=[False, True], ids=["plain", "onednn"])
def products(request, monkeypatch):
    monkeypatch.setattr(linear, "_HAS_AVX512", request.param)
    monkeypatch.setattr(linear, "_WORTH_KEEPING", 0)


def randomised(network):
    torch.manual_seed(0)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim < 3 and "inv_freq" not in name:
            tensor.add_(0.1 * torch.rand_like(tensor))
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("kernel", [3, 5])
def test_fastconformer_without_padding_gives_the_padded_batchs_frames(
    monkeypatch, products, kernel
):
    monkeypatch.setattr(unpadded, "_FRAMES_AT_ONCE", 90)
    config = transformers.ParakeetEncoderConfig(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        subsampling_conv_channels=4,
        subsampling_conv_kernel_size=kernel,
    )
    network, lengths = randomised(transformers.ParakeetEncoder(config)), [600, 257, 256, 9, 3]
    is_audio = torch.arange(600) < torch.tensor(lengths)[:, None]
    features = torch.randn(5, 600, config.num_mel_bins) * is_audio[:, :, None]
    expected = network(features, is_audio)
    linear.use_onednn(network, layer_class=linear.EncoderLinear)
    with torch.inference_mode():
        clips = [clip[:length] for clip, length in zip(features, lengths, strict=True)]
        encoded = unpadded.encode_unpadded(network, clips)
    pairs = zip(expected.last_hidden_state, expected.attention_mask.bool(), strict=True)
    torch.testing.assert_close(encoded, [clip[mask] for clip, mask in pairs], atol=1e-4, rtol=0)


def test_fastconformers_kept_positions_follow_each_clips_length_and_the_weights():
    config = transformers.ParakeetEncoderConfig(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32
    )
    network = randomised(transformers.ParakeetEncoder(config))
    for length in 80, 240, 80, 8, 1700, 160:
        if length == 160:
            network.layers[0].self_attn.relative_k_proj.weight.normal_()
        features = torch.randn(length, config.num_mel_bins)
        with torch.inference_mode():
            [frames] = unpadded.encode_unpadded(network, [features])
        expected = network(features[None]).last_hidden_state[0]
        torch.testing.assert_close(frames, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("frozen", [True, False])
def test_gradients_through_onednns_products_are_pytorchs(products, frozen):
    nn = torch.nn
    plain = nn.Sequential(nn.Linear(5, 7), nn.ReLU(inplace=True), nn.Conv1d(6, 4, 1))
    linear.use_onednn(changed := copy.deepcopy(plain.requires_grad_(not frozen)))
    rows = torch.randn(2, 6, 5, requires_grad=True)

    def gradients(network):
        wanted = [rows] if frozen else [rows, *network.parameters()]
        return torch.autograd.grad(network(rows).square().sum() + network(rows).sum(), wanted)

    torch.testing.assert_close(gradients(changed), gradients(plain), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("norm", ["group", "layer"])
@pytest.mark.parametrize("samples", [400, 10_320, 10_639, 10_640, 33_000])
def test_wav2vec2s_convolutions_in_stretches_give_the_whole_clips(products, norm, samples):
    config = transformers.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[8] * 7,
        conv_bias=True,
        feat_extract_norm=norm,
    )
    network, wave = randomised(transformers.Wav2Vec2ForCTC(config)), torch.randn(1, samples) + 0.5
    expected = network(wave).logits
    read_in_stretches(network)
    linear.use_onednn(network, layer_class=linear.EncoderLinear)
    with torch.inference_mode():
        torch.testing.assert_close(network(wave).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "options", [{"kernel_size": 1}, {"kernel_size": 3, "padding": 1, "stride": 2}]
)
def test_a_convolution_as_a_product_gives_the_convolution(products, options):
    conv, frames = torch.nn.Conv1d(6, 4, **options).requires_grad_(False), torch.randn(2, 6, 11)
    linear.use_onednn(changed := copy.deepcopy(conv))
    with torch.inference_mode():
        torch.testing.assert_close(changed(frames), conv(frames))


def test_whispers_encoder_gives_the_librarys_frames(monkeypatch, products, models):
    monkeypatch.setattr(whisper, "_FRAMES_AT_ONCE", 37)
    model, waves = models["whisper"], [torch.from_numpy(tiny.noise(1))]
    expected = model.network.model.encoder(model.log_mel(waves)[0]).last_hidden_state
    with torch.inference_mode():
        torch.testing.assert_close(model.encode(waves).frames, expected, atol=1e-4, rtol=0)
