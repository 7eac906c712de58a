"""The back-pointers that a search leaves, and how they unroll into paths."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.search.pruning import NEG_INF, ranked

NO_TOKEN = -1


class Backpointers(NamedTuple):
    """What each slot of the beam did in one step. Tensors are `[batch, slots]`."""

    parent: Tensor  # the slot that it went on from
    token: Tensor  # or NO_TOKEN
    log_prob: Tensor  # the token's acoustic log-probability
    gains: Tensor  # [batch, slots, scorers]
    start: Tensor  # the frame that was read
    end: Tensor  # where the latest token now ends; 0 leaves that as it was


class FinalBeam(NamedTuple):
    """The slots of the beam at the end. Tensors are `[batch, slots]`."""

    acoustic: Tensor
    parts: Tensor  # [batch, slots, scorers], with the closing gains
    rank: Tensor  # what the n-best list is sorted by; NEG_INF for a slot to leave out
    truncated: Tensor  # stopped by the token limit
    stopped: Tensor  # by the guard


@dataclass(frozen=True)
class TokenHypothesis:
    """One slot's transcript. The lists have an item for each token."""

    tokens: list[int]
    log_probs: list[float]
    gains: list[list[float]]
    frames: list[tuple[int, int]]
    acoustic: float
    parts: list[float]
    truncated: bool
    stopped: bool = False

    def cut(self, count: int) -> "TokenHypothesis":
        """Its first `count` tokens. The totals stay those by which the search ranked it."""
        lists = self.tokens[:count], self.log_probs[:count], self.gains[:count], self.frames[:count]
        return TokenHypothesis(*lists, self.acoustic, self.parts, self.truncated, self.stopped)


@dataclass(frozen=True)
class Trellis:
    """One utterance's search, on the CPU."""

    moves: Backpointers  # [steps, slots]
    outcome: FinalBeam  # [slots]

    @property
    def steps(self) -> int:
        """The steps that wrote a token, and one to end. A GPU's idle steps do not count."""
        return 1 + int((self.moves.token != NO_TOKEN).any(1).sum())

    def best_slots(self, count: int) -> list[int]:
        order = ranked(self.outcome.rank[None])[0, :count]
        return order[self.outcome.rank[order] > NEG_INF].tolist()

    def trace(self, slot: int) -> Backpointers:
        """The moves that led to `slot`, `[steps]`."""
        parents = self.moves.parent.numpy()
        slots = [0] * len(parents)
        for step in reversed(range(len(parents))):
            slots[step], slot = slot, parents.item(step, slot)
        where = torch.arange(len(slots)), torch.tensor(slots, dtype=torch.long)
        return Backpointers(*(field[where] for field in self.moves))

    def path(self, slot: int) -> TokenHypothesis:
        moves = self.trace(slot)
        emitted = moves.token != NO_TOKEN
        frames: list[tuple[int, int]] = []
        for new, start, end in zip(
            emitted.tolist(), moves.start.tolist(), moves.end.tolist(), strict=True
        ):
            if new:
                frames.append((start, end))
            elif end and frames:
                frames[-1] = (frames[-1][0], end)
        return TokenHypothesis(
            moves.token[emitted].tolist(),
            moves.log_prob[emitted].tolist(),
            moves.gains[emitted].tolist(),
            frames,
            float(self.outcome.acoustic[slot]),
            self.outcome.parts[slot].tolist(),
            bool(self.outcome.truncated[slot]),
            bool(self.outcome.stopped[slot]),
        )


def ranked_by_score(acoustic: Tensor, parts: Tensor, stopped: Tensor | None = None) -> FinalBeam:
    rank = acoustic + parts.sum(-1)
    none = torch.zeros_like(rank, dtype=torch.bool)
    return FinalBeam(acoustic, parts, rank, none, none if stopped is None else stopped)
