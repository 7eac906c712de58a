"""Scorers that hold a search to given words or tokens."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.automata import GAP, ByteAutomaton, TextAutomaton
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.text.plain_words import fold, split_words

_FREE = -1  # in a script, where any token may follow


class TranscriptConstraint(TextAutomaton):
    """Row `i` of a batch must write `texts[i]`, in any case, punctuation and tokens.

    A state is a position in `spelled`: the texts' words, with a space on both sides of each.
    """

    def __init__(self, texts: Sequence[str], setup: Setup) -> None:
        lines = [" ".join(["", *split_words(text), ""]).encode() for text in texts]
        self.spelled = b"".join(line + b"\0" for line in lines)
        starts = np.cumsum([0, *(len(line) + 1 for line in lines)])
        complete = np.zeros(len(self.spelled), bool)
        complete[starts[1:] - 1] = complete[np.maximum(starts[1:] - 2, starts[:-1] + 1)] = True
        next_byte = np.frombuffer(self.spelled, np.uint8)
        moves = np.zeros((len(next_byte), 256), np.int32)
        going_on, gaps = np.flatnonzero(next_byte), np.flatnonzero(next_byte == GAP)
        moves[going_on, next_byte[going_on]] = going_on + 1
        moves[gaps + 1, GAP] = gaps + 1  # after a gap a token may start with another
        final = np.where(complete, 0, -math.inf)
        super().__init__(ByteAutomaton(np.arange(256), moves, final, starts[:-1] + 1), setup)


@lru_cache(maxsize=4)
def _gaps(vocabulary: Vocabulary) -> list[bool]:
    """Say of each token whether it writes only spaces and punctuation."""
    texts = (piece.decode(errors="surrogateescape") for piece in vocabulary.pieces)
    return [not fold(text).strip() for text in texts]


class FewGaps(Scorer[Tensor]):
    """Bars a fourth token in a row without a letter. An attention decoder that is held to unlikely
    words would rather write punctuation until its limit."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(1.0)
        self.is_gap = torch.tensor(_gaps(setup.vocabulary), device=setup.device)

    def start(self, batch: Batch) -> Tensor:
        return torch.zeros(len(batch), dtype=torch.long, device=batch.device)

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return torch.where((state[:, None] >= 3) & self.is_gap, -math.inf, 0.0)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return (state + 1) * self.is_gap[tokens]


def spoken_letters(text: str) -> int:
    """Count a text's letters. A digit counts as those of its name, roughly."""
    return sum(4 if char.isdigit() else char.isalpha() for char in text)


@lru_cache(maxsize=4)
def _letters(vocabulary: Vocabulary) -> list[int]:
    return [spoken_letters(piece.decode(errors="ignore")) for piece in vocabulary.pieces]


class EnoughLetters(Scorer[Tensor]):
    """Charges for each letter that row `i` ends short of `letters[i]`. An attention decoder would
    rather end early than write a word in a way that it does not expect."""

    def __init__(self, letters: Sequence[float], setup: Setup) -> None:
        super().__init__(1.0)
        self.wanted = torch.tensor(letters, dtype=torch.float, device=setup.device)
        self.letters = torch.tensor(_letters(setup.vocabulary), device=setup.device)

    def start(self, batch: Batch) -> Tensor:
        return self.wanted

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return log_probs.new_zeros(1)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return state - self.letters[tokens]

    def close(self, state: Tensor) -> Tensor:
        return -state.clamp(min=0)


class PrefixConstraint(Scorer[Tensor]):
    """Row `i` of a batch must begin with `prefixes[i]`. A state is a place in `script`."""

    def __init__(self, prefixes: Sequence[Sequence[int]], setup: Setup) -> None:
        super().__init__(1.0)
        script: list[int] = []
        first = []
        for prefix in prefixes:
            first.append(len(script))
            script += [*prefix, _FREE]
        self.script = torch.tensor(script, device=setup.device)
        self.first = torch.tensor(first, device=setup.device)
        self.tokens = torch.arange(len(setup.vocabulary), device=setup.device)
        # A search that can wait on blanks would rather stall than pay for an unlikely token.
        self.keyed = setup.head.frame_synchronous

    def start(self, batch: Batch) -> Tensor:
        return self.first

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        forced = self.script[state, None]
        return torch.where((forced == _FREE) | (forced == self.tokens), 0.0, -math.inf)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return state + (self.script[state] != _FREE)

    def close(self, state: Tensor) -> Tensor:
        return torch.where(self.script[state] == _FREE, 0.0, -math.inf)

    def key(self, state: Tensor) -> Tensor | None:
        return state if self.keyed else None
