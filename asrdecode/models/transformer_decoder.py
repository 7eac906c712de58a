"""A pre-norm transformer decoder over a static cache, run on a checkpoint's own modules.

All hypotheses of an utterance share one cache. Each step appends a slot for every beam, and a mask
says which slots are a hypothesis's own past. So reordering the beam moves masks, never keys or
values, and the prompt and the cross-attention are stored once an utterance. Nor does dropping an
utterance move them: attention then reads the runs of rows that are left.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from asrdecode.core import states as trees
from asrdecode.core.devices import skips_work
from asrdecode.core.heads import Decoder, Encoded
from asrdecode.core.scores import NEG_INF
from asrdecode.models.alignment import align_by_attention, upper_heads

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


def layers_of(
    modules: Iterable[Any], own: str, cross: str, projections: str, feed_forward: str
) -> list[Layer]:
    """Each text has names of attributes. `own` and `cross` name a layer's norm and its attention,
    `projections` that one's query, key, value and output, and `feed_forward` the layer's rest."""

    def attention(layer: Any, names: str) -> Attention:
        norm, module = attrgetter(*names.split())(layer)
        return Attention(norm, *attrgetter(*projections.split())(module))

    rest = attrgetter(*feed_forward.split())
    return [Layer(attention(x, own), attention(x, cross), nn.Sequential(*rest(x))) for x in modules]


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
    history: Tensor  # [batch, beam, steps], the tokens that were fed
    row: Tensor  # [batch, 1], of `past`
    position: Tensor  # [batch, 1], of the first token that was fed
    fed: Tensor  # [batch, 1]
    cleared: bool  # whether the slots that were never written hold zeros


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
    stored = ([each[run.start : run.stop] for run in left] for each in (keys, values))
    runs = zip(query.split(sizes), *stored, masks, strict=True)
    return torch.cat([scaled_dot_product_attention(*run) for run in runs])


def consecutive(numbers: Sequence[int]) -> tuple[range, ...]:
    runs: list[range] = []
    for number in numbers:
        first = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(first, number + 1))
    return tuple(runs)


def forward(
    transformer: Transformer,
    audio: Audio,
    tokens: Tensor,
    positions: Tensor,
    visible: Tensor,
    remember: Callable[[int, Tensor, Tensor], Sequence[Tensor]] | None = None,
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
        pair: Sequence[Tensor] = split(own.key(normed)), split(own.value(normed))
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
        self.masked, self.masked_first = map(
            lengths.new_tensor, (transformer.masked, transformer.masked_first)
        )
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
        history = tokens.new_zeros(batch, beam, self.steps)
        row, cleared = torch.arange(batch, device=self.device)[:, None], not skips_work(self.device)
        cache = Cache(self.audio, past, visible, history, row, position, row * 0, cleared)
        return cache, tokens[:, -1:].repeat(1, beam)

    def places(self, cache: Cache, tokens: Tensor) -> Tensor:
        """Which of all that are fed each of `tokens` is. A GPU may take a few steps past the limit
        before it is asked whether all is done."""
        ahead = cache.fed + torch.arange(tokens.shape[2], device=self.device)
        return ahead.clamp(max=self.steps - 1)[:, None].expand_as(tokens)

    def step(self, cache: Cache, tokens: Tensor) -> tuple[Cache, Tensor]:
        (_, beam, count), places = tokens.shape, self.places(cache, tokens)
        first = torch.arange(self.prefilled, self.prefilled + beam, device=self.device)
        slots = torch.add(first[:, None], places, alpha=beam)
        visible = cache.visible.scatter(2, slots, True)
        used = int(slots.max()) + 1 if skips_work(self.device) else visible.shape[2]
        seen = visible[:, :, :used]
        if count > 1:  # a hypothesis's later tokens have later slots
            causal = torch.arange(used, device=self.device) <= slots[..., None]
            seen = (seen[:, :, None] & causal).flatten(1, 2)

        def remember(layer: int, *new: Tensor) -> Sequence[Tensor]:
            for stored, own in zip(cache.past[layer], new, strict=True):
                stored[cache.row, :, slots.flatten(1)] = own.transpose(1, 2)
            return [stored[:, :, :used] for stored in cache.past[layer]]

        network, positions = self.transformer, cache.position + places.flatten(1)
        hidden = forward(network, cache.audio, tokens.flatten(1), positions, seen, remember)
        logits = network.logits(hidden).float().index_fill_(2, self.masked, NEG_INF)
        opening = logits.index_select(2, self.masked_first)
        opening.masked_fill_((places == 0).flatten(1)[:, :, None], NEG_INF)
        log_probs = logits.index_copy_(2, self.masked_first, opening).log_softmax(2)
        history = cache.history.scatter(2, places, tokens)
        cache = cache._replace(visible=visible, history=history, fed=cache.fed + count)
        return cache, log_probs.unflatten(1, (beam, count))

    def reorder(self, cache: Cache, parents: Tensor) -> Cache:
        visible, history = (trees.take(x, parents) for x in (cache.visible, cache.history))
        return cache._replace(visible=visible, history=history)

    def select(self, cache: Cache, utterances: Tensor) -> Cache:
        rest = Cache(cache.audio, cache.past, *trees.select(cache[2:], utterances))
        visible, left = trees.select(cache.audio.visible, utterances), rest.row[:, 0].tolist()
        return rest._replace(audio=Audio(cache.audio.memory, visible, consecutive(left)))

    def rewind(self, cache: Cache, counts: Tensor) -> Cache:
        (_, beam, capacity), fed = cache.visible.shape, (cache.fed - counts[:, None]).clamp(min=0)
        if not cache.cleared:  # an utterance that lags behind reads slots that it never wrote
            for stored in trees.tensors(cache.past):
                stored[:, :, self.prefilled + int(cache.fed.max()) * beam :] = 0
        kept = torch.arange(capacity, device=self.device) < self.prefilled + fed * beam
        return cache._replace(visible=cache.visible & kept[:, None], fed=fed, cleared=True)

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
            or upper_heads(len(queries), self.transformer.heads)
        ]
        weights = (torch.stack(scores).float() / queries[0].shape[3] ** 0.5).softmax(2)
        return align_by_attention(weights.cpu())
