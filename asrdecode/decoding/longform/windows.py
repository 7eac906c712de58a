"""Whisper's own way: each window starts where the last whole segment of the one before ended."""

from dataclasses import dataclass, replace

from asrdecode.core.errors import InputError, check_flag
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.longform.base import LongAudio, Plan, piece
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
        first, start = model.first_timestamp, 0.0
        earlier: tuple[int, ...] = ()
        while recording.seconds - start >= model.frame_seconds:
            end = min(start + model.max_seconds, recording.seconds)
            [result] = yield [replace(piece(recording, start, end), earlier=earlier)]
            recording = replace(recording, language=result.language)
            tokens = [token.id for token in result.nbest[0].tokens]
            if len(tokens) > 2 and min(tokens[-2:]) >= first:  # a segment was left open
                tokens.pop()
                end = start + (tokens[-1] - first) * model.frame_seconds
            if not self.condition_on_earlier or any(x.drops_earlier for x in result.attempts):
                earlier = ()
            elif result.text:
                earlier = (*earlier, *tokens)[-_REMEMBERED:]
            start = round(end, 6)
