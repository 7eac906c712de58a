"""Any number of scorers, weighted and summed, and a guard, as the searches use them."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from asrdecode.core.errors import InputError
from asrdecode.core.states import flat_rows, repeat, select, where_rows
from asrdecode.guards.base import Guard
from asrdecode.scorers.base import Batch, Scorer
from asrdecode.search.pruning import NEG_INF, Diversity, mask_undefined, mix, top_columns

States = tuple[Any, ...]  # one for each scorer, then the guard's
Ahead = tuple[Any, ...]  # one for each scorer that has keys, with a row for each candidate


class Options(NamedTuple):
    """The tokens that each row may take next. Column 0 is blank, or the end of text."""

    token: Tensor  # [rows, options]
    log_prob: Tensor  # [rows, options], acoustic
    gains: Tensor  # [rows, options, scorers], weighted


class ScorerSet:
    """A guard that has gains is the last part of a score. Tokens from `first_timestamp` on are
    not text, so they gain nothing and advance no state."""

    def __init__(
        self,
        scorers: Mapping[str, Scorer[Any]],
        batch: Batch,
        guard: Guard[Any] | None = None,
        frame_seconds: float = 0.0,
        first_timestamp: int | None = None,
    ) -> None:
        self.batch, self.guard = batch, guard
        self.frame_seconds, self.first_timestamp = frame_seconds, first_timestamp
        self.names = [name for name, scorer in scorers.items() if scorer.weight != 0]
        self.scorers = [scorers[name] for name in self.names]
        self.initial = tuple(
            each.start(batch) for each in (*self.scorers, guard) if each is not None
        )
        self.keyed = [
            index
            for index, scorer in enumerate(self.scorers)
            if scorer.key(self.initial[index]) is not None
        ]
        self.parts = [(scorer.gains, scorer.weight) for scorer in self.scorers]
        if guard is not None and type(guard).gains is not Guard.gains:
            self.parts.append((guard.gains, 1.0))

    def start(self, beam: int) -> States:
        return repeat(self.initial, beam)

    def zeros(self, *shape: int) -> Tensor:
        """No gain from any scorer, `[*shape, scorers]`."""
        return torch.zeros(*shape, len(self.parts), device=self.batch.device)

    def fuse(self, states: States, log_probs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A new tensor of `log_probs` plus all gains, and each scorer's own unweighted gains."""
        if not self.parts:
            return log_probs.clone(), []
        fused, gains = log_probs, []
        for (gains_of, weight), state in zip(self.parts, states, strict=False):
            gains.append(_shaped(gains_of(state, log_probs), log_probs, gains_of))
            fused = fused.add(gains[-1], alpha=weight)
        if self.first_timestamp is not None:
            fused[:, self.first_timestamp :] = log_probs[:, self.first_timestamp :]
        return mask_undefined(fused), gains

    def gather(self, gains: list[Tensor], tokens: Tensor, slots: Tensor | None = None) -> Tensor:
        """The weighted gains of `tokens`, `[rows, n]`, as `[rows, n, scorers]`.

        With `slots`, both are `[batch, n]`, and each token follows that slot of its beam.
        """
        if not gains:
            return self.zeros(*tokens.shape)
        places = tokens if slots is None else torch.add(tokens, slots, alpha=gains[0].shape[1])
        picked = [each.reshape(len(tokens), -1).gather(1, places).float() for each in gains]
        paired = zip(self.parts, picked, strict=True)
        found = torch.stack([weight * each for (_, weight), each in paired], -1)
        if self.first_timestamp is not None:
            found = found.masked_fill((tokens >= self.first_timestamp)[..., None], 0)
        return mask_undefined(found)

    def guarded(self, states: States, log_probs: Tensor, special: int) -> Tensor:
        """`log_probs` with the guard's gains alone, and none for the `special` token."""
        if self.guard is None or len(self.parts) == len(self.scorers):
            return log_probs
        guarded = mask_undefined(log_probs + self.guard.gains(states[-1], log_probs))
        guarded[:, special] = log_probs[:, special]
        return guarded

    def stopped(self, states: States, like: Tensor) -> Tensor | None:
        """The rows that the guard stops, in the shape of `like`."""
        stops = None if self.guard is None else self.guard.stops(states[-1])
        return None if stops is None else stops.view_as(like)

    def options(self, states: States, log_probs: Tensor, special: int, count: int) -> Options:
        """The `special` token without any gain, then each row's `count` best others."""
        fused, gains = self.fuse(states, log_probs)
        fused[:, special] = NEG_INF
        best, tokens = top_columns(fused, min(count, fused.shape[1] - 1))
        if self.keyed and count > 1:
            # Keep the plain reading on offer, however many tokens the scorers lift above it.
            _, plain = top_columns(log_probs, 1)
            on_offer = (tokens == plain).any(1, keepdim=True)
            best = torch.cat([best, fused.gather(1, plain).masked_fill(on_offer, NEG_INF)], 1)
            tokens = torch.cat([tokens, plain], 1)
        log_prob = log_probs.gather(1, tokens).masked_fill(best == NEG_INF, NEG_INF)
        return Options(
            pad(tokens, (1, 0), value=special),
            torch.cat([log_probs[:, special, None], log_prob], 1),
            torch.cat([self.zeros(len(tokens), 1), self.gather(gains, tokens)], 1),
        )

    def advance(
        self,
        states: States,
        tokens: Tensor,
        log_probs: Tensor,
        emitted: Tensor,
        ahead: Ahead = (),
        frames: Tensor | None = None,
    ) -> States:
        """Advance the rows that emitted. The tensors have one element per row, in any shape.

        `ahead` is `look_ahead` for the same rows, whose work is not done again. `frames` are
        where a transducer wrote the tokens.
        """
        known, emitted = dict(zip(self.keyed, ahead, strict=False)), self._text(tokens, emitted)
        advanced = tuple(
            known[index] if index in known else _advance(scorer, state, tokens, log_probs, emitted)
            for index, (scorer, state) in enumerate(zip(self.scorers, states, strict=False))
        )
        if self.guard is None:
            return advanced
        seconds = torch.zeros_like(log_probs) if frames is None else frames * self.frame_seconds
        return *advanced, _advance(self.guard, states[-1], tokens, seconds, emitted)

    def _text(self, tokens: Tensor, emitted: Tensor) -> Tensor:
        if self.first_timestamp is None:
            return emitted
        return emitted & (tokens < self.first_timestamp)

    def close(self, states: States, batch: int, beam: int) -> Tensor:
        """The weighted closing gains, `[batch, beam, scorers]`."""
        closing = self.zeros(batch * beam)
        for index, (scorer, state) in enumerate(zip(self.scorers, states, strict=False)):
            gain = scorer.close(state)
            if gain is not None:
                closing[:, index] = scorer.weight * gain
        return mask_undefined(closing).unflatten(0, (batch, beam))

    def look_ahead(
        self,
        states: States,
        beam: int,
        parents: Tensor,
        tokens: Tensor,
        log_probs: Tensor,
        emitted: Tensor,
    ) -> Ahead:
        """Advance the scorers that have keys by every candidate, `[batch, candidates]`."""
        if not self.keyed or beam == 1:
            return ()
        rows, emitted = flat_rows(parents, beam), self._text(tokens, emitted)
        return tuple(
            _advance(self.scorers[index], select(states[index], rows), tokens, log_probs, emitted)
            for index in self.keyed
        )

    def keep(self, ahead: Ahead, kept: Tensor, candidates: int) -> Ahead:
        """`ahead` for the candidates that pruning kept, `[batch, beam]`."""
        return select(ahead, flat_rows(kept, candidates)) if ahead else ahead

    def diversity(self, ahead: Ahead, parts: Tensor) -> Diversity | None:
        """What pruning needs to know of candidates whose gains so far are `parts`."""
        if not ahead:
            return None
        gained = closing = torch.zeros_like(parts[:, :, 0])
        keys = gained.long()
        for index, state in zip(self.keyed, ahead, strict=True):
            scorer = self.scorers[index]
            key, gain = scorer.key(state), scorer.close(state)
            assert key is not None
            keys, gained = mix(keys, key.view_as(keys)), gained + parts[:, :, index]
            if gain is not None:
                closing = closing.flatten().add(gain, alpha=scorer.weight).view_as(keys)
        return Diversity(keys, gained, mask_undefined(closing))


def _shaped(gains: Any, log_probs: Tensor, method: Any) -> Tensor:
    try:
        return gains.expand_as(log_probs)
    except (AttributeError, RuntimeError):
        found = list(gains.shape) if isinstance(gains, Tensor) else type(gains).__name__
        raise InputError(
            f"{type(method.__self__).__name__}.gains gave {found}; it must give a tensor that "
            f"broadcasts to [rows, vocab], here {list(log_probs.shape)}"
        ) from None


def _advance(
    owner: Scorer[Any] | Guard[Any], state: Any, tokens: Tensor, told: Tensor, emitted: Tensor
) -> Any:
    def advance(*arguments: Any) -> Any:
        if (advanced := owner.advance(*arguments)) is None and state is not None:
            raise InputError(f"{type(owner).__name__}.advance must return the new state")
        return advanced

    arguments = (state, tokens.flatten(), told.flatten())
    keys = partial(owner._advance_key, *arguments[:2]) if isinstance(owner, Scorer) else None
    return where_rows(emitted.flatten(), advance, arguments, state, keys)
