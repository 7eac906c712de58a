"""Decoding a manifest's clips as streams, a batch of them at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError
from asrdecode.core.result import Result, flags_of
from asrdecode.data.audio import audio_seconds, file_rate, read_blocks
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import has_voice
from asrdecode.decoding.retries.grammar import OUTSIDE
from asrdecode.decoding.streaming.updates import Update
from asrdecode.metrics.delays import Delays, Display
from asrdecode.metrics.speed import Speed
from asrdecode.streamer import Stream, Streamer
from asrdecode.text.scripts import join_words
from asrdecode.text.words import concatenate


class History(NamedTuple):
    """What a clip's stream has shown, for its row."""

    partials: list[dict[str, Any]]  # one for each update
    word_times: list[dict[str, float]]  # one for each final word


class _Playback:
    """A clip that is being played into a stream, and the updates that it has had."""

    def __init__(self, index: int, clip: Utterance, streamer: Streamer, delays: Delays) -> None:
        self.index, self.clip, self.recognizer = index, clip, streamer.recognizer
        self.seconds = audio_seconds(clip, self.recognizer.model.sample_rate)
        hotwords = clip.hotwords if self.recognizer.hotwords else ()
        self.stream = streamer.open(
            clip.id, hotwords=hotwords, sample_rate=file_rate(clip), language=clip.lang
        )
        self.blocks, self.display = read_blocks(clip, streamer.chunk_ms / 1000), Display(delays)
        self.updates: list[Update] = []
        self.error: str | None = None
        self.compute_s = 0.0

    def next_block(self) -> np.ndarray | None:
        """Read on, or give None at the clip's end or where it cannot be read."""
        try:
            return next(self.blocks, None)
        except InputError as error:
            self.error = str(error)
            return None

    def receive(self, update: Update) -> None:
        self.updates.append(update)
        self.error = self.error or update.error
        silence = update.endpoint == "silence"
        self.display.update(update.final.words, update.partial.words, update.seconds, silence)

    def history(self) -> History:
        partials = [
            {
                "seconds": round(update.seconds, 3),
                "final": update.final.text,
                "partial": update.partial.text,
            }
            for update in self.updates
        ]
        times = [
            {"shown": round(shown, 3), "final": round(final, 3)}
            for shown, final in self.display.times
        ]
        return History(partials, times)

    def result(self) -> Result:
        """Join the updates, as the pieces of a long recording are joined."""
        if self.error:
            return Result(self.clip.id, error=self.error)
        whole = concatenate([update.final for update in self.updates])
        gaps = tuple(gap for update in self.updates for gap in update.gaps)
        flags = {flag for update in self.updates for flag in update.flags} - {"no_speech"}
        if not whole.text:
            flags.add("no_text" if gaps or has_voice(self.clip) else "no_speech")
        slots = None
        if self.recognizer.grammar:
            segments = [update.slots for update in self.updates if update.slots]
            names = dict.fromkeys(name for segment in segments for name in segment)
            slots = {
                name: join_words(segment.get(name, "") for segment in segments) for name in names
            }
            if not whole.text:
                flags.add(OUTSIDE)
        ordered = flags_of((), *sorted(flags))
        return Result(self.clip.id, (whole,), self.seconds, flags=ordered, gaps=gaps, slots=slots)


def decode_streamed(
    streamer: Streamer,
    utterances: Sequence[Utterance],
    speed: Speed,
    delays: Delays,
    cache_usage: Callable[[], tuple[int, float]],
    on_end: Callable[[int, History], None],
) -> Iterator[tuple[int, Result, float | None]]:
    """Yield each utterance's index, result and share of the time. One that ends makes room.

    `on_end` is told the index and the history of each stream that has been played.
    """
    recognizer = streamer.recognizer
    waiting = list(enumerate(utterances))[::-1]
    playing: dict[str, _Playback] = {}

    def timer(streams: Sequence[Stream], encode_s: float, search_s: float) -> None:
        hits, overhead_s = cache_usage()
        encode_s -= overhead_s
        speed.add(len(streams), encode_s, search_s, hits)
        for stream in streams:
            playing[stream.id].compute_s += (encode_s + search_s) / len(streams)

    streamer.timer = timer
    while waiting or playing:
        while waiting and len(playing) < recognizer.batch_size:
            (index, clip), began = waiting.pop(), now(recognizer.model.device)
            try:
                playing[clip.id] = playback = _Playback(index, clip, streamer, delays)
            except InputError as error:
                yield index, Result(clip.id, error=str(error)), None
                continue
            playback.compute_s = now(recognizer.model.device) - began
            speed.search_s += playback.compute_s  # for the tables of its own hotwords

        blocks = {playback.stream: playback.next_block() for playback in playing.values()}
        audio = {stream: block for stream, block in blocks.items() if block is not None}
        ended = [stream for stream in blocks if stream not in audio]
        for update in streamer.feed(audio, finish=ended):
            playing[update.id].receive(update)
            if update.endpoint == "end":
                playback = playing.pop(update.id)
                speed.audio_s += playback.seconds
                on_end(playback.index, playback.history())
                yield playback.index, playback.result(), playback.compute_s
