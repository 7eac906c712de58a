"""Any number of scorers, weighted and summed, as the searches use them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Scorer
from asrdecode.search.pruning import NEVER, Diversity, bar_undefined, mix, top_columns
from asrdecode.search.rows import flat_rows, repeat, select, where_rows

States = tuple[Any, ...]  # one for each scorer
Ahead = tuple[Any, ...]  # one for each scorer that has keys, with a row for each candidate


class Options(NamedTuple):
    """The tokens that each row may take next. Column 0 is blank, or the end of text."""

    token: Tensor  # [rows, options]
    log_prob: Tensor  # [rows, options], acoustic
    gains: Tensor  # [rows, options, scorers], weighted


class Fusion:
    def __init__(self, scorers: Mapping[str, Scorer[Any]], batch: Batch) -> None:
        self.batch = batch
        self.names = [name for name, scorer in scorers.items() if scorer.weight != 0]
        self.scorers = [scorers[name] for name in self.names]
        self.initial = tuple(scorer.start(batch) for scorer in self.scorers)
        self.keyed = [
            index
            for index, scorer in enumerate(self.scorers)
            if scorer.key(self.initial[index]) is not None
        ]

    def start(self, beam: int) -> States:
        return repeat(self.initial, beam)

    def zeros(self, *shape: int) -> Tensor:
        """No gain from any scorer, `[*shape, scorers]`."""
        return torch.zeros(*shape, len(self.scorers), device=self.batch.device)

    def fuse(self, states: States, log_probs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A new tensor of `log_probs` plus all gains, and each scorer's own unweighted gains."""
        gains = [
            scorer.gains(state, log_probs).expand_as(log_probs)
            for scorer, state in zip(self.scorers, states, strict=True)
        ]
        if not gains:
            return log_probs.clone(), gains
        fused = log_probs
        for scorer, gain in zip(self.scorers, gains, strict=True):
            fused = fused.add(gain, alpha=scorer.weight)
        return bar_undefined(fused), gains

    def gather(self, gains: list[Tensor], rows: Tensor, tokens: Tensor) -> Tensor:
        """The weighted gains at `rows` and `tokens`, which broadcast, as `[..., scorers]`."""
        if not gains:
            return self.zeros(*tokens.shape)
        paired = zip(self.scorers, gains, strict=True)
        weighted = [scorer.weight * gain[rows, tokens].float() for scorer, gain in paired]
        return bar_undefined(torch.stack(weighted, -1))

    def options(self, states: States, log_probs: Tensor, special: int, count: int) -> Options:
        """The `special` token without any gain, then each row's `count` best others."""
        fused, gains = self.fuse(states, log_probs)
        fused[:, special] = NEVER
        best, tokens = top_columns(fused, min(count, fused.shape[1] - 1))
        if self.keyed and count > 1:
            # Keep the plain reading on offer, however many tokens the scorers lift above it.
            plain = log_probs.argmax(1, keepdim=True)
            on_offer = (tokens == plain).any(1, keepdim=True)
            best = torch.cat([best, fused.gather(1, plain).masked_fill(on_offer, NEVER)], 1)
            tokens = torch.cat([tokens, plain], 1)
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        log_prob = log_probs.gather(1, tokens).masked_fill(best == NEVER, NEVER)
        return Options(
            torch.cat([torch.full_like(rows, special), tokens], 1),
            torch.cat([log_probs[:, special, None], log_prob], 1),
            torch.cat([self.zeros(len(rows), 1), self.gather(gains, rows, tokens)], 1),
        )

    def advance(
        self, states: States, tokens: Tensor, log_probs: Tensor, emitted: Tensor, ahead: Ahead = ()
    ) -> States:
        """Advance the rows that emitted. The tensors have one element per row, in any shape.

        `ahead` is `look_ahead` for the same rows, whose work is not done again.
        """
        known = dict(zip(self.keyed, ahead, strict=False))
        return tuple(
            known[index] if index in known else _advance(scorer, state, tokens, log_probs, emitted)
            for index, (scorer, state) in enumerate(zip(self.scorers, states, strict=True))
        )

    def close(self, states: States, batch: int, beam: int) -> Tensor:
        """The weighted closing gains, `[batch, beam, scorers]`."""
        closing = self.zeros(batch * beam)
        for index, (scorer, state) in enumerate(zip(self.scorers, states, strict=True)):
            gain = scorer.close(state)
            if gain is not None:
                closing[:, index] = scorer.weight * gain
        return bar_undefined(closing).unflatten(0, (batch, beam))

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
        rows = flat_rows(parents, beam)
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
        return Diversity(keys, gained, bar_undefined(closing))


def _advance(
    scorer: Scorer[Any], state: Any, tokens: Tensor, log_probs: Tensor, emitted: Tensor
) -> Any:
    arguments = (state, tokens.flatten(), log_probs.flatten())
    return where_rows(emitted.flatten(), scorer.advance, arguments, state)
