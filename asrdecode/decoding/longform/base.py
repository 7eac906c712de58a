"""What the two ways of cutting a recording share."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, replace

from asrdecode.core.errors import check_number
from asrdecode.core.result import Result
from asrdecode.data.audio import stretch
from asrdecode.decoding.batches import Clip
from asrdecode.models.base import Model

# Yields the pieces to decode next, and is sent their results.
Plan = Generator[list[Clip], list[Result], None]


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
        """Yield the pieces to decode next, and be sent their results."""


def piece(recording: Clip, start: float, end: float) -> Clip:
    utterance = stretch(recording.utterance, start, end, Model.sample_rate)
    return replace(recording, utterance=utterance, seconds=end - start, start=start)
