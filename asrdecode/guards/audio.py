"""The default guard, which asks the audio whether a repeat, or any word at all, was said."""

import copy
import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.errors import check_flag
from asrdecode.core.heads import ALL_KINDS
from asrdecode.guards.base import Cut, Evidence, Guard
from asrdecode.guards.pace import GRACE_SECONDS, least_by_token
from asrdecode.guards.repeats import (
    COPIES,
    SPAN,
    Repeat,
    Tail,
    echoes_needed,
    find_repeats,
    is_phrase,
    repeated_phrases,
)
from asrdecode.guards.resume import ResumeGuard
from asrdecode.scorers.base import Batch, Setup

LONGEST_BLOCK = 128
RUNAWAY_SECONDS = 2  # without a repeat, a text must need this much more than twice the clip
_FALTER = 1.2  # nats. On invented loops certainty falls by under 1, on real repeats by 1.3 to 3.5
_NO_SPEECH_DOUBT, _LOG_PROB_DOUBT, _SHORT_SECONDS = 0.2, -0.2, 2


class PaceState(NamedTuple):
    tail: Tail
    duration: Tensor  # [rows], of the clip
    clock: Tensor  # the earliest time by which all tokens so far can have been said
    late: Tensor  # by how much that is past the audio


class _SilenceGuard(Guard[Any]):
    """The part of `AudioGuard` that serves a model which cannot loop, but can write on noise."""

    kinds = ALL_KINDS

    def __init__(self, no_speech: bool) -> None:
        check_flag("guard.no_speech", no_speech)
        self.no_speech = no_speech

    def start(self, batch: Batch) -> Any:
        return None

    def advance(self, state: Any, tokens: Tensor, seconds: Tensor) -> Any:
        return None

    def is_silent(self, evidence: Evidence) -> bool | None:
        if not self.no_speech:
            return None
        if evidence.no_speech_prob is None:
            # A model is often unsure of one short word, which would leave it all to the detector.
            doubts = evidence.mean_log_prob < _LOG_PROB_DOUBT and evidence.seconds >= _SHORT_SECONDS
        else:
            doubts = evidence.no_speech_prob > _NO_SPEECH_DOUBT
        return doubts and not evidence.has_voice()


class AudioGuard(_SilenceGuard):
    """The default guard, which asks the audio whether a repeat, or any word at all, was said.

    It stops a transcript that ends in a repeat and has more words than the audio has time for, and
    keeps the copies that were spoken. A repeated phrase that fits the time is taken out only if a
    second search finds other speech in its place.

    Args:
        decode_on: Whether to search on from the cut, with the loop masked. What that search writes
            is kept only if the model is sure enough of it.
        no_speech: Whether to empty a clip in which the model has doubts and a voice activity
            detector finds no voice. This is all that it does for a CTC model.

    Examples:
        >>> guard = asrdecode.AudioGuard(no_speech=False)
        >>> result = asrdecode.Recognizer(whisper, guard=guard).transcribe("call.wav")
        >>> looped = "loop" in result.flags
    """

    _setup: Setup
    _needed: Tensor
    _least: list[float]
    _least_on_device: Tensor

    def __init__(self, decode_on: bool = True, no_speech: bool = True) -> None:
        check_flag("guard.decode_on", decode_on)
        self.decode_on = decode_on
        super().__init__(no_speech)

    def __repr__(self) -> str:
        return f"AudioGuard(decode_on={self.decode_on}, no_speech={self.no_speech})"

    def prepare(self, setup: Setup) -> Guard[Any]:
        if not setup.head.can_loop:
            return _SilenceGuard(self.no_speech)
        prepared = copy.copy(self)
        prepared._setup = setup
        prepared._needed = echoes_needed(LONGEST_BLOCK, COPIES, SPAN, setup.device)
        prepared._least = least_by_token(setup.vocabulary)
        prepared._least_on_device = torch.tensor(prepared._least, device=setup.device)
        return prepared

    def start(self, batch: Batch) -> PaceState:
        duration = torch.tensor(batch.seconds, dtype=torch.float, device=batch.device)
        zeros = torch.zeros_like(duration)
        return PaceState(Tail.empty(batch, LONGEST_BLOCK), duration, zeros, zeros)

    def advance(self, state: PaceState, tokens: Tensor, seconds: Tensor) -> PaceState:
        clock = torch.maximum(state.clock, seconds) + self._least_on_device[tokens]
        # A transducer may write late and in a burst.
        available = (
            seconds + GRACE_SECONDS if self._setup.head.frame_synchronous else state.duration
        )
        return PaceState(state.tail.after(tokens), state.duration, clock, clock - available)

    def stops(self, state: PaceState) -> Tensor:
        repeats = (state.tail.echoed >= self._needed).any(1)
        return state.late > torch.where(repeats, GRACE_SECONDS, state.duration + RUNAWAY_SECONDS)

    def keep(self, tokens: Sequence[int], log_probs: Sequence[float], seconds: float) -> int:
        clock = list(accumulate(self._least[token] for token in tokens))
        in_time = bisect_right(clock, seconds + GRACE_SECONDS)
        repeats = find_repeats(tokens, COPIES, SPAN)
        if in_time == len(tokens):  # then only a repeat that was still going on is in doubt
            repeats = [repeat for repeat in repeats if repeat.end == len(tokens)]
        if not repeats:
            return in_time
        # A looping phrase falters too, wherever the model weighs ending a sentence or a segment.
        if is_phrase(first := repeats[0], tokens, self._setup.vocabulary):
            return min(first.start + first.size, in_time)
        return min(_end_of_spoken_copies(first, log_probs), in_time)

    def trust(self, tokens: Sequence[int]) -> int:
        phrases = repeated_phrases(tokens, self._setup.vocabulary)
        return min((repeat.start + repeat.size for repeat in phrases), default=len(tokens))

    def resume_guard(self, cuts: Sequence[Cut]) -> ResumeGuard | None:
        return ResumeGuard(self, cuts, self._setup) if self.decode_on else None


def _end_of_spoken_copies(repeat: Repeat, log_probs: Sequence[float]) -> int:
    """Find where the speech stops repeating, by how sure the model was of each copy.

    A loop feeds on itself, so each copy is surer than the last, and only the first counts. While
    the audio really repeats the model is sure as well, but it falters where the copies run out.
    The cut goes halfway down that fall.
    """
    deepest, end = _FALTER, repeat.start + repeat.size
    for first in range(repeat.start + repeat.size, repeat.start + 2 * repeat.size):
        places = range(first, repeat.end, repeat.size)  # of one token of the block
        certainty = [-math.log(max(-math.expm1(log_probs[place]), 0.002)) for place in places]
        peaks = list(accumulate(certainty, max))
        fall, bottom = max((peaks[copy] - certainty[copy], copy) for copy in range(len(places)))
        if fall > deepest:
            top = certainty.index(peaks[bottom])
            halfway = peaks[bottom] - fall / 2
            deepest = fall
            end = next(
                places[copy] for copy in range(top, bottom + 1) if certainty[copy] <= halfway
            )
    return end
