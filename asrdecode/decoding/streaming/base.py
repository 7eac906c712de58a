"""The interface between a stream and its way of decoding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.decoding.request import Request
from asrdecode.decoding.streaming.encoder import Buffer

Track = TypeVar("Track")  # what a decoder keeps of one stream between its chunks


class Reading(NamedTuple):
    """What was decoded up to a chunk's end, or up to an endpoint. Times are the stream's."""

    final: Hypothesis  # the words that the decoder will not change
    partial: Hypothesis
    endpoint: str | None
    seconds: float  # of the stream that it waited for
    error: str | None = None
    silent: bool | None = None  # the guard's verdict on non-speech, if the decoder has asked it


class ChunkDecoder(ABC, Generic[Track]):
    """Turns the buffered audio of many streams into hypotheses, a chunk at a time."""

    @abstractmethod
    def start(self, buffer: Buffer, request: Request) -> Track:
        """Begin a stream, whose audio will come into `buffer`."""

    @abstractmethod
    def decode(self, tracks: Sequence[Track]) -> tuple[list[list[Reading]], float]:
        """Decode each track's next chunk. Give its readings, and the seconds that encoding took.

        A chunk has at least one reading, and a stream's last has the endpoint "end".
        """
