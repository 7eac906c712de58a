"""The loop guard that was published for Cohere Transcribe."""

import copy
from collections.abc import Sequence

from torch import Tensor

from asrdecode.core.errors import check_integer
from asrdecode.guards.base import Guard
from asrdecode.guards.repeats import COPIES, SPAN, Tail, echoes_needed, find_repeats
from asrdecode.scorers.base import Batch, Setup

_LONGEST_BLOCK = 512  # no attention model has room for two copies of a longer one


class TailGuard(Guard[Tail]):
    """A guard that stops a transcript which ends in a repeated block, and keeps the first copy.

    It is the rule that was published for Cohere Transcribe, as a baseline. It cannot tell a loop
    from speech that really repeats.

    Args:
        min_copies: How many times the block must come at the very end.
        min_tokens: How many tokens those copies must have in all.

    Examples:
        >>> guard = asrdecode.TailGuard(min_copies=3, min_tokens=6)
        >>> guard.keep([1, 2, 7, 8, 7, 8, 7, 8], log_probs=[0.0] * 8, seconds=2.0)
        4
    """

    _needed: Tensor

    def __init__(self, min_copies: int = COPIES, min_tokens: int = SPAN) -> None:
        check_integer("guard.min_copies", min_copies, 2, 10_000)
        check_integer("guard.min_tokens", min_tokens, 1, 10_000)
        self.min_copies, self.min_tokens = min_copies, min_tokens

    def prepare(self, setup: Setup) -> "TailGuard":
        prepared = copy.copy(self)
        prepared._needed = echoes_needed(
            _LONGEST_BLOCK, self.min_copies, self.min_tokens, setup.device
        )
        return prepared

    def start(self, batch: Batch) -> Tail:
        return Tail.empty(batch, _LONGEST_BLOCK)

    def advance(self, state: Tail, tokens: Tensor, seconds: Tensor) -> Tail:
        return state.after(tokens)

    def stops(self, state: Tail) -> Tensor:
        return (state.echoed >= self._needed).any(1)

    def keep(self, tokens: Sequence[int], log_probs: Sequence[float], seconds: float) -> int:
        repeats = find_repeats(tokens, self.min_copies, self.min_tokens)
        return min((repeat.start + repeat.size for repeat in repeats), default=len(tokens))
