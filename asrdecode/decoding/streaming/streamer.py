"""Streams of audio that are decoded as they arrive, alone or many in a batch."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import ArrayLike

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError, check_integer, log
from asrdecode.core.heads import require_kind
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.data.audio import given_samples, mono
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.batches import encode_batches
from asrdecode.decoding.checks import check_streamable
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.grammar import InsideGrammar
from asrdecode.decoding.streaming.beams import LiveBeam, Progress, search_together, share_tables
from asrdecode.decoding.streaming.encoder import Buffer, Chunk, encode_chunks, grid_for
from asrdecode.decoding.streaming.growing import GrowingClip
from asrdecode.decoding.streaming.settings import Streaming, rules_for
from asrdecode.decoding.streaming.transcript import Transcript
from asrdecode.scorers.hotwords.lists import parse_phrases
from asrdecode.scorers.length import LengthBonus
from asrdecode.scorers.speech import SPEECH, SpeechBonus
from asrdecode.search.strategies import has_speech_bonus

if TYPE_CHECKING:
    from asrdecode.recognizer import Recognizer


@dataclass(frozen=True)
class Update:
    """What a chunk of audio has changed in a stream's transcript.

    The transcript is the `final` of each update, one after the other.

    Args:
        id: The stream's id.
        final: Words that will not change. Each is handed out once.
        partial: The best guess at what follows them. It replaces the last partial.
        endpoint: Why a segment ends with `final`: silence, idle, length, loop, or end for the
            stream's end. It is None while the segment goes on.
        seconds: The audio that this update had to wait for.
        error: Why the stream has ended by itself, or None.

    Example:
        >>> stream = asrdecode.Streamer(asrdecode.Recognizer(model)).open()
        >>> updates = stream.feed(torch.zeros(16_000)) + stream.finish()
        >>> text = " ".join(update.final.text for update in updates)
    """

    id: str
    final: Hypothesis
    partial: Hypothesis
    endpoint: str | None
    seconds: float
    error: str | None = None


class Stream:
    """One source of live audio, such as a call. `Streamer.open` makes it, and `id` names it.

    Example:
        >>> import soundfile
        >>> stream = asrdecode.Streamer(asrdecode.Recognizer(model)).open("call")
        >>> for block in soundfile.blocks("call.wav", 1600):
        ...     updates = stream.feed(block)
        >>> stream.finish()[-1].endpoint
        'end'
    """

    def __init__(
        self, streamer: "Streamer", id: str, hotwords: tuple[str, ...], sample_rate: int
    ) -> None:
        model, searcher = streamer.recognizer.model, streamer.recognizer.pipeline.searcher
        self.id, self._streamer, utterance = id, streamer, Utterance(id, hotwords=hotwords)
        self._buffer = Buffer(model, streamer._grid, sample_rate)
        request = streamer._request(Clip(0, utterance, math.inf))
        detokenize, language = searcher.detokenizer(request), streamer.recognizer.language
        if not model.frame_synchronous:
            code = model.language_code(language) if language else None
            guarded = getattr(streamer.recognizer.guard, "no_speech", False)
            self._clip = GrowingClip(
                model, self._buffer, streamer.settings, detokenize, utterance, code, guarded
            )
            return
        scorers = searcher.scorer_set([request], model, None)
        strategy = request.search.prepare(searcher.prepared().setup)
        self._beam = LiveBeam(model, scorers, strategy, streamer._rules)
        self._transcript = Transcript(
            detokenize, scorers.names, streamer.recognizer.pipeline.rescoring
        )

    def __repr__(self) -> str:
        return f"Stream({self.id!r})"

    def feed(self, samples: ArrayLike) -> list[Update]:
        """Add any number of floats or 16-bit integers, `[n]` or `[n, 1 or 2 channels]`. Each whole
        chunk gives an update."""
        return self._streamer.feed({self: samples})

    def finish(self) -> list[Update]:
        """Decode what is left. The last update has the endpoint "end"."""
        return self._streamer.feed({}, finish=[self])

    def _updates(self, progress: Progress, chunk: Chunk, error: str | None) -> Iterator[Update]:
        transcript, beam, empty = self._transcript, self._beam, self._transcript.detokenize.empty
        transcript.extend(progress)
        if progress.endpoint:
            final, frame = transcript.close(progress)
            beam.restart(frame)
            yield Update(self.id, final, empty, progress.endpoint, chunk.seconds)
            if chunk.last and not beam.has_work():
                yield from self._updates(beam.progress(), chunk, error)
        elif chunk.last:
            final, _ = transcript.close(progress, chunk.seconds)
            yield Update(self.id, final, empty, "end", chunk.seconds, error)
        else:
            yield Update(self.id, *transcript.settled(progress), None, chunk.seconds)


class Streamer:
    """Decodes audio as it arrives, for one stream or for many in a batch. It is not thread-safe.

    Args:
        recognizer: A recogniser whose model gives word times, with no fallback or pass.
        settings: The chunks and the rules for endpoints. The default is `Streaming()`.

    Example:
        >>> streamer = asrdecode.Streamer(asrdecode.Recognizer(model))
        >>> a, b = streamer.open("a"), streamer.open("b", sample_rate=8000)
        >>> updates = streamer.feed({a: torch.zeros(1600), b: torch.zeros(800)}, finish=[a, b])
        >>> sorted(update.id for update in updates if update.endpoint == "end")
        ['a', 'b']
    """

    def __init__(self, recognizer: "Recognizer", settings: Streaming | None = None) -> None:
        if not hasattr(recognizer, "pipeline"):
            raise InputError("a Streamer takes a recogniser, as in Streamer(Recognizer(model))")
        model = recognizer.model
        check_streamable(model, vars(recognizer))
        self.recognizer, self.settings = recognizer, settings or Streaming()
        self._grid, self._rules = grid_for(model, self.settings), rules_for(self.settings, model)
        setup, search = recognizer.pipeline.searcher.prepared().setup, recognizer.search
        self._scorers: dict[str, Any] = {}  # that a stream has beyond the recogniser's
        if recognizer.grammar:
            require_kind("a grammar in a stream", ("ctc", "transducer"), model)
            self._scorers |= InsideGrammar(recognizer.grammar, setup).constraints
        if self.settings.token_bonus and not setup.greedy:
            self._scorers["(stream)"] = LengthBonus(self.settings.token_bonus)
        if has_speech_bonus(search, model) and not model.cached_encoder:
            self._scorers[SPEECH] = SpeechBonus(search.speech_bonus, [np.zeros(1)])
        self._open = WeakValueDictionary[str, Stream]()  # so a stream can simply be dropped
        self._numbers, self._newcomers, self._warned = itertools.count(1), False, False
        # Is told a batch's streams, and the seconds that its encoding and its search took.
        self.timer: Callable[[Sequence[Stream], float, float], None] | None = None

    def _request(self, clip: Clip) -> Request:
        request = self.recognizer.pipeline.request(clip)
        return replace(request, scorers={**request.scorers, **self._scorers})

    @property
    def chunk_ms(self) -> float:
        """The length of a chunk in milliseconds, as the model's frames allow it."""
        return 1000 * self._grid.chunk * self._grid.hop / self.recognizer.model.sample_rate

    @torch.inference_mode()
    def open(
        self, id: str | None = None, *, hotwords: Iterable[str] = (), sample_rate: int = 16_000
    ) -> Stream:
        """Start a stream.

        Args:
            id: Its name in updates, which no open stream may have. By default it is numbered.
            hotwords: Phrases that are added to the recogniser's list, for this stream alone.
            sample_rate: The rate of the samples that it will be fed.
        """
        check_integer("sample_rate", sample_rate, 1000, 1_000_000)
        if isinstance(hotwords, str | None):
            raise InputError(f"hotwords takes a list of phrases, such as [{hotwords or 'Ann'!r}]")
        hotwords = tuple(hotwords)
        parse_phrases(("hotwords", item) for item in hotwords)
        if hotwords and not self.recognizer.hotwords and not self._warned:
            self._warned = True
            log.warning("a stream's list of hotwords needs a HotwordGraph among the scorers")
        if id in self._open:
            raise InputError(f"a stream called {id!r} is open already")
        while id is None or id in self._open:
            id = f"stream-{next(self._numbers)}"
        self._open[id] = stream = Stream(self, id, hotwords, sample_rate)
        self._newcomers = True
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
        checked = {stream: _samples(stream, samples) for stream, samples in audio.items()}
        for stream, samples in checked.items():
            stream._buffer.add(samples)
        for stream in finish:
            stream._buffer.end(self.settings.tail_ms / 1000)
        updates: list[Update] = []
        while streams := [x for x in streams if x.id in self._open and x._buffer.ready()]:
            again = not self.recognizer.model.frame_synchronous
            updates += self._decode_again(streams) if again else self._decode(streams)
        return updates

    def _decode(self, streams: Sequence[Stream]) -> list[Update]:
        """One chunk of each."""
        model = self.recognizer.model
        began, buffers = now(model.device), [stream._buffer for stream in streams]
        chunks = encode_chunks(
            model, buffers, self.recognizer.batch_seconds, SPEECH in self._scorers
        )
        encoded = now(model.device)
        updates = list(self._search(streams, chunks))
        if self.timer:
            self.timer(streams, encoded - began, now(model.device) - encoded)
        return updates

    def _decode_again(self, streams: Sequence[Stream]) -> list[Update]:
        """Each one's buffer, with one more chunk."""
        recognizer, model, results = self.recognizer, self.recognizer.model, dict[int, Result]()
        began, encode_s = now(model.device), 0.0
        clips = [clip for at, x in enumerate(streams) if (clip := x._clip.next_clip(at))]
        sizes = recognizer.batch_size, recognizer.batch_seconds
        for batch in encode_batches(model, clips, *sizes, results.__setitem__):
            requests = [
                replace(self._request(clip), prefix=streams[clip.index]._clip.prefix)
                for clip in batch.clips
            ]
            found = recognizer.pipeline.decode(batch, requests)
            results.update(zip(batch.indices, found, strict=True))
            encode_s += batch.encode_s
        updates = []
        for at, stream in enumerate(streams):
            final, partial, endpoint = stream._clip.read(result := results.get(at))
            if error := result.error if result else None:
                endpoint = "end"
            if endpoint == "end":
                del self._open[stream.id]
            seconds = stream._clip.window.seconds
            updates.append(Update(stream.id, final, partial, endpoint, seconds, error))
        if self.timer:
            self.timer(streams, encode_s, now(model.device) - began - encode_s)
        return updates

    def _search(self, streams: Sequence[Stream], chunks: Sequence[Chunk]) -> Iterator[Update]:
        if self._newcomers:
            share_tables([stream._beam for stream in self._open.values()])
            self._newcomers = False
        working = []
        for stream, chunk in zip(streams, chunks, strict=True):
            error = None
            if chunk.frames.isnan().any():
                error = f"{stream.id}: the encoder overflowed before {chunk.seconds:.2f} s"
                chunk = Chunk(chunk.frames[:0], chunk.seconds, last=True)
            if chunk.last:
                del self._open[stream.id]
            stream._beam.receive(chunk.frames, chunk.voice)
            if stream._beam.has_work():
                working.append((stream, chunk))
            else:
                yield from stream._updates(stream._beam.progress(), chunk, error)
        while working:  # again for those that reach an endpoint inside their chunk
            beams = [stream._beam for stream, _ in working]
            for at, progress in search_together(beams, self.recognizer.engine):
                stream, chunk = working[at]
                yield from stream._updates(progress, chunk, None)
            working = [(stream, chunk) for stream, chunk in working if stream._beam.has_work()]


def _samples(stream: Stream, given: ArrayLike) -> np.ndarray:
    """A copy, since a caller may use its buffer again."""
    given = np.asarray(given)
    stereo = given.ndim == 2 and given.shape[1] in (1, 2)
    given_samples(Utterance(stream.id, given[:, 0] if stereo else given))
    return mono(given, stream.id)
