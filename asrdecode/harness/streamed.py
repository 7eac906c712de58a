"""Decoding a manifest's clips as streams, a batch of them at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result, flags_of
from asrdecode.data.audio import audio_seconds, file_rate, read_blocks
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import has_voice
from asrdecode.decoding.streaming.streamer import Stream, Streamer
from asrdecode.metrics.delays import Delays, Display
from asrdecode.metrics.speed import Speed
from asrdecode.text.words import concatenate


@dataclass
class _Playing:
    index: int
    seconds: float
    stream: Stream
    blocks: Iterator[np.ndarray]
    display: Display
    finals: list[Hypothesis] = field(default_factory=list)
    compute_s: float = 0.0
    error: str | None = None


def decode_streamed(
    streamer: Streamer,
    utterances: Sequence[Utterance],
    speed: Speed,
    delays: Delays,
    cache_usage: Callable[[], tuple[int, float]],
) -> Iterator[tuple[int, Result, float | None]]:
    """Each utterance's index, result and share of the time. One that ends makes room at once."""
    recognizer = streamer.recognizer
    waiting = list(enumerate(utterances))[::-1]
    playing: dict[str, _Playing] = {}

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
                seconds = audio_seconds(clip, recognizer.model.sample_rate)
                hotwords = clip.hotwords if recognizer.hotwords else ()
                stream = streamer.open(clip.id, hotwords=hotwords, sample_rate=file_rate(clip))
            except InputError as error:
                yield index, Result(clip.id, error=str(error)), None
                continue
            blocks = read_blocks(clip, streamer.chunk_ms / 1000)
            playing[clip.id] = _Playing(index, seconds, stream, blocks, Display(delays))
            playing[clip.id].compute_s = opening = now(recognizer.model.device) - began
            speed.search_s += opening  # its own hotwords' tables

        audio = {x.stream: block for x in playing.values() if (block := _next(x)) is not None}
        ended = [each.stream for each in playing.values() if each.stream not in audio]
        for update in streamer.feed(audio, finish=ended):
            own, silence = playing[update.id], update.endpoint == "silence"
            own.finals.append(update.final)
            own.display.update(update.final.words, update.partial.words, update.seconds, silence)
            if update.endpoint == "end":
                own.error = own.error or update.error
                speed.audio_s += own.seconds
                yield own.index, _result(own, utterances[own.index]), own.compute_s
                del playing[update.id]


def _next(playing: _Playing) -> np.ndarray | None:
    try:
        return next(playing.blocks, None)
    except InputError as error:
        playing.error = str(error)
        return None


def _result(played: _Playing, utterance: Utterance) -> Result:
    if played.error:
        return Result(utterance.id, error=played.error)
    whole = concatenate(played.finals)
    empty = [] if whole.text else ["no_text" if has_voice(utterance) else "no_speech"]
    return Result(utterance.id, (whole,), played.seconds, flags=flags_of([whole], *empty))
