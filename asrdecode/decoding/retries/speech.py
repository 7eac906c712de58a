"""Two policies that ask the voice detector: for speech without text, and text without speech."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Attempt
from asrdecode.data.voice import voiced_seconds
from asrdecode.decoding.gaps import unwritten_voice
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.retries.base import Retry
from asrdecode.guards.base import Evidence, Guard
from asrdecode.models.base import Model
from asrdecode.scorers.speech import LEAST_VOICE, SPEECH, SpeechBonus
from asrdecode.search.strategies import has_speech_bonus


class SkippedSpeech(Retry):
    """Searches again with the speech bonus where a transducer's beam leaves out some voice.

    So a clip whose text keeps up with its audio costs neither the detector nor the bonus.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        request, best = attempts[0].request, attempts[0].result.nbest[0]
        if len(attempts) > 1 or best.looped or not has_speech_bonus(request.search, self.model):
            return None
        frame = self.model.frame_seconds
        written = (
            (round(token.start / frame) * frame, round(token.end / frame) * frame)
            for token in best.tokens
        )
        if not any(unwritten_voice(request.clip, written, LEAST_VOICE)):
            return None
        return replace(with_speech_bonus(request, frame), reason="speech_bonus")


def with_speech_bonus(request: Request, frame_seconds: float) -> Request:
    frames = math.ceil(request.clip.seconds / frame_seconds) + 1
    voice = voiced_seconds(request.clip.voice, np.arange(frames + 1) * frame_seconds)
    bonus = PerClip(_speech_bonus, (request.search.speech_bonus, voice))
    return replace(request, scorers={**request.scorers, SPEECH: bonus})


def _speech_bonus(rows: Sequence[tuple[float, np.ndarray]]) -> SpeechBonus:
    """Make a batch's bonus. Its rows have one strategy, and so one weight."""
    weights, voices = zip(*rows, strict=True)
    return SpeechBonus(weights[0], voices)


class NonSpeech(Retry):
    """Empties the transcript of a clip in which the guard finds that nothing is said."""

    def __init__(self, guard: Guard[Any]) -> None:
        self.guard = guard

    def judge(self, attempt: Attempt) -> Attempt:
        if not attempt.text:
            return attempt
        clip = attempt.request.clip
        evidence = Evidence(
            clip.seconds, attempt.no_speech_prob, attempt.mean_log_prob, lambda: clip.has_voice
        )
        silent = self.guard.is_silent(evidence)
        if silent is None:
            return attempt
        return emptied(attempt) if silent else replace(attempt, silent=False)


def emptied(attempt: Attempt) -> Attempt:
    """Give an attempt whose result has no text, since its clip is taken to hold no speech."""
    # The parts in brackets, such as the speech bonus, are shown only where they are not 0.
    names = (name for name in attempt.result.nbest[0].parts if not name.startswith("("))
    empty = Hypothesis("", (), (), dict.fromkeys(names, 0.0))
    flags = ("no_speech", "no_text") if attempt.request.clip.has_voice else ("no_speech",)
    result = replace(attempt.result, nbest=(empty,), flags=flags, gaps=())
    return replace(attempt, silent=True, result=result)
