"""A pre-norm transformer decoder with cross-attention, run on a checkpoint's own modules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from asrdecode.core import states as trees
from asrdecode.core.heads import Encoded
from asrdecode.core.scores import NEG_INF
from asrdecode.models.layers.attention_times import align_by_attention, upper_heads
from asrdecode.models.layers.slot_cache import Audio, Remember, SlotDecoder, attention

Module = Callable[[Tensor], Tensor]


class Attention(NamedTuple):
    norm: Module
    query: Module
    key: Module
    value: Module
    out: Module


class Layer(NamedTuple):
    self_attention: Attention
    cross_attention: Attention
    feed_forward: Module  # with its norm


def layers_of(
    modules: Iterable[Any],
    self_attention: str,
    cross_attention: str,
    projections: str,
    feed_forward: str,
) -> list[Layer]:
    """Find the parts of a checkpoint's layers by the names of their attributes.

    `self_attention` and `cross_attention` each name a norm and an attention module, `projections`
    that module's query, key, value and output, and `feed_forward` the rest of the layer.
    """

    def parts(module: Any, names: str) -> tuple[Any, ...]:
        return attrgetter(*names.split())(module)

    def attention(layer: Any, names: str) -> Attention:
        norm, module = parts(layer, names)
        return Attention(norm, *parts(module, projections))

    return [
        Layer(
            attention(layer, self_attention),
            attention(layer, cross_attention),
            nn.Sequential(*parts(layer, feed_forward)),
        )
        for layer in modules
    ]


@dataclass(frozen=True)
class Transformer:
    """The parts of a checkpoint's decoder."""

    embed: Callable[[Tensor, Tensor], Tensor]  # of tokens and their positions
    layers: Sequence[Layer]
    logits: Module  # with the last norm
    heads: int
    positions: int
    eos: int
    masked: Sequence[int] = ()  # tokens that are never written
    masked_first: Sequence[int] = ()  # and those that are not written first
    alignment_heads: Sequence[tuple[int, int]] = ()  # (layer, head) pairs that follow the audio
    reads_padding: bool = False  # trained on a whole window, silence included

    def fit_context(self, tokens: list[int]) -> list[int]:
        """Keep the end of a context, so that about half the positions stay for the transcript."""
        return tokens[-(self.positions // 2 - 1) :]

    def split_heads(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(2, (self.heads, -1)).transpose(1, 2)


def read_audio(transformer: Transformer, encoded: Encoded) -> Audio:
    """Compute each layer's keys and values of the frames, once for the whole search."""
    frames, split = encoded.frames, transformer.split_heads
    memory = tuple(
        (split(cross.key(frames)).contiguous(), split(cross.value(frames)).contiguous())
        for _, cross, _ in transformer.layers
    )
    if transformer.reads_padding:
        return Audio(memory, None)
    visible = torch.arange(frames.shape[1], device=frames.device) < encoded.lengths[:, None]
    return Audio(memory, visible[:, None, None])


def forward(
    transformer: Transformer,
    audio: Audio,
    tokens: Tensor,
    positions: Tensor,
    visible: Tensor,
    remember: Remember | None = None,
    cross_queries: list[Tensor] | None = None,
) -> Tensor:
    """Give hidden states for `tokens`, `[batch, n]`, each of which sees the `visible` slots.

    Without `remember`, the tokens are the only slots.
    """
    split = transformer.split_heads

    def attend(
        part: Attention, query: Tensor, keys_and_values: Sequence[Tensor], mask: Tensor | None
    ) -> Tensor:
        mixed = attention(query, keys_and_values[0], keys_and_values[1], mask, audio.live_rows)
        return part.out(mixed.transpose(1, 2).flatten(2))

    hidden = transformer.embed(tokens, positions.clamp(0, transformer.positions - 1))
    for index, (causal, cross, feed_forward) in enumerate(transformer.layers):
        normed = causal.norm(hidden)
        keys_and_values: Sequence[Tensor] = split(causal.key(normed)), split(causal.value(normed))
        if remember:
            keys_and_values = remember(index, *keys_and_values)
        hidden = hidden + attend(
            causal, split(causal.query(normed)), keys_and_values, visible[:, None]
        )
        query = split(cross.query(cross.norm(hidden)))
        if cross_queries is not None:
            cross_queries.append(query)
        hidden = hidden + attend(cross, query, audio.memory[index], audio.visible)
        hidden = hidden + feed_forward(hidden)
    return hidden


class TransformerDecoder(SlotDecoder):
    def __init__(
        self, transformer: Transformer, audio: Audio, lengths: Tensor, prompts: Sequence[list[int]]
    ) -> None:
        limits = [transformer.positions - len(prompt) for prompt in prompts]
        super().__init__(audio, lengths, prompts, limits)
        self.transformer = transformer
        self.eos, self.max_steps = transformer.eos, transformer.positions
        self.masked = lengths.new_tensor(transformer.masked)
        self.masked_first = lengths.new_tensor(transformer.masked_first)

    def slots_like(self) -> list[Tensor]:
        return [keys for keys, _ in self.audio.memory]

    def prefill(self, tokens: Tensor, positions: Tensor, seen: Tensor, remember: Remember) -> None:
        forward(self.transformer, self.audio, tokens, positions, seen, remember)

    def logits(
        self, audio: Audio, tokens: Tensor, positions: Tensor, seen: Tensor, remember: Remember
    ) -> Tensor:
        hidden = forward(self.transformer, audio, tokens, positions, seen, remember)
        return self.transformer.logits(hidden).float()

    def mask(self, logits: Tensor, places: Tensor) -> Tensor:
        opening = logits.index_fill_(2, self.masked, NEG_INF).index_select(2, self.masked_first)
        opening.masked_fill_((places == 0)[:, :, None], NEG_INF)
        return logits.index_copy_(2, self.masked_first, opening)

    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        return self.align_after(self.prompts[utterance], utterance, tokens)

    def align_after(
        self, prompt: Sequence[int], utterance: int, tokens: Sequence[int]
    ) -> list[tuple[int, int]]:
        """Force `tokens` after `prompt`, and time them by the cross-attention that they get."""
        if not tokens:
            return []
        audio = trees.map_tensors(lambda tensor: tensor[utterance : utterance + 1], self.audio)
        forced = torch.tensor([[*prompt, *tokens]], device=self.device)
        positions = torch.arange(forced.shape[1], device=self.device)[None]
        queries: list[Tensor] = []
        causal = positions[:, :, None] >= positions
        forward(self.transformer, audio, forced, positions, causal, cross_queries=queries)

        # The position before a token looks at that token's audio, and the last at what follows.
        frames = int(self.lengths[utterance])
        scores = [
            queries[layer][0, head, -len(tokens) - 1 :] @ audio.memory[layer][0][0, head, :frames].T
            for layer, head in self.transformer.alignment_heads
            or upper_heads(len(queries), self.transformer.heads)
        ]
        weights = (torch.stack(scores).float() / queries[0].shape[3] ** 0.5).softmax(2)
        return align_by_attention(weights.cpu())
