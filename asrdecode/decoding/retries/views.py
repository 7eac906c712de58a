"""The policy that decodes a doubtful clip at other speeds and shifts, and lets those vote."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asrdecode.core.errors import InputError, check_number
from asrdecode.core.result import RUN_ON_FLAGS, Attempt, Result, Span
from asrdecode.data.audio import resample
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.ensemble import DOUBTFUL, is_doubtful, vote
from asrdecode.decoding.join import retimed
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Retry
from asrdecode.models.base import Model
from asrdecode.scorers.base import Setup
from asrdecode.text.words import said_words

_ENOUGH_TO_AGREE = 3  # texts, the clip's own among them


class _View(NamedTuple):
    speed: float = 1
    shift: float = 0

    def of(self, clip: Clip) -> Clip:
        samples = resample(clip.samples(), round(Model.sample_rate * self.speed), Model.sample_rate)
        return clip.with_samples(np.pad(samples, (round(self.shift * Model.sample_rate), 0)))

    def seconds(self, clip: Clip) -> float:
        return clip.seconds / self.speed + self.shift

    def in_time_of(self, clip: Clip, result: Result) -> Result:
        """Give the view's result with the times of the clip itself."""

        def move(span: Span) -> Span:
            times = ((time - self.shift) * self.speed for time in span)
            start, end = (round(min(max(time, 0), clip.seconds), 3) for time in times)
            return start, end

        return replace(result, nbest=(retimed(result.nbest[0], move),))


class Views(Retry):
    """A policy that decodes a doubtful clip again at other speeds and shifts, and merges the texts.

    A model's errors change with such small changes to the audio, and its right words stay. The
    texts are merged by `vote`. If the first two views agree with the clip, no more are tried.

    Args:
        speeds: How fast each view is played, which changes its pitch too.
        shifts: For further views, the seconds of silence that are put before the clip.
        below: A clip is doubtful if it has a gap, or a word with a lower confidence than this.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, retries=[asrdecode.Views([0.9, 1.1], [])])
        >>> result = recognizer.transcribe("call.wav")
    """

    _window: float

    def __init__(
        self,
        speeds: Sequence[float] = (0.9, 1.1, 0.85),
        shifts: Sequence[float] = (0.28,),
        below: float = DOUBTFUL,
    ) -> None:
        for name, values, low, high in ("speeds", speeds, 0.5, 2), ("shifts", shifts, 0, 10):
            if isinstance(values, str) or not isinstance(values, Sequence):
                raise InputError(f"ensemble.{name} must be a list of numbers, not {values!r}")
            for value in values:
                check_number(f"each of ensemble.{name}", value, low, high)
        check_number("ensemble.below", below, 0, 1)
        self.speeds, self.shifts, self.below = tuple(speeds), tuple(shifts), below
        views = [*map(_View, speeds), *(_View(shift=shift) for shift in shifts)]
        self._views = [view for view in dict.fromkeys(views) if view != _View()]
        if not self._views:
            raise InputError("ensemble.speeds and ensemble.shifts give no view but the clip itself")

    def prepare(self, setup: Setup) -> Retry:
        """Give a copy that leaves out any view that is past the model's window."""
        if not setup.model.reads_audio:
            raise InputError(f"a view is of audio, which {setup.model!r} does not read")
        prepared = copy.copy(self)
        prepared._window = setup.model.max_seconds
        return prepared

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        """Ask for the next view of a doubtful clip."""
        first, texts = attempts[0], {said_words(attempt.result.text) for attempt in attempts}
        if not is_doubtful(first.result, self.below):
            return None
        if len(attempts) >= _ENOUGH_TO_AGREE and len(texts) == 1:
            return None
        clip = first.request.clip
        pending = [view for view in self._views if view.seconds(clip) <= self._window]
        if pending := pending[len(attempts) - 1 :]:
            return replace(first.request, clip=pending[0].of(clip), reason="view")
        return None

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        """Let the clip's own text vote with those of the views that did not loop."""
        first, *others = attempts
        sound = [other for other in others if RUN_ON_FLAGS.isdisjoint(other.result.flags)]
        if not sound:
            return first
        clip = first.request.clip
        results = [self._view_of(other, clip).in_time_of(clip, other.result) for other in sound]
        sources = tuple(source for attempt in (first, *sound) for source in attempt.sources)
        return replace(first, result=vote([first.result, *results]), sources=sources)

    def _view_of(self, attempt: Attempt, clip: Clip) -> _View:
        """Tell an attempt's view by its length, since one that failed is not shown to `choose`."""
        seconds = attempt.request.clip.seconds
        return min(self._views, key=lambda view: abs(view.seconds(clip) - seconds))
