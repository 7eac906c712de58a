"""Whisper's encoder, run on the checkpoint's own modules."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, scaled_dot_product_attention

from asrdecode.models.layers.linear import onednn_pays, product

_FRAMES_AT_ONCE = 750  # on a CPU, so that their activations stay in a cache
_HIGHEST = torch.finfo(torch.float16).max - 1000


def embed(encoder: Any, features: Tensor) -> Tensor:
    """Turn log-mel features, `[batch, bins, 2 * frames]`, into `[batch, frames, size]`."""
    # Or the convolutions' layout is handed down the residuals, and every norm has to copy it.
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(features)))).mT.contiguous()
    return hidden.add_(encoder.embed_positions.weight)


def run_layers(encoder: Any, hidden: Tensor, bias: Tensor | None = None) -> Tensor:
    """Run the layers over `hidden`. Attention adds `bias`, `[batch, 1, 1, frames]`."""
    for layer in encoder.layers:
        hidden = _attend(layer.self_attn, layer.self_attn_layer_norm(hidden), bias).add_(hidden)
        parts = hidden.split(_FRAMES_AT_ONCE, 1) if hidden.device.type == "cpu" else [hidden]
        hidden = torch.cat([_feed_forward(layer, part) for part in parts], 1)
        if hidden.dtype == torch.float16:  # which a large model can overflow
            hidden.clamp_(-_HIGHEST, _HIGHEST)
    return encoder.layer_norm(hidden)


def _feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden)))).add_(hidden)


def _attend(attention: Any, hidden: Tensor, bias: Tensor | None) -> Tensor:
    projections = attention.q_proj, attention.k_proj, attention.v_proj
    query, keys, values = (
        project(hidden).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
        for project in projections
    )
    if bias is None and len(hidden) == 1 and onednn_pays(hidden):
        heads = map(_attend_by_products, query[0], keys[0], values[0])
        return attention.out_proj(torch.cat(list(heads), 1)[None])
    mixed = scaled_dot_product_attention(query, keys, values, bias)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def _attend_by_products(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Give one head's output. PyTorch's fused attention does not use oneDNN's products."""
    keys, columns, mixed = keys * keys.shape[1] ** -0.5, values.T.contiguous(), []
    for part in query.split(_FRAMES_AT_ONCE):
        scores = product(part, keys)
        mixed.append(product(torch.softmax(scores, 1, out=scores), columns))
    return torch.cat(mixed)
