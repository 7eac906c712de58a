"""Scorers that hold a search to given words or tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.arcs import Arcs
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.ngram.spelling import fold, split_words

_FREE = -1  # in a script, where any token may follow
OFF = 0  # the position of a transcript that has left the text


class TranscriptConstraint(Scorer[Tensor]):
    """Row `i` of a batch must write `texts[i]`, in any case, punctuation and tokens.

    A state is a position in `spelled`: the texts' words, with a space on both sides of each.
    """

    def __init__(self, texts: Sequence[str], setup: Setup) -> None:
        super().__init__(1.0)
        lines = [" ".join(["", *split_words(text), ""]).encode() for text in texts]
        self.spelled = b"".join(line + b"\0" for line in lines)
        starts = np.cumsum([0, *(len(line) + 1 for line in lines)])
        self.first = torch.as_tensor(starts[:-1] + 1, device=setup.device)
        complete = np.zeros(len(self.spelled), bool)
        complete[starts[1:] - 1] = complete[np.maximum(starts[1:] - 2, starts[:-1] + 1)] = True
        self.complete = torch.as_tensor(complete, device=setup.device)

        source, token, target = np.array([*self._arcs(setup.vocabulary)]).reshape(-1, 3).T
        shape = len(self.spelled), len(setup.vocabulary)
        self.arcs = Arcs(source.astype(np.int64), token, shape, setup.device)
        self.target = self.arcs.column(target.astype(np.int64), OFF)
        # A search that can wait on blanks would rather stall than pay for an unlikely token.
        self.keyed = setup.head.frame_synchronous

    def _arcs(self, vocabulary: Vocabulary) -> Iterator[tuple[int, int, int]]:
        by_text = defaultdict(list)
        for token, piece in enumerate(vocabulary.pieces):
            if text := re.sub(" +", " ", fold(piece.decode(errors="surrogateescape"))):
                by_text[text.encode(errors="surrogateescape")].append(token)
        longest = max(map(len, by_text))
        for at in range(1, len(self.spelled)):
            # After a gap a token may start with another.
            for start in (at, at - 1) if self.spelled[at - 1] == ord(" ") else (at,):
                for end in range(start + 1, min(start + longest, len(self.spelled)) + 1):
                    for token in by_text.get(self.spelled[start:end], ()):
                        yield at, token, end

    def start(self, batch: Batch) -> Tensor:
        return self.first

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        barred = log_probs.new_full((len(state), self.arcs.vocab + 1), -math.inf)
        return barred.scatter_(1, self.arcs.token[self.arcs.leaving(state)], 0)[:, :-1]

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor | None = None) -> Tensor:
        return self.target[self.arcs.find(state, tokens)]

    def close(self, state: Tensor) -> Tensor:
        return self.complete[state].float().log()

    def key(self, state: Tensor) -> Tensor | None:
        return state if self.keyed else None


class FewGaps(Scorer[Tensor]):
    """Bars a fourth token in a row without a letter. An attention decoder that is held to unlikely
    words would rather write punctuation until its limit."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(1.0)
        texts = (fold(piece.decode(errors="surrogateescape")) for piece in setup.vocabulary.pieces)
        self.is_gap = torch.tensor([not text.strip() for text in texts], device=setup.device)

    def start(self, batch: Batch) -> Tensor:
        return torch.zeros(len(batch), dtype=torch.long, device=batch.device)

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return torch.where((state[:, None] >= 3) & self.is_gap, -math.inf, 0.0)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return (state + 1) * self.is_gap[tokens]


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
        due = self.script[state, None]
        return torch.where((due == _FREE) | (due == self.tokens), 0.0, -math.inf)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return state + (self.script[state] != _FREE)

    def close(self, state: Tensor) -> Tensor:
        return torch.where(self.script[state] == _FREE, 0.0, -math.inf)

    def key(self, state: Tensor) -> Tensor | None:
        return state if self.keyed else None
