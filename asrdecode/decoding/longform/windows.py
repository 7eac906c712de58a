"""Whisper's own way: each window starts where the last whole segment of the one before ended."""

from dataclasses import dataclass, replace

import numpy as np

from asrdecode.core.errors import InputError, check_flag
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.voice import detect, voiced_seconds
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.gaps import find_gaps
from asrdecode.decoding.join import Piece
from asrdecode.decoding.longform.base import Cutting, LongAudio
from asrdecode.guards.repeats import repeated_phrases
from asrdecode.models.base import Model

_REMEMBERED = 512  # tokens, which is more than a prompt holds


@dataclass(frozen=True, kw_only=True)
class SequentialWindows(LongAudio):
    """The way in which OpenAI's Whisper decodes a long recording, window after window.

    Each window starts where the last whole segment of the one before ended, so the model must write
    timestamps, and only different recordings share a batch.

    Args:
        above_seconds: A clip is cut if it is longer than this, or than the model's window.
        condition_on_earlier: Whether each window is prompted with what was written before it.
            A window that repeats itself is decoded again without that, and prompts no other.

    Examples:
        >>> windows = asrdecode.SequentialWindows(condition_on_earlier=False)
        >>> result = asrdecode.Recognizer(whisper, long_audio=windows).transcribe("talk.mp3")
    """

    condition_on_earlier: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("long_audio.condition_on_earlier", self.condition_on_earlier)

    def check(self, model: Model | type[Model]) -> None:
        """Refuse a model that writes no timestamps."""
        if not model.writes_timestamps:
            name = getattr(model, "__name__", model)
            raise InputError(
                f"long_audio=sequential needs timestamp tokens, which {name} does not "
                "write; use long_audio=vad"
            )

    def cut(self, recording: Clip, model: Model) -> Cutting:
        recording = replace(recording, known_voice=detect(recording.utterance).voice)
        if model.detects_language and recording.language is None:
            # From the window with most speech, since the first may have none.
            edges = [*np.arange(0, recording.seconds, model.max_seconds), recording.seconds]
            if clearest := int(voiced_seconds(recording.voice, edges).argmax()):
                start, end = map(float, edges[clearest : clearest + 2])
                [result] = yield [recording.between(start, end)]
                recording = replace(recording, language=result.language)

        start, pieces = 0.0, []
        earlier: tuple[int, ...] = ()
        while recording.seconds - start >= model.frame_seconds:
            end = min(start + model.max_seconds, recording.seconds)
            window = recording.between(start, end)
            [result] = yield [replace(window, earlier=earlier)]
            if earlier and _repeats(result, model):  # which the prompt may have fed
                earlier = ()
                [result] = yield [replace(window, earlier=earlier)]
            recording = replace(recording, language=result.language)
            tokens = [token.id for token in result.nbest[0].tokens]
            if (opened := _left_open(result.nbest[0], model)) is not None:
                tokens.pop()
                end = start + opened
            was_hot = any(attempt.drops_earlier for attempt in result.attempts)
            if was_hot or _repeats(result, model) or not self.condition_on_earlier:
                earlier = ()
            elif result.text:
                earlier = (*earlier, *tokens)[-_REMEMBERED:]
            alike = tuple(other for other in result.nbest if _left_open(other, model) == opened)
            pieces.append(_until(recording.between(start, end), replace(result, nbest=alike)))
            start = round(end, 6)
        return pieces


def _left_open(hypothesis: Hypothesis, model: Model) -> float | None:
    """Give the time at which its last whole segment ends, if it opened another after that."""
    stamps = [token.id - model.first_timestamp for token in hypothesis.tokens]
    return stamps[-2] * model.frame_seconds if len(stamps) > 2 and min(stamps[-2:]) >= 0 else None


def _repeats(result: Result, model: Model) -> bool:
    """Say whether a window's text loops or repeats a phrase."""
    text = [token.id for token in result.nbest[0].tokens if token.id < model.first_timestamp]
    return result.nbest[0].looped or bool(repeated_phrases(text, model.vocabulary))


def _until(clip: Clip, result: Result) -> Piece:
    """Give the part of a window that the next one does not decode again, with its gaps alone."""
    if not result.gaps or not result.text:
        return Piece(clip, result)
    gaps = find_gaps(clip, result.words)
    flags = tuple(flag for flag in result.flags if gaps or flag != "no_text")
    return Piece(clip, replace(result, gaps=gaps, flags=flags))
