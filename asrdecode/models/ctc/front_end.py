"""The convolutions with which wav2vec2 and its like read samples, in stretches that fit a cache.

Run on a whole clip, their first layers take 20 MB for each second, and a CPU waits for memory.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_FRAMES_AT_ONCE = 32
_FAMILIES = ("wav2vec2", "hubert", "wavlm")


def read_in_stretches(network: Any) -> None:
    """Make a network of these families do so, wherever no gradient is needed."""
    if network.config.model_type in _FAMILIES and network.device.type == "cpu":
        front_end = network.base_model.feature_extractor
        front_end.forward = partial(_forward, front_end)


def _forward(front_end: Any, samples: Tensor) -> Tensor:
    """Turn one clip, `[1, samples]`, into `[1, channels, frames]`."""
    if not torch.is_inference_mode_enabled() or len(samples) > 1:
        return type(front_end).forward(front_end, samples)
    first, *others = front_end.conv_layers
    convs = [layer.conv for layer in front_end.conv_layers]
    strides = [conv.stride[0] for conv in convs]
    reach = 1 + sum(
        (conv.kernel_size[0] - 1) * math.prod(strides[:n]) for n, conv in enumerate(convs)
    )
    hop, is_normed = math.prod(strides), isinstance(getattr(first, "layer_norm", 0), nn.GroupNorm)
    first_layer, stretches = _with_norm_folded(first, samples[0]) if is_normed else first, []
    for start in range(0, samples.shape[1] - reach + 1, _FRAMES_AT_ONCE * hop):
        hidden = first_layer(samples[:, None, start : start + (_FRAMES_AT_ONCE - 1) * hop + reach])
        for layer in others:
            hidden = layer(hidden)
        stretches.append(hidden.mT)
    return torch.cat(stretches, 1).mT


def _with_norm_folded(layer: Any, samples: Tensor) -> Callable[[Tensor], Tensor]:
    """Give a first layer that normalises each channel as it would over the whole clip.

    The convolution is linear, so its outputs' means and variances follow from those of its windows.
    """
    conv, norm = layer.conv, layer.layer_norm
    size, stride, filters = conv.kernel_size[0], conv.stride[0], conv.weight[:, 0].double()
    windows = samples.unfold(0, size, stride).double()
    variance = (filters @ windows.T.cov(correction=0) * filters).sum(1)
    weight = filters * (norm.weight / (variance + norm.eps).sqrt())[:, None]
    bias = (norm.bias - weight @ windows.mean(0)).to(samples.dtype)
    weight = weight.to(samples.dtype)
    return lambda stretch: (
        layer.activation(
            nn.functional.linear(stretch[:, 0].unfold(1, size, stride), weight, bias)
        ).mT
    )
