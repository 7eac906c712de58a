"""Streams of audio that are decoded as they arrive, alone or many in a batch."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import ArrayLike

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError, check_integer
from asrdecode.core.heads import require_kind
from asrdecode.data.audio import given_samples, mono
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.checks import check_streamable
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.streaming.base import ChunkDecoder
from asrdecode.decoding.streaming.beams import LiveBeams
from asrdecode.decoding.streaming.encoder import Buffer, grid_for
from asrdecode.decoding.streaming.growing import GrowingClips
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.decoding.streaming.updates import Reporter, Update
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.hotwords.lists import parse_phrases


class Stream:
    """One source of live audio, such as a call. `Streamer.open` makes it, and `id` names it.

    Examples:
        >>> import soundfile
        >>> stream = asrdecode.Streamer(asrdecode.Recognizer(model)).open("call")
        >>> for block in soundfile.blocks("call.wav", 1600):
        ...     updates = stream.feed(block)
        >>> stream.finish()[-1].endpoint
        'end'
    """

    def __init__(self, streamer: "Streamer", source: Utterance, sample_rate: int) -> None:
        recognizer, pipeline = streamer.recognizer, streamer.recognizer.pipeline
        model, language = recognizer.model, pipeline.searcher.languages.of(source)
        code = model.language_code(language) if language else None
        request = pipeline.request(Clip(0, source, math.inf, code))
        self.id, self._streamer = source.id, streamer
        self._buffer = Buffer(model, streamer._grid, sample_rate)
        self._track = streamer._decoder.start(self._buffer, request)
        guard = pipeline.searcher.prepared().guard
        self._reporter = Reporter(self.id, self._buffer, guard, recognizer.grammar)

    def __repr__(self) -> str:
        return f"Stream({self.id!r})"

    def feed(self, samples: ArrayLike) -> list[Update]:
        """Add any number of floats or 16-bit integers, `[n]` or `[n, 1 or 2 channels]`. Each whole
        chunk gives an update."""
        return self._streamer.feed({self: samples})

    def finish(self) -> list[Update]:
        """Decode what is left. The last update has the endpoint "end"."""
        return self._streamer.feed({}, finish=[self])


class Streamer:
    """Decodes audio as it arrives, for one stream or for many in a batch. It is not thread-safe.

    Args:
        recognizer: A recogniser whose model gives word times, with no fallback or pass.
        settings: The chunks and the rules for endpoints. The default is `Streaming()`.

    Examples:
        >>> streamer = asrdecode.Streamer(asrdecode.Recognizer(model))
        >>> a, b = streamer.open("a"), streamer.open("b", sample_rate=8000)
        >>> updates = streamer.feed({a: torch.zeros(1600), b: torch.zeros(800)}, finish=[a, b])
        >>> sorted(update.id for update in updates if update.endpoint == "end")
        ['a', 'b']
    """

    def __init__(self, recognizer: Recognizer, settings: Streaming | None = None) -> None:
        if not isinstance(recognizer, Recognizer):
            raise InputError("a Streamer takes a recogniser, as in Streamer(Recognizer(model))")
        model = recognizer.model
        check_streamable(model, vars(recognizer))
        if recognizer.grammar:
            require_kind("a grammar in a stream", ("ctc", "transducer"), model)
        self.recognizer, self.settings = recognizer, settings or Streaming()
        # Is told a batch's streams, and the seconds that its encoding and its search took.
        self.timer: Callable[[Sequence[Stream], float, float], None] | None = None
        self._grid = grid_for(model, self.settings)
        self._decoder: ChunkDecoder[Any]
        if model.frame_synchronous:
            self._decoder = LiveBeams(recognizer.pipeline, self.settings, recognizer.grammar)
        else:
            self._decoder = GrowingClips(recognizer.pipeline, self.settings)
        self._open = WeakValueDictionary[str, Stream]()  # so a stream can simply be dropped
        self._numbers = itertools.count(1)

    @property
    def chunk_ms(self) -> float:
        """The length of a chunk in milliseconds, as the model's frames allow it."""
        return 1000 * self._grid.chunk * self._grid.hop / self.recognizer.model.sample_rate

    @torch.inference_mode()
    def open(
        self,
        id: str | None = None,
        *,
        hotwords: Iterable[str] = (),
        sample_rate: int = 16_000,
        language: str | None = None,
    ) -> Stream:
        """Start a stream.

        Args:
            id: Its name in updates, which no open stream may have. By default it is numbered.
            hotwords: Phrases that are added to the recogniser's list, for this stream alone.
            sample_rate: The rate of the samples that it will be fed.
            language: The language of its speech, which counts as an utterance's own does.
        """
        check_integer("sample_rate", sample_rate, 1000, 1_000_000)
        if isinstance(hotwords, str | None):
            raise InputError(f"hotwords takes a list of phrases, such as [{hotwords or 'Ann'!r}]")
        hotwords = tuple(hotwords)
        parse_phrases(("hotwords", item) for item in hotwords)
        if hotwords and not self.recognizer.hotwords:
            raise InputError("a stream's list of hotwords needs a HotwordGraph among the scorers")
        if id in self._open:
            raise InputError(f"a stream called {id!r} is open already")
        while id is None or id in self._open:
            id = f"stream-{next(self._numbers)}"
        self._open[id] = stream = Stream(
            self, Utterance(id, hotwords=hotwords, lang=language), sample_rate
        )
        return stream

    @torch.inference_mode()
    def feed(
        self, audio: Mapping[Stream, ArrayLike], *, finish: Iterable[Stream] = ()
    ) -> list[Update]:
        """Add samples to any streams, end those in `finish`, and decode their chunks together.

        Each stream's updates are in order. If anything is refused, no stream has changed.
        """
        finish = [finish] if isinstance(finish, Stream) else list(dict.fromkeys(finish))
        streams = list(dict.fromkeys([*audio, *finish]))
        for stream in streams:
            if not isinstance(stream, Stream) or self._open.get(stream.id) is not stream:
                raise InputError(f"{stream!r} has finished, or is not a stream of this streamer")
        checked = {stream: _checked_copy(stream, samples) for stream, samples in audio.items()}
        for stream, samples in checked.items():
            stream._buffer.add(samples)
        for stream in finish:
            stream._buffer.end(self.settings.tail_ms / 1000)
        updates: list[Update] = []
        while streams := [stream for stream in streams if self._has_a_chunk(stream)]:
            updates += self._decode_chunks(streams)
        return updates

    def _has_a_chunk(self, stream: Stream) -> bool:
        return stream.id in self._open and stream._buffer.ready()

    def _decode_chunks(self, streams: Sequence[Stream]) -> list[Update]:
        """Decode the next chunk of each stream, and close those that end with it."""
        device, updates = self.recognizer.model.device, []
        began = now(device)
        chunks, encode_s = self._decoder.decode([stream._track for stream in streams])
        for stream, readings in zip(streams, chunks, strict=True):
            updates += stream._reporter.updates(readings)
            if readings[-1].endpoint == "end":
                del self._open[stream.id]
        if self.timer:
            self.timer(streams, encode_s, now(device) - began - encode_s)
        return updates


def _checked_copy(stream: Stream, samples: ArrayLike) -> np.ndarray:
    """Give the samples as mono floats. They are copied, since a caller may use its array again."""
    samples = np.asarray(samples)
    has_channels = samples.ndim == 2 and samples.shape[1] in (1, 2)
    given_samples(Utterance(stream.id, samples[:, 0] if has_channels else samples))
    return mono(samples, stream.id)
