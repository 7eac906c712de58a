"""The back-pointers that a search leaves, and how they unroll into hypotheses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from asrdecode.core.scores import NEG_INF

NO_TOKEN = -1
FILLS_LIST = -1  # as the `start` of a slot: this step was taken only to fill a longer n-best list


class Backpointers(NamedTuple):
    """What each slot of the beam did in one step. Tensors are `[batch, slots]`.

    Args:
        parent: The slot that it went on from.
        token: The token that it wrote, or -1 for none.
        log_prob: That token's acoustic log-probability, or that of the blank or the repeated label
            that it took instead.
        gains: That token's weighted gains, `[batch, slots, parts]`.
        start: The frame that was read. A decoder's `align` replaces it and `end`.
        end: The frame at which the latest token now ends. 0 leaves that as it was.

    Examples:
        >>> parent, start, end = torch.tensor([[[0, 0]], [[3, 3]], [[4, 0]]])
        >>> token, log_prob = torch.tensor([[7, -1]]), torch.tensor([[-0.5, -1.0]])
        >>> gains = torch.zeros(1, 2, 0)  # there is no scorer
        >>> step = asrdecode.Backpointers(parent, token, log_prob, gains, start, end)
    """

    parent: Tensor
    token: Tensor
    log_prob: Tensor
    gains: Tensor
    start: Tensor
    end: Tensor


class FinalBeam(NamedTuple):
    """The slots of the beam when the search ends. Tensors are `[batch, slots]`.

    Args:
        acoustic: The acoustic score.
        parts: Each scorer's weighted total with its final score, `[batch, slots, parts]`.
        rank: What the n-best list is sorted by. It is `-inf` for a slot to leave out.
        truncated: Whether the token limit stopped it.
        stopped: Whether the guard stopped it.

    Examples:
        >>> acoustic, parts = torch.tensor([[-1.0, -2.0]]), torch.tensor([[[0.0], [3.0]]])
        >>> no = torch.tensor([[False, False]])
        >>> final = asrdecode.FinalBeam(acoustic, parts, acoustic + parts.sum(2), no, no)
        >>> final.rank.argmax(1).tolist()
        [1]
    """

    acoustic: Tensor
    parts: Tensor
    rank: Tensor
    truncated: Tensor
    stopped: Tensor


class Emission(NamedTuple):
    """One token of a hypothesis, with the frames at which it starts and ends."""

    token: int
    log_prob: float
    gains: list[float]
    start: int
    end: int


@dataclass(frozen=True)
class TokenHypothesis:
    """One slot's transcript, before it is turned into text."""

    emissions: Sequence[Emission]
    acoustic: float
    parts: Sequence[float]
    rank: float = 0.0
    truncated: bool = False
    stopped: bool = False
    rescored: Sequence[float] = ()  # each rescorer's weighted score
    count: int = 1  # of the slots that have these tokens

    @property
    def tokens(self) -> list[int]:
        return [emission.token for emission in self.emissions]

    def cut(self, count: int) -> "TokenHypothesis":
        """Keep its first `count` tokens. The totals stay those by which the search ranked it."""
        return replace(self, emissions=self.emissions[:count])

    def timed(self, frames: Sequence[tuple[int, int]]) -> "TokenHypothesis":
        """Give its tokens these start and end frames."""
        pairs = zip(self.emissions, frames, strict=True)
        emissions = [emission._replace(start=start, end=end) for emission, (start, end) in pairs]
        return replace(self, emissions=emissions)


@dataclass(frozen=True)
class Trellis:
    """One utterance's search, on the CPU."""

    pointers: Backpointers  # [steps, slots]
    final: FinalBeam  # [slots]

    @property
    def steps(self) -> int:
        """The steps that wrote a token until the best text was decided, and one to end.

        A GPU's idle steps do not count, nor do those that only fill a longer n-best list. So a
        budget of steps is spent alike on any device and for any `nbest`.
        """
        wrote = (self.pointers.token.numpy() != NO_TOKEN).any(1)
        fills_list = (self.pointers.start.numpy() == FILLS_LIST).any(1)
        return 1 + int((wrote & ~fills_list).sum())

    def best_slots(self, count: int | None = None) -> list[int]:
        """List the `count` best slots that hold a hypothesis, best first."""
        rank = self.final.rank.numpy()
        order = np.argsort(-rank, kind="stable")[:count]
        return order[rank[order] > NEG_INF].tolist()

    def slots_to(self, slot: int) -> list[int]:
        """List the slot that the path to `slot` began in, and then its slot after each step."""
        parents, slots = self.pointers.parent.numpy(), [slot]
        for step in reversed(range(len(parents))):
            slots.append(parents.item(step, slots[-1]))
        return slots[::-1]

    def emissions(
        self, slot: int, earlier: Mapping[int, list[Emission]] | None = None
    ) -> list[Emission]:
        """List the tokens that led to `slot`. In a stream, each slot began with `earlier` ones."""
        first, *slots = self.slots_to(slot)
        path = np.arange(len(slots)), np.array(slots, int)
        tokens, log_probs, gains, starts, ends = (
            field.numpy()[path] for field in self.pointers[1:]
        )
        sounds = (tokens != NO_TOKEN) | (ends != 0)
        columns = (field[sounds].tolist() for field in (tokens, log_probs, gains, starts, ends))
        emissions = list(earlier[first]) if earlier else []
        for token, log_prob, token_gains, start, end in zip(*columns, strict=True):
            if token != NO_TOKEN:
                emissions.append(Emission(token, log_prob, token_gains, start, end))
            elif emissions:  # a CTC label goes on
                emissions[-1] = emissions[-1]._replace(end=end)
        return emissions

    def hypothesis(self, slot: int) -> TokenHypothesis:
        """Give the transcript in `slot`, with its final scores."""
        final = (field.numpy()[slot].tolist() for field in self.final)
        return TokenHypothesis(self.emissions(slot), *final)
