"""The interface of a way to cut a long recording."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from asrdecode.core.errors import check_number
from asrdecode.core.result import Result
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.retries.base import Retry
from asrdecode.models.base import Model

# Yields the pieces to decode next, is sent their results, and returns the pieces that count.
Cutting = Generator[list[Clip], list[Result], Sequence[tuple[Clip, Result]]]


@dataclass(frozen=True, kw_only=True)
class LongAudio(ABC):
    """A way to cut a long recording into pieces. Subclass it, and define `cut`.

    Args:
        above_seconds: A clip is cut if it is longer than this, or than the model's window.

    Examples:
        >>> class Halves(asrdecode.LongAudio):
        ...     def cut(self, recording, model):
        ...         middle = recording.seconds / 2
        ...         clips = [recording.between(0, middle), recording.between(middle, 2 * middle)]
        ...         results = yield clips
        ...         return list(zip(clips, results))
        >>> recognizer = asrdecode.Recognizer(model, long_audio=Halves(above_seconds=0))
        >>> len(recognizer.transcribe("call.wav").pieces)
        2
    """

    above_seconds: float = 60.0

    def __post_init__(self) -> None:
        check_number("long_audio.above_seconds", self.above_seconds, 0)

    def check(self, model: Model | type[Model]) -> None:  # noqa: B027
        """Refuse a model that it cannot serve."""

    def retries(self) -> list[Retry]:
        """Give the policies that its pieces get after all others."""
        return []

    @abstractmethod
    def cut(self, recording: Clip, model: Model) -> Cutting:
        """Yield lists of pieces to decode, and be sent their results.

        It returns the pieces that make up the recording, each as a pair of a clip and its result.
        """
