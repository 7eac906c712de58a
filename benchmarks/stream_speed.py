"""The streaming search over an hour, and 32 streams together against apart.

Both replay a model's real frames of LibriSpeech, so the encoder costs nothing. There is no guard,
since the samples are not speech.
"""

import gc
import os
from pathlib import Path
from typing import Any

import common
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import asrdecode
from asrdecode.core.heads import Encoded

STREAMS, CHUNK_MS = 32, 2000


class Replay(asrdecode.ModelWrapper):
    """A model that looks its frames up, and audio whose samples are the frames' numbers."""

    def __init__(self, encoded: common.EncodedSet) -> None:
        super().__init__(encoded.model)
        clips = (zip(*batch.encoded, strict=True) for batch in encoded.batches)
        self.frames = torch.cat([frames[:length] for batch in clips for frames, length in batch])
        self.hop = round(16_000 * encoded.model.frame_seconds)

    def encode(self, waves: Any) -> Encoded:
        frames = [self.frames[wave[:: self.hop].long()] for wave in waves]
        return Encoded(pad_sequence(frames, batch_first=True), torch.tensor([*map(len, frames)]))

    def chunk(self, number: int, chunk_ms: int = CHUNK_MS) -> np.ndarray:
        size = 16 * chunk_ms // self.hop
        rows = np.arange(number * size, (number + 1) * size) % len(self.frames)
        return rows.astype(np.float32).repeat(self.hop)


def streamer_for(replay: Replay, scorers: Any, times: list[float], **settings: Any) -> Any:
    recognizer = asrdecode.Recognizer(replay, scorers=scorers, guard=None)
    streamer = asrdecode.Streamer(recognizer, asrdecode.Streaming(right_ms=0, **settings))
    streamer.timer = lambda streams, encode_s, search_s: times.append(search_s)
    return streamer


def resident_mib() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def an_hour(replay: Replay, hotwords: Any) -> None:
    """The hour is one stretch of five minutes, again and again. Beside each chunk a new stream
    searches the same one, which takes the machine's changing speed out of the ratio."""
    common.print_head("Minutes", "Search ms a chunk", "Against a new stream", "Resident MiB")
    old, new = [], []
    scorers = {"hotwords": asrdecode.HotwordGraph(hotwords)}
    streamers = [streamer_for(replay, scorers, x, endpointing=False) for x in (old, new)]
    stream, chunks = streamers[0].open(), 300_000 // CHUNK_MS
    for stretch in range(12):
        fresh = streamers[1].open() if stretch in (0, 5, 11) else None
        del old[:], new[:]
        for number in range(chunks):
            for running in filter(None, (stream, fresh)):
                running.feed(replay.chunk(number))
        if fresh:
            figures = 1000 * float(np.mean(old)), sum(old) / sum(new), round(resident_mib())
            common.print_row(f"{5 * stretch} to {5 * stretch + 5}", *figures)


def together(replay: Replay, lists: Any) -> None:
    common.print_head("Chunk ms", "Hotwords", "Apart ms", "Together ms", "Ratio")
    for chunk_ms, rounds in (CHUNK_MS, 8), (160, 60):
        for name, scorers in ("none", {}), ("100 for each", {"graph": asrdecode.HotwordGraph()}):
            times: list[list[float]] = [[], []]
            streamers = [streamer_for(replay, scorers, x, chunk_ms=chunk_ms) for x in times]
            apart, batch = (
                [x.open(hotwords=words if scorers else ()) for words in lists] for x in streamers
            )
            spacing = len(replay.frames) * replay.hop // (16 * chunk_ms * STREAMS)
            for number in range(rounds + 1):
                audio = [replay.chunk(row * spacing + number, chunk_ms) for row in range(STREAMS)]
                for stream, samples in zip(apart, audio, strict=True):
                    stream.feed(samples)
                streamers[1].feed(dict(zip(batch, audio, strict=True)))
                if number == 0:  # a warm-up, in which the lists are also joined
                    del times[0][:], times[1][:]
            costs = [1000 * sum(seconds) / rounds for seconds in times]
            common.print_row(chunk_ms, name, *map(round, costs), costs[1] / costs[0])


def main() -> None:
    options = common.arguments(__doc__, ["parakeet", "wav2vec2"])
    for name in options.models:
        print(f"\n{name}")
        encoded = common.encode(name, options.data, "librispeech", every=3)
        replay = Replay(encoded)
        lists = [utterance.hotwords for utterance in encoded.utterances[:STREAMS]]
        together(replay, lists)
        an_hour(replay, lists[0])


if __name__ == "__main__":
    main()
