"""The way of a list of utterances through a recogniser: short clips in batches, and long
recordings in groups."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError, log
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.batches import (
    Clip,
    encode_batches,
    inspect_clips,
    merge_batches,
    plan_batches,
)
from asrdecode.decoding.longform.base import Piece
from asrdecode.decoding.longform.join import join
from asrdecode.decoding.longform.recordings import decode_recordings

if TYPE_CHECKING:
    from asrdecode.recognizer import Recognizer

# A transducer's step waits for its weights to be read, however few its rows, and needs little
# memory. So its search takes this many times the audio that its encoder does.
_SEARCHED_TOGETHER = 4


class Decoded(NamedTuple):
    """A batch's results, by their clips' places in the caller's list. Failures have no times."""

    results: dict[int, Result]
    encode_s: float | None = None
    search_s: float | None = None


class Pipeline:
    def __init__(self, recognizer: "Recognizer", utterances: Sequence[Utterance]) -> None:
        self.recognizer, self.model = recognizer, recognizer.model
        self.limits = recognizer.batch_size, recognizer.batch_seconds
        together = _SEARCHED_TOGETHER if self.model.frame_synchronous and self.model.can_loop else 1
        self.search_limits = recognizer.batch_size, together * recognizer.batch_seconds
        self.failed, self.short, long = dict[int, Result](), list[Clip](), list[Clip]()
        language, size = recognizer.language, recognizer.batch_size
        for clip in inspect_clips(self.model, utterances, language, self.failed.__setitem__):
            (long if self._is_long(clip) else self.short).append(clip)
        self.long = [long[at : at + size] for at in range(0, len(long), size)]

    def plan(self) -> list[list[int]]:
        """The indices that `run` takes together. A group alone is decoded just the same."""
        batches = plan_batches([clip.seconds for clip in self.short], *self.search_limits)
        groups = chain(([self.short[at] for at in batch] for batch in batches), self.long)
        return list(filter(None, [[*self.failed], *([x.index for x in each] for each in groups)]))

    def run(self) -> Iterator[Decoded]:
        yield Decoded(self.failed)
        for batch in chain(self._clips(self.short), map(self._recordings, self.long)):
            for result in batch.results.values():
                if self.recognizer.guard and "loop" in result.flags:
                    log.warning(f"{result.id}: the transcript looped")
            yield batch

    def pieces(self, recording: Clip, around: float | None = None) -> list[Piece]:
        """The pieces that `run` decodes a recording in, each with its result. With a time to look
        `around`, those that have no bearing on it are not decoded, and their results are empty."""
        near = [0.0, recording.seconds]

        def decode(clips: list[Clip]) -> Iterator[tuple[int, Result]]:
            held = (x for x in clips if around is not None and 0 <= around - x.start < x.seconds)
            if (first := next(held, None)) and near == [0, recording.seconds]:
                near[:] = first.start, first.start + first.seconds
            needed = [x for x in clips if near[0] <= x.start + x.seconds / 2 <= near[1]]
            yield from ((x.index, Result(x.utterance.id)) for x in clips)
            yield from (x for batch in self._clips(needed) for x in batch.results.items())

        method = self.recognizer.long_audio
        [found] = decode_recordings([recording], method, self.model, decode, lambda _, x: x)
        if isinstance(found, Result):
            raise InputError(found.error)
        return sorted(found, key=lambda each: each.clip.start)

    def _is_long(self, clip: Clip) -> bool:
        longest = min(self.recognizer.long_audio.above_seconds, self.model.max_seconds)
        return self.model.reads_audio and clip.seconds > longest

    def _clips(self, clips: Sequence[Clip]) -> Iterator[Decoded]:
        failed: dict[int, Result] = {}
        for group in plan_batches([clip.seconds for clip in clips], *self.search_limits):
            own = [clips[at] for at in group]
            if parts := list(encode_batches(self.model, own, *self.limits, failed.__setitem__)):
                batch, began = merge_batches(parts), self._clock()
                results = dict(zip(batch.indices, self.recognizer.decode(batch), strict=True))
                yield Decoded(results, batch.encode_s, self._clock() - began)
        yield Decoded(failed)

    def _clock(self) -> float:
        """It stands still while CUDA graphs are captured."""
        return now(self.model.device) - self.recognizer.searchers.engine.setup_s

    def _recordings(self, recordings: Sequence[Clip]) -> Decoded:
        """Reading the recordings and finding their pauses count as encoding."""
        recognizer, began, search_s = self.recognizer, self._clock(), 0.0

        def decode(pieces: list[Clip]) -> Iterator[tuple[int, Result]]:
            nonlocal search_s
            for batch in self._clips(pieces):
                search_s += batch.search_s or 0
                yield from batch.results.items()

        empty = recognizer.searchers(recognizer.search).detokenizer().empty
        joined = partial(join, empty=empty, nbest=recognizer.search.nbest)
        results = decode_recordings(recordings, recognizer.long_audio, self.model, decode, joined)
        indexed = dict(zip((clip.index for clip in recordings), results, strict=True))
        return Decoded(indexed, self._clock() - began - search_s, search_s)
