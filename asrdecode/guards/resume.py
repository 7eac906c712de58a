"""The guard of the search that goes on from where a loop was cut."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.guards.base import Cut, Guard
from asrdecode.guards.pace import GRACE_SECONDS
from asrdecode.guards.repeats import Tail, marked
from asrdecode.scorers.base import Batch, Setup

_LONGEST_BLOCK = 256
_LONGEST_ECHO = 5  # tokens that may follow an earlier stretch, so that loops cannot vary their way


class State(NamedTuple):
    watched: Any  # the audio guard's
    utterance: Tensor
    to_replay: Tensor  # tokens before the cut that are still to come
    away: Tensor  # has written a letter since the cut
    tail: Tail


class ResumeGuard(Guard[State]):
    """At the cut, bars the loop in any case, spacing and tokens. After it, bars the third copy of
    any block and the second of any six tokens, since a clip that has looped once is prone to loop
    again. It stops as soon as the text outruns the audio."""

    def __init__(self, first: Guard[Any], cuts: Sequence[Cut], setup: Setup) -> None:
        self.first, device = first, setup.device
        letters = _letters(setup.vocabulary)
        ways = [b"".join(letters[token] for token in cut.removed) for cut in cuts]
        barred = [[bool(piece) and way.startswith(piece) for piece in letters] for way in ways]
        self.barred = torch.tensor(barred, device=device)  # [utterances, vocab]
        for row, (cut, way) in enumerate(zip(cuts, ways, strict=True)):
            if not way:  # a loop of punctuation
                self.barred[row, list(cut.removed)] = True
        self.has_letters = torch.tensor(list(map(bool, letters)), device=device)
        self.kept = torch.tensor([len(cut.kept) for cut in cuts], device=device)
        self.allowed = torch.arange(1, _LONGEST_BLOCK + 1, device=device).clamp(max=_LONGEST_ECHO)

    def start(self, batch: Batch) -> State:
        utterance = torch.arange(len(batch), device=batch.device)
        tail = Tail.empty(batch, _LONGEST_BLOCK)
        return State(self.first.start(batch), utterance, self.kept, utterance < 0, tail)

    def advance(self, state: State, tokens: Tensor, seconds: Tensor) -> State:
        away = state.away | ((state.to_replay <= 0) & self.has_letters[tokens])
        watched = self.first.advance(state.watched, tokens, seconds)
        return State(watched, state.utterance, state.to_replay - 1, away, state.tail.after(tokens))

    def gains(self, state: State, log_probs: Tensor) -> Tensor:
        echo = marked(state.tail.history, state.tail.echoed >= self.allowed, log_probs.shape[1])
        barred = echo | (self.barred[state.utterance] & ~state.away[:, None])
        return torch.where(barred & (state.to_replay <= 0)[:, None], -math.inf, 0.0)

    def stops(self, state: State) -> Tensor:
        return (state.watched.late > GRACE_SECONDS) & (state.to_replay < 0)


@lru_cache(maxsize=1)
def _letters(vocabulary: Vocabulary) -> list[bytes]:
    """Each piece without its ASCII case, spaces and punctuation."""
    others = bytes(byte for byte in range(128) if not chr(byte).isalnum())
    return [piece.lower().translate(None, others) for piece in vocabulary.pieces]
