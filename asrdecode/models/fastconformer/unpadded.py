"""The FastConformer encoder for a CPU, run on the checkpoint's own modules.

The frames of several clips lie one after another, so no product works on padding. Only attention
and the depthwise convolution look across frames, and they take one clip at a time.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, glu, scaled_dot_product_attention

from asrdecode.models.layers.linear import can_derive, derived, onednn_pays, product

# More frames at once make no product faster, and their activations no longer fit a cache.
_FRAMES_AT_ONCE, _SUBSAMPLED_AT_ONCE = 768, 32
_DISTANCES_KEPT = 400  # which serve clips of up to 16 s, and take 40 MB for Parakeet


def encode_unpadded(encoder: Any, clips: Sequence[Tensor]) -> list[Tensor]:
    """Turn each clip's features, `[time, bins]`, into its frames, `[frames, size]`."""
    embedded = [_subsample(encoder, features) for features in clips]
    return [frames for group in _groups(embedded) for frames in _run_layers(encoder, group)]


def _subsample(encoder: Any, features: Tensor) -> Tensor:
    """Subsample a clip in stretches. Each has a margin, whose frames belong to its neighbours."""
    factor, subsampling = encoder.config.subsampling_factor, encoder.subsampling
    margin, stretches = subsampling.padding, []
    for first in range(0, -(-len(features) // factor), _SUBSAMPLED_AT_ONCE):
        before = min(margin, first)
        stretch = features[(first - before) * factor :][
            : (before + _SUBSAMPLED_AT_ONCE + margin) * factor
        ]
        hidden = stretch[None, :, :, None].permute(0, 3, 1, 2)  # with the channels last in memory
        for layer in subsampling.layers:
            hidden = _filter(layer, hidden)
        stretches.append(hidden[0, :, before : before + _SUBSAMPLED_AT_ONCE].transpose(0, 1))
    return subsampling.linear(torch.cat(stretches).flatten(1)) * encoder.input_scale


def _filter(layer: nn.Module, image: Tensor) -> Tensor:
    """Apply a layer of the subsampling, and a pointwise convolution as the faster product."""
    if type(layer) is nn.Conv2d and _is_pointwise(layer) and onednn_pays(image):
        pixels = image.permute(0, 2, 3, 1)
        return product(pixels, layer.weight.flatten(1), layer.bias).permute(0, 3, 1, 2)
    return layer(image)


def _is_pointwise(conv: nn.Conv2d) -> bool:
    return conv.kernel_size == conv.stride == (1, 1) and conv.groups == 1


def _groups(clips: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    group: list[Tensor] = []
    for clip in clips:
        if group and sum(map(len, group)) + len(clip) > _FRAMES_AT_ONCE:
            yield group
            group = []
        group.append(clip)
    yield group


def _run_layers(encoder: Any, clips: Sequence[Tensor]) -> Sequence[Tensor]:
    hidden, lengths = torch.cat(list(clips)), [len(clip) for clip in clips]
    positions = encoder.encode_positions(max(clips, key=len)[None])[0]
    for layer in encoder.layers:
        hidden = hidden.add(layer.feed_forward1(layer.norm_feed_forward1(hidden)), alpha=0.5)
        hidden = hidden + _attend(layer.self_attn, layer.norm_self_att(hidden), positions, lengths)
        hidden = hidden + _convolve(layer.conv, layer.norm_conv(hidden), lengths)
        hidden = hidden.add(layer.feed_forward2(layer.norm_feed_forward2(hidden)), alpha=0.5)
        hidden = layer.norm_out(hidden)
    return hidden.split(lengths)


def _attend(attention: Any, hidden: Tensor, positions: Tensor, lengths: list[int]) -> Tensor:
    """Apply attention with relative positions (Dai et al., 2019, arXiv 1901.02860).

    `positions` run from the longest clip's furthest distance back to its furthest ahead.
    """

    def by_head(rows: Tensor) -> Tensor:
        return rows.unflatten(1, (-1, attention.head_dim)).transpose(0, 1)

    projections = attention.q_proj, attention.k_proj, attention.v_proj
    split = (by_head(project(hidden)).split(lengths, 1) for project in projections)
    relative, longest, mixed = by_head(_relative_keys(attention, positions)), max(lengths), []
    for length, query, keys, values in zip(lengths, *split, strict=True):
        distances = relative[:, longest - length : longest + length - 1]
        by_distance = ((query + attention.bias_v[:, None]) * attention.scaling) @ distances.mT
        # Row i needs its columns from length - 1 - i on, so each row starts one column earlier.
        strides = by_distance.stride(0), 2 * length - 2, 1
        by_key = by_distance.as_strided((len(query), length, length), strides, length - 1)
        biased = query + attention.bias_u[:, None]
        output = scaled_dot_product_attention(
            biased[None], keys[None], values[None], by_key[None], enable_gqa=True
        )
        mixed.append(output[0].transpose(0, 1).flatten(1))
    return attention.o_proj(torch.cat(mixed))


def _relative_keys(attention: Any, positions: Tensor) -> Tensor:
    """Project the relative positions, or take the middle of those of a longer clip before.

    They depend on no audio, and are a twelfth of the arithmetic of a clip that is encoded alone.
    """
    project = attention.relative_k_proj
    sources = attention.bias_u, *project.parameters()
    if len(positions) > _DISTANCES_KEPT or not can_derive(*sources):
        return project(positions)
    kept: list[Tensor] = derived(lambda *_: [], *sources)
    if not kept or len(kept[0]) < len(positions):
        kept[:] = [project(positions)]
    return kept[0][(len(kept[0]) - len(positions)) // 2 :][: len(positions)]


def _convolve(conv: Any, hidden: Tensor, lengths: list[int]) -> Tensor:
    gated, depthwise = glu(conv.pointwise_conv1(hidden.T[None])[0].T), conv.depthwise_conv
    weight, padding = depthwise.weight[:, :, None], (0, conv.padding)
    # As an image of one row, since only those may have the channels last in memory.
    images = (clip[None, None].permute(0, 3, 1, 2) for clip in gated.split(lengths))
    filtered = [
        conv2d(image, weight, depthwise.bias, padding=padding, groups=len(weight))[0, :, 0].T
        for image in images
    ]
    return conv.pointwise_conv2(conv.activation(conv.norm(torch.cat(filtered))).T[None])[0].T
