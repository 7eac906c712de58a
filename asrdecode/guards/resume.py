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


class ResumeState(NamedTuple):
    watched: Any  # the audio guard's
    utterance: Tensor
    to_replay: Tensor  # tokens before the cut that are still to come
    escaped: Tensor  # has written a letter since the cut
    tail: Tail


class ResumeGuard(Guard[ResumeState]):
    """At the cut, bars the loop in any case, spacing and tokens. After it, bars the third copy of
    any block and the second of any six tokens, since a clip that has looped once is prone to loop
    again. It stops as soon as the text outruns the audio."""

    def __init__(self, audio_guard: Guard[Any], cuts: Sequence[Cut], setup: Setup) -> None:
        self.audio_guard, device = audio_guard, setup.device
        letters = _letters(setup.vocabulary)
        loops = [b"".join(letters[token] for token in cut.removed) for cut in cuts]
        barred = [[bool(piece) and loop.startswith(piece) for piece in letters] for loop in loops]
        self.barred = torch.tensor(barred, device=device)  # [utterances, vocab]
        for row, (cut, loop) in enumerate(zip(cuts, loops, strict=True)):
            if not loop:  # a loop of punctuation
                self.barred[row, list(cut.removed)] = True
        self.has_letters = torch.tensor(list(map(bool, letters)), device=device)
        self.kept = torch.tensor([len(cut.kept) for cut in cuts], device=device)
        self.allowed = torch.arange(1, _LONGEST_BLOCK + 1, device=device).clamp(max=_LONGEST_ECHO)

    def start(self, batch: Batch) -> ResumeState:
        utterance = torch.arange(len(batch), device=batch.device)
        tail = Tail.empty(batch, _LONGEST_BLOCK)
        return ResumeState(self.audio_guard.start(batch), utterance, self.kept, utterance < 0, tail)

    def advance(self, state: ResumeState, tokens: Tensor, seconds: Tensor) -> ResumeState:
        escaped = state.escaped | ((state.to_replay <= 0) & self.has_letters[tokens])
        watched = self.audio_guard.advance(state.watched, tokens, seconds)
        return ResumeState(
            watched, state.utterance, state.to_replay - 1, escaped, state.tail.after(tokens)
        )

    def gains(self, state: ResumeState, log_probs: Tensor) -> Tensor:
        echo = marked(state.tail.history, state.tail.echoed >= self.allowed, log_probs.shape[1])
        barred = echo | (self.barred[state.utterance] & ~state.escaped[:, None])
        return torch.where(barred & (state.to_replay <= 0)[:, None], -math.inf, 0.0)

    def stops(self, state: ResumeState) -> Tensor:
        return (state.watched.late > GRACE_SECONDS) & (state.to_replay < 0)


@lru_cache(maxsize=1)
def _letters(vocabulary: Vocabulary) -> list[bytes]:
    """Give each piece without its ASCII case, spaces and punctuation."""
    others = bytes(byte for byte in range(128) if not chr(byte).isalnum())
    return [piece.lower().translate(None, others) for piece in vocabulary.pieces]
