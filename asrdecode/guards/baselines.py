"""The two guards of text generation. Both also hit speech that really repeats."""

import math

import torch
from torch import Tensor

from asrdecode.core.errors import check_integer, check_number
from asrdecode.guards.base import Guard
from asrdecode.guards.repeats import empty_history, marked, remember
from asrdecode.scorers.base import Batch

_REMEMBERED = 1024  # tokens, which is all that an attention model can write


class _HistoryGuard(Guard[Tensor]):
    def start(self, batch: Batch) -> Tensor:
        return empty_history(batch, _REMEMBERED)

    def advance(self, state: Tensor, tokens: Tensor, seconds: Tensor) -> Tensor:
        return remember(state, tokens)


class NoRepeatNgram(_HistoryGuard):
    """A guard that masks each token which would complete an n-gram for the second time.

    It is a baseline from text generation, and also hits speech that really repeats.

    Args:
        size: The number of tokens in the n-gram.

    Examples:
        >>> guard = asrdecode.NoRepeatNgram(size=3)
        >>> result = asrdecode.Recognizer(whisper, guard=guard).transcribe("call.wav")
    """

    def __init__(self, size: int = 4) -> None:
        check_integer("guard.size", size, 1, 100)
        self.size = size

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        ngrams = state.unfold(1, self.size, 1)  # [rows, places, size], each with its end first
        begun = (ngrams[:, :, 1:] == state[:, None, : self.size - 1]).all(2)
        return torch.where(marked(ngrams[:, :, 0], begun, log_probs.shape[1]), -math.inf, 0.0)


class RepetitionPenalty(_HistoryGuard):
    """A guard that lowers the score of each token which has been written before.

    It is a baseline from text generation, and also hits speech that really repeats. A hypothesis's
    `parts` show the loss as "(guard)".

    Args:
        penalty: What such a token's log-probability is multiplied by. At 1 nothing changes.

    Examples:
        >>> guard = asrdecode.RepetitionPenalty(1.5)
        >>> result = asrdecode.Recognizer(whisper, guard=guard).transcribe("call.wav")
        >>> sorted(result.nbest[0].parts)
        ['(guard)', 'acoustic']
    """

    def __init__(self, penalty: float = 1.2) -> None:
        check_number("guard.penalty", penalty, 1, 1000)
        self.penalty = penalty

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        seen = marked(state, torch.ones_like(state, dtype=torch.bool), log_probs.shape[1])
        return torch.where(seen, (self.penalty - 1) * log_probs, 0.0)
