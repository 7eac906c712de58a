"""Whisper's own way: each window starts where the last whole segment of the one before ended."""

from dataclasses import dataclass, replace

from asrdecode.core.errors import InputError, check_flag
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.longform.base import LongAudio, Plan, piece
from asrdecode.models.base import Model

_REMEMBERED = 512  # tokens, which is more than a prompt holds


@dataclass(frozen=True, kw_only=True)
class SequentialWindows(LongAudio):
    """A recording's windows come one after another, so only different recordings share a batch."""

    condition_on_earlier: bool = True
    """Prompt each window with what was written before it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("long_audio.condition_on_earlier", self.condition_on_earlier)

    def check(self, model: Model | type[Model]) -> None:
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
