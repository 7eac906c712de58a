"""What the two ways of cutting a recording share."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

from asrdecode.core.errors import check_number
from asrdecode.core.result import Result
from asrdecode.data.audio import stretch
from asrdecode.data.voice import FRAME_SECONDS
from asrdecode.decoding.batches import Clip
from asrdecode.models.base import Model


class Piece(NamedTuple):
    clip: Clip
    result: Result


# Yields the pieces to decode next, is sent their results, and returns the pieces that count.
Plan = Generator[list[Clip], list[Result], list[Piece]]


@dataclass(frozen=True, kw_only=True)
class LongAudio(ABC):
    """A way to cut a clip that is longer than `above_seconds` or than the model's window."""

    above_seconds: float = 60.0

    def __post_init__(self) -> None:
        check_number("long_audio.above_seconds", self.above_seconds, 0)

    def check(self, model: Model | type[Model]) -> None:  # noqa: B027
        """Refuse a model that it cannot serve."""

    @abstractmethod
    def _plan(self, recording: Clip, model: Model) -> Plan:
        """Yield the pieces to decode next, be sent their results, and return those that count."""


def piece(recording: Clip, start: float, end: float) -> Clip:
    """`start` and `end` count from the recording's start."""
    utterance = stretch(recording.utterance, start, end, Model.sample_rate)
    voice = recording.voice[round(start / FRAME_SECONDS) : round(end / FRAME_SECONDS)]
    return replace(
        recording, utterance=utterance, seconds=end - start, start=start, known_voice=voice
    )
