"""A pre-norm transformer decoder over a static cache, run on a checkpoint's own modules.

All hypotheses of an utterance share one cache. Each step appends a slot for every beam, and a mask
says which slots are a hypothesis's own past. So reordering the beam moves masks, never keys or
values, and the prompt and the cross-attention are stored once an utterance. Nor does dropping an
utterance move them: attention then reads the runs of rows that are left.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from asrdecode.core import states as trees
from asrdecode.core.devices import skips_work
from asrdecode.core.heads import Decoder, Encoded
from asrdecode.models.alignment import align_by_attention
from asrdecode.search.pruning import NEG_INF

Module = Callable[[Tensor], Tensor]
KeysAndValues = tuple[tuple[Tensor, Tensor], ...]  # for each layer, [batch, heads, slots, size]


class Attention(NamedTuple):
    norm: Module
    query: Module
    key: Module
    value: Module
    out: Module


class Layer(NamedTuple):
    own: Attention
    cross: Attention
    feed_forward: Module  # with its norm


@dataclass(frozen=True)
class Transformer:
    """The parts of a checkpoint's decoder."""

    embed: Callable[[Tensor, Tensor], Tensor]  # of tokens and their positions
    layers: Sequence[Layer]
    logits: Module  # with the last norm
    heads: int
    positions: int
    eos: int
    barred: Tensor  # tokens that are never written
    barred_first: Tensor  # and those that are not written first
    alignment_heads: Sequence[tuple[int, int]]  # (layer, head) pairs that follow the audio
    reads_padding: bool  # trained on a whole window, silence included

    def fit_context(self, tokens: list[int]) -> list[int]:
        """The end of a prompt's text, so that about half the positions stay for the transcript."""
        return tokens[-(self.positions // 2 - 1) :]

    def split_heads(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(2, (self.heads, -1)).transpose(1, 2)


class Audio(NamedTuple):
    """Encoder frames as cross-attention reads them."""

    memory: KeysAndValues
    visible: Tensor | None  # [batch, 1, 1, frames]
    left: tuple[range, ...] = ()  # the batch's rows of all keys and values, once some are dropped


class Cache(NamedTuple):
    audio: Audio
    past: KeysAndValues
    visible: Tensor  # [batch, beam, slots]
    position: Tensor  # [batch, 1], of the next token
    filled: Tensor  # [batch], slots in use; the same for all


def read_audio(transformer: Transformer, encoded: Encoded) -> Audio:
    frames, split = encoded.frames, transformer.split_heads
    memory = tuple(
        (split(cross.key(frames)).contiguous(), split(cross.value(frames)).contiguous())
        for _, cross, _ in transformer.layers
    )
    if transformer.reads_padding:
        return Audio(memory, None)
    visible = torch.arange(frames.shape[1], device=frames.device) < encoded.lengths[:, None]
    return Audio(memory, visible[:, None, None])


def attention(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, left: Sequence[range]
) -> Tensor:
    if not left:
        return scaled_dot_product_attention(query, keys, values, mask)
    sizes = [len(run) for run in left]
    masks = [None] * len(left) if mask is None else mask.split(sizes)
    runs = zip(query.split(sizes), views(keys, left), views(values, left), masks, strict=True)
    return torch.cat([scaled_dot_product_attention(*run) for run in runs])


def consecutive(numbers: Sequence[int]) -> tuple[range, ...]:
    runs: list[range] = []
    for number in numbers:
        first = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(first, number + 1))
    return tuple(runs)


def views(stored: Tensor, runs: Sequence[range]) -> list[Tensor]:
    return [stored[run.start : run.stop] for run in runs]


def forward(
    transformer: Transformer,
    audio: Audio,
    tokens: Tensor,
    positions: Tensor,
    visible: Tensor,
    remember: Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]] | None = None,
    cross_queries: list[Tensor] | None = None,
) -> Tensor:
    """Hidden states for `tokens`, `[batch, n]`, each of which sees the `visible` slots.

    `remember` stores a layer's new keys and values and gives back all slots. Without it, the
    tokens are the only slots.
    """
    split = transformer.split_heads

    def attend(
        part: Attention, query: Tensor, pair: Sequence[Tensor], mask: Tensor | None
    ) -> Tensor:
        mixed = attention(query, pair[0], pair[1], mask, audio.left)
        return part.out(mixed.transpose(1, 2).flatten(2))

    hidden = transformer.embed(tokens, positions.clamp(0, transformer.positions - 1))
    for index, (own, cross, feed_forward) in enumerate(transformer.layers):
        normed = own.norm(hidden)
        pair = split(own.key(normed)), split(own.value(normed))
        if remember:
            pair = remember(index, *pair)
        hidden = hidden + attend(own, split(own.query(normed)), pair, visible[:, None])
        query = split(cross.query(cross.norm(hidden)))
        if cross_queries is not None:
            cross_queries.append(query)
        hidden = hidden + attend(cross, query, audio.memory[index], audio.visible)
        hidden = hidden + feed_forward(hidden)
    return hidden


class TransformerDecoder(Decoder):
    def __init__(
        self, transformer: Transformer, audio: Audio, lengths: Tensor, prompts: Sequence[list[int]]
    ) -> None:
        self.transformer, self.audio, self.lengths = transformer, audio, lengths
        self.prompts, self.device = prompts, lengths.device
        self.eos, self.max_steps = transformer.eos, transformer.positions
        limits = [transformer.positions - len(prompt) for prompt in prompts]
        self.token_limits = torch.tensor(limits, device=self.device)
        self.steps = max(limits) + 1  # beam search takes one more to close at the limit
        self.prefilled = max(map(len, prompts)) - 1

    def allocate(self, batch: int, slots: int) -> KeysAndValues:
        like = self.audio.memory[0][0]
        # A CPU never reads unused slots, and memory that is never touched costs nothing.
        new = like.new_empty if skips_work(self.device) else like.new_zeros
        shape = batch, like.shape[1], slots, like.shape[3]
        return tuple((new(shape), new(shape)) for _ in self.transformer.layers)

    def right_aligned(self, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens, their positions (negative in the padding), and which of them each one sees."""
        width = max(map(len, prompts))
        padded = [[self.eos] * (width - len(prompt)) + prompt for prompt in prompts]
        slots = torch.arange(width, device=self.device)
        positions = slots + torch.tensor([[len(x) - width] for x in prompts], device=self.device)
        earlier = (slots[:, None] > slots) & (positions >= 0)[:, None]
        causal = earlier | (slots[:, None] == slots)
        return torch.tensor(padded, device=self.device), positions, causal

    def start(self, beam: int) -> tuple[Cache, Tensor]:
        batch, width = len(self.prompts), self.prefilled
        tokens, positions, causal = self.right_aligned(self.prompts)
        positions, position = positions[:, :-1], positions[:, -1:]
        past = self.allocate(batch, width + self.steps * beam)

        def remember(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            past[layer][0].narrow(2, 0, width).copy_(keys)
            past[layer][1].narrow(2, 0, width).copy_(values)
            return keys, values

        if width:
            seen = causal[:, :-1, :-1]
            forward(self.transformer, self.audio, tokens[:, :-1], positions, seen, remember)
        unused = torch.zeros(batch, self.steps * beam, dtype=torch.bool, device=self.device)
        visible = torch.cat([positions >= 0, unused], 1)[:, None].repeat(1, beam, 1)
        filled = torch.full((batch,), width, device=self.device)
        return Cache(self.audio, past, visible, position, filled), tokens[:, -1:].repeat(1, beam)

    def step(self, cache: Cache, tokens: Tensor) -> tuple[Cache, Tensor]:
        batch, beam, capacity = cache.visible.shape
        # A GPU may take a few steps past the limit before it is asked whether all is done.
        first = cache.filled[0].clamp(max=capacity - beam)
        slots = first + torch.arange(beam, device=self.device)
        visible = cache.visible.scatter(2, slots[None, :, None].expand(batch, -1, -1), True)
        used = int(first) + beam if skips_work(self.device) else capacity

        def store(stored: Tensor, new: Tensor) -> Tensor:
            if left := cache.audio.left:
                for view, own in zip(
                    views(stored, left), new.split([*map(len, left)]), strict=True
                ):
                    view.index_copy_(2, slots, own)
            else:
                stored.index_copy_(2, slots, new)
            return stored[:, :, :used]

        def remember(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            return store(cache.past[layer][0], keys), store(cache.past[layer][1], values)

        transformer = self.transformer
        hidden = forward(
            transformer, cache.audio, tokens, cache.position, visible[:, :, :used], remember
        )
        logits = transformer.logits(hidden).float().index_fill_(2, transformer.barred, NEG_INF)
        opening = logits.index_select(2, transformer.barred_first)
        opening = opening.masked_fill(first == self.prefilled, NEG_INF)
        logits.index_copy_(2, transformer.barred_first, opening)
        cache = Cache(cache.audio, cache.past, visible, cache.position + 1, cache.filled + beam)
        return cache, logits.log_softmax(2)

    def reorder(self, cache: Cache, parents: Tensor) -> Cache:
        return cache._replace(visible=trees.take(cache.visible, parents))

    def keep(self, cache: Cache, utterances: Tensor) -> Cache:
        memory, visible, left = cache.audio
        places = [row for run in left or [range(len(cache.filled))] for row in run]
        left = consecutive([places[at] for at in utterances.tolist()])
        audio = Audio(memory, trees.select(visible, utterances), left)
        return Cache(audio, cache.past, *trees.select(cache[2:], utterances))

    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        return self.align_after(self.prompts[utterance], utterance, tokens)

    def align_after(
        self, prompt: Sequence[int], utterance: int, tokens: Sequence[int]
    ) -> list[tuple[int, int]]:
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
        ]
        weights = (torch.stack(scores).float() / queries[0].shape[3] ** 0.5).softmax(2)
        return align_by_attention(weights.cpu())
