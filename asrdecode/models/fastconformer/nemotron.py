"""Nemotron streaming: an RNN-T on a FastConformer that sees a chunk and the frames before it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoProcessor, NemotronAsrStreamingForRNNT

from asrdecode.core.devices import tf32_only_if_asked
from asrdecode.core.heads import Encoded
from asrdecode.models.base import CachedEncoder
from asrdecode.models.fastconformer.parakeet import ParakeetTransducer
from asrdecode.models.pretrained import Checkpoint, choose_lookaheads


class Nemotron(ParakeetTransducer):
    """The adapter. `lookahead` is the frames after the first that a chunk holds."""

    network_classes = {"nemotron_asr_streaming": NemotronAsrStreamingForRNNT}

    def __init__(self, checkpoint: Checkpoint, lookahead: int | None = None) -> None:
        processor = checkpoint.read(AutoProcessor)
        trained = processor.default_num_lookahead_tokens, *processor.supported_num_lookahead_tokens
        lookaheads = choose_lookaheads(lookahead, list(dict.fromkeys(trained)))
        super().__init__(checkpoint)
        self.max_seconds -= 2 * self.frame_seconds  # which its causal padding may add
        self.encoder_options = {"num_lookahead_tokens": lookaheads[0], "use_cache": False}
        self.cached_encoder = _Chunks(self, lookaheads)


class _Cache(NamedTuple):
    """The past of each stream. In transformers' caches, streams could not join or leave."""

    filled: Tensor  # [streams], of the frames below, counted from the right
    layers: tuple[tuple[Tensor, Tensor, Tensor], ...]  # keys, values, the convolution's input


class _Past:
    """Stands in for transformers' cache in one call of a layer.

    It puts the past before what is new, and keeps the end of both. Time is dimension 2.
    """

    def __init__(self, *tensors: Tensor) -> None:
        self.tensors = tensors

    def update(self, *arguments: Any, **_: Any) -> Any:
        joined = [torch.cat(pair, 2) for pair in zip(self.tensors, arguments, strict=False)]
        kept = zip(joined, arguments, strict=False)
        self.tensors = tuple(both[:, :, new.shape[2] :] for both, new in kept)
        return joined if len(joined) > 1 else joined[0]


class _Chunks(CachedEncoder):
    def __init__(self, model: Nemotron, lookaheads: Sequence[int]) -> None:
        self.model, self.encoder, self.lookaheads = model, model.encoder, lookaheads
        self.margin = model.features.n_fft // 2

    @tf32_only_if_asked()
    def embed(self, waves: Sequence[Tensor]) -> Encoded:
        features, is_audio = self.model.mel_features(waves)
        embedded = self.encoder.subsampling(features, is_audio) * self.encoder.input_scale
        return Encoded(embedded, self.encoder._get_subsampling_output_length(is_audio.sum(1)))

    def empty_cache(self, lookahead: int) -> _Cache:
        config, chunk = self.encoder.config, lookahead + 1
        heads, size = config.num_attention_heads, config.hidden_size
        left = (config.sliding_window - 1) // chunk * chunk
        keys = self.model.place(torch.zeros(1, heads, left, size // heads))
        inputs = keys.new_zeros(1, size, config.conv_kernel_size - 1)
        filled = torch.zeros(1, dtype=torch.long, device=keys.device)
        return _Cache(filled, ((keys, keys, inputs),) * config.num_hidden_layers)

    @tf32_only_if_asked()
    def step(self, embedded: Encoded, cache: _Cache, lookahead: int) -> tuple[Tensor, _Cache]:
        hidden, lengths = embedded
        left, chunk = cache.layers[0][0].shape[2], lookahead + 1
        places = torch.arange(-left, hidden.shape[1], device=hidden.device)
        chunks_back = (places[left:, None] // chunk - places // chunk) * chunk
        is_audio = (places >= -cache.filled[:, None]) & (places < lengths[:, None])
        visible = (chunks_back >= 0) & (chunks_back <= left) & is_audio[:, None, None]
        visible |= places[left:, None] == places  # or padding would see nothing, and give NaN
        positions = self.encoder.encode_positions(hidden, cached_frames=left)
        layers = []
        for layer, (keys, values, inputs) in zip(self.encoder.layers, cache.layers, strict=True):
            attention, convolution = _Past(keys, values), _Past(inputs)
            hidden = layer(
                hidden,
                attention_mask=visible,
                position_embeddings=positions,
                cache=attention,
                padding_cache=convolution,
            )
            layers.append((*attention.tensors, *convolution.tensors))
        filled = (cache.filled + lengths).clamp(max=left)
        return self.model.project(hidden), _Cache(filled, tuple(layers))  # type: ignore[arg-type]
