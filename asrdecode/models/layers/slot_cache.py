"""A decoder over a cache of keys and values that grows by doubling, whatever its network.

All hypotheses of an utterance share one cache. Each step appends a slot for every beam, and a mask
says which slots are a hypothesis's own past. So reordering the beam moves masks, never keys or
values, and the prompt and the cross-attention are stored once an utterance. Nor does dropping an
utterance move them: attention then reads the runs of rows that are left.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from asrdecode.core import states as trees
from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.heads import Decoder

KeysAndValues = tuple[tuple[Tensor, Tensor], ...]  # for each layer, [batch, heads, slots, size]
# Stores a layer's new keys and values, and gives back all slots.
Remember = Callable[[int, Tensor, Tensor], Sequence[Tensor]]
_FIRST_STEPS = 64  # that a cache has room for


class _Count:
    """A bound on the tokens that were fed, which the host knows without asking the device."""

    fed = 0


class Audio(NamedTuple):
    """Encoder frames as cross-attention reads them, if there is any."""

    memory: KeysAndValues
    visible: Tensor | None  # [batch, 1, 1, frames], a mask, or what is added to attention's scores
    live_rows: tuple[range, ...] = ()  # of all keys and values, once some utterances are dropped


class Cache(NamedTuple):
    audio: Audio
    past: KeysAndValues
    visible: Tensor  # [batch, beam, slots]
    history: Tensor  # [batch, beam, steps], the tokens that were fed
    row: Tensor  # [batch, 1], of `past`
    position: Tensor  # [batch, 1], of the first token that was fed
    fed: Tensor  # [batch, 1]
    cleared: bool  # whether the slots that were never written hold zeros
    count: _Count  # type: ignore[assignment]


def attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    live_rows: Sequence[range],
    scale: float | None = None,
) -> Tensor:
    """Attend to the `live_rows` of the keys and values without copying them, or else to all."""
    if not live_rows:
        return scaled_dot_product_attention(query, keys, values, mask, scale=scale)
    sizes = [len(run) for run in live_rows]
    masks = [None] * len(sizes) if mask is None else mask.split(sizes)
    stored = ([tensor[run.start : run.stop] for run in live_rows] for tensor in (keys, values))
    runs = zip(query.split(sizes), *stored, masks, strict=True)
    return torch.cat([scaled_dot_product_attention(q, k, v, m, scale=scale) for q, k, v, m in runs])


def _consecutive_runs(numbers: Sequence[int]) -> tuple[range, ...]:
    runs: list[range] = []
    for number in numbers:
        first = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(first, number + 1))
    return tuple(runs)


class SlotDecoder(Decoder):
    """A decoder that keeps the cache, while a subclass runs the network.

    In the subclass's calls, `tokens` and their `positions` are `[batch, n]`, and `seen`, `[batch,
    n, slots]`, says which slots each token attends to.
    """

    def __init__(
        self, audio: Audio, lengths: Tensor, prompts: Sequence[list[int]], limits: Sequence[int]
    ) -> None:
        self.audio, self.lengths, self.prompts = audio, lengths, prompts
        self.device = lengths.device
        self.token_limits = torch.tensor(limits, device=self.device)
        self.steps = max(limits) + 1  # beam search takes one more to close at the limit
        self.prefilled = max(map(len, prompts)) - 1

    @abstractmethod
    def slots_like(self) -> list[Tensor]:
        """Give for each layer a tensor with the type, the heads and the size of its keys."""

    @abstractmethod
    def prefill(self, tokens: Tensor, positions: Tensor, seen: Tensor, remember: Remember) -> None:
        """Read the prompts."""

    @abstractmethod
    def logits(
        self, audio: Audio, tokens: Tensor, positions: Tensor, seen: Tensor, remember: Remember
    ) -> Tensor:
        """Run the network, and give float32 logits, `[batch, n, vocab]`."""

    def mask(self, logits: Tensor, places: Tensor) -> Tensor:
        """Rule out the tokens that may not follow those at these `places`, `[batch, n]`."""
        return logits

    def allocate(self, batch: int, slots: int) -> KeysAndValues:
        def new(like: Tensor) -> Tensor:
            # A CPU never reads unused slots, and memory that is never touched costs nothing.
            make = like.new_empty if can_sync_with_host(self.device) else like.new_zeros
            return make(batch, like.shape[1], slots, like.shape[3])

        return tuple((new(like), new(like)) for like in self.slots_like())

    def right_aligned(
        self, prompts: Sequence[list[int]], width: int = 0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Pad prompts on the left: give tokens, positions (negative in padding) and a mask."""
        width = width or max(map(len, prompts))
        padding = [width - len(prompt) for prompt in prompts]
        padded = [[self.eos] * (width - len(prompt)) + prompt for prompt in prompts]
        slots = torch.arange(width, device=self.device)
        positions = slots - torch.tensor(padding, device=self.device)[:, None]
        earlier = (slots[:, None] > slots) & (positions >= 0)[:, None]
        causal = earlier | (slots[:, None] == slots)
        return torch.tensor(padded, device=self.device), positions, causal

    def start(self, beam: int) -> tuple[Cache, Tensor]:
        batch, width = len(self.prompts), self.prefilled
        tokens, positions, causal = self.right_aligned(self.prompts, width + 1)
        positions, position = positions[:, :-1], positions[:, -1:]
        room = min(self.steps, _FIRST_STEPS) * beam
        past = self.allocate(batch, width + room)

        def remember(layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            past[layer][0].narrow(2, 0, width).copy_(keys)
            past[layer][1].narrow(2, 0, width).copy_(values)
            return keys, values

        if width:
            self.prefill(tokens[:, :-1], positions, causal[:, :-1, :-1], remember)
        unused = torch.zeros(batch, room, dtype=torch.bool, device=self.device)
        visible = torch.cat([positions >= 0, unused], 1)[:, None].repeat(1, beam, 1)
        history = tokens.new_zeros(batch, beam, self.steps)
        row = torch.arange(batch, device=self.device)[:, None]
        fed, cleared = torch.zeros_like(row), not can_sync_with_host(self.device)
        cache = Cache(self.audio, past, visible, history, row, position, fed, cleared, _Count())
        return cache, tokens[:, -1:].repeat(1, beam)

    def reserve(self, cache: Cache, tokens: int) -> Cache:
        _, beam, size = cache.visible.shape
        if self.prefilled + min(tokens, self.steps) * beam <= size:
            return cache
        more = self.prefilled + min(1 << (tokens - 1).bit_length(), self.steps) * beam - size
        past = trees.map_tensors(lambda stored: pad(stored, (0, 0, 0, more)), cache.past)
        return cache._replace(past=past, visible=pad(cache.visible, (0, more)))

    def places(self, cache: Cache, tokens: Tensor) -> Tensor:
        """Give the index of each of `tokens` among all that its hypothesis is fed.

        It is clamped, since a GPU may take a few steps past the limit before it is asked whether
        all is done.
        """
        ahead = cache.fed + torch.arange(tokens.shape[2], device=self.device)
        return ahead.clamp(max=self.steps - 1)[:, None].expand_as(tokens)

    def step(self, cache: Cache, tokens: Tensor) -> tuple[Cache, Tensor]:
        (_, beam, count), places = tokens.shape, self.places(cache, tokens)
        cache.count.fed += count
        cache = self.reserve(cache, cache.count.fed)
        first = torch.arange(self.prefilled, self.prefilled + beam, device=self.device)
        slots = torch.add(first[:, None], places, alpha=beam)
        visible = cache.visible.scatter(2, slots, True)
        used = int(slots.max()) + 1 if can_sync_with_host(self.device) else visible.shape[2]
        seen = visible[:, :, :used]
        if count > 1:  # a hypothesis's later tokens have later slots
            causal = torch.arange(used, device=self.device) <= slots[..., None]
            seen = (seen[:, :, None] & causal).flatten(1, 2)

        def remember(layer: int, *new: Tensor) -> Sequence[Tensor]:
            for stored, added in zip(cache.past[layer], new, strict=True):
                stored[cache.row, :, slots.flatten(1)] = added.transpose(1, 2)
            return [stored[:, :, :used] for stored in cache.past[layer]]

        positions = cache.position + places.flatten(1)
        logits = self.logits(cache.audio, tokens.flatten(1), positions, seen, remember)
        log_probs = self.mask(logits, places.flatten(1)).log_softmax(2)
        history = cache.history.scatter(2, places, tokens)
        cache = cache._replace(visible=visible, history=history, fed=cache.fed + count)
        return cache, log_probs.unflatten(1, (beam, count))

    def reorder(self, cache: Cache, parents: Tensor) -> Cache:
        visible, history = trees.take(cache.visible, parents), trees.take(cache.history, parents)
        return cache._replace(visible=visible, history=history)

    def select(self, cache: Cache, utterances: Tensor) -> Cache:
        rest = Cache(cache.audio, cache.past, *trees.select(cache[2:], utterances))
        visible = trees.select(cache.audio.visible, utterances)
        live_rows = _consecutive_runs(rest.row[:, 0].tolist())
        return rest._replace(audio=Audio(cache.audio.memory, visible, live_rows))

    def rewind(self, cache: Cache, counts: Tensor) -> Cache:
        (_, beam, capacity), fed = cache.visible.shape, (cache.fed - counts[:, None]).clamp(min=0)
        if not cache.cleared:  # an utterance that lags behind reads slots that it never wrote
            for stored in trees.tensors(cache.past):
                stored[:, :, self.prefilled + int(cache.fed.max()) * beam :] = 0
        kept = torch.arange(capacity, device=self.device) < self.prefilled + fed * beam
        return cache._replace(visible=cache.visible & kept[:, None], fed=fed, cleared=True)
