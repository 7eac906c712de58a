"""Whisper's own way: each window starts where the last whole segment of the one before ended."""

from dataclasses import dataclass, replace

import numpy as np

from asrdecode.core.errors import InputError, check_flag
from asrdecode.core.result import Result
from asrdecode.data.voice import detect, voiced_seconds
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.gaps import find_gaps
from asrdecode.decoding.longform.base import LongAudio, Piece, Plan, piece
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

    Example:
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

    def _plan(self, recording: Clip, model: Model) -> Plan:
        recording = replace(recording, known_voice=detect(recording.utterance).voice)
        if model.detects_language and recording.language is None:
            # From the window with most speech, since the first may have none.
            edges = [*np.arange(0, recording.seconds, model.max_seconds), recording.seconds]
            if at := int(voiced_seconds(recording.voice, edges).argmax()):
                [result] = yield [piece(recording, float(edges[at]), float(edges[at + 1]))]
                recording = replace(recording, language=result.language)

        first, start, pieces = model.first_timestamp, 0.0, []
        earlier: tuple[int, ...] = ()
        while recording.seconds - start >= model.frame_seconds:
            end = min(start + model.max_seconds, recording.seconds)
            window = piece(recording, start, end)
            [result] = yield [replace(window, earlier=earlier)]
            if earlier and _repeats(result, model):  # which the prompt may have fed
                earlier = ()
                [result] = yield [replace(window, earlier=earlier)]
            recording = replace(recording, language=result.language)
            tokens = [token.id for token in result.nbest[0].tokens]
            if len(tokens) > 2 and min(tokens[-2:]) >= first:  # a segment was left open
                tokens.pop()
                end = start + (tokens[-1] - first) * model.frame_seconds
            drops = any(x.drops_earlier for x in result.attempts) or _repeats(result, model)
            if drops or not self.condition_on_earlier:
                earlier = ()
            elif result.text:
                earlier = (*earlier, *tokens)[-_REMEMBERED:]
            pieces.append(_until(piece(recording, start, end), result))
            start = round(end, 6)
        return pieces


def _repeats(result: Result, model: Model) -> bool:
    text = [x.id for x in result.nbest[0].tokens if x.id < model.first_timestamp]
    return result.nbest[0].looped or bool(repeated_phrases(text, model.vocabulary))


def _until(clip: Clip, result: Result) -> Piece:
    """The part of a window that the next one does not decode again. Only its gaps count."""
    if not result.gaps or not result.text:
        return Piece(clip, result)
    gaps = find_gaps(clip, result.words)
    flags = tuple(flag for flag in result.flags if gaps or flag != "no_text")
    return Piece(clip, replace(result, gaps=gaps, flags=flags))
