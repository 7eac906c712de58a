"""From a stream's samples to its frames, chunk by chunk.

Chunks lie on a fixed grid, so the frames do not depend on the pieces in which audio is fed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import soxr
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core import states as trees
from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.data.voice import voice_in, voiced_seconds
from asrdecode.decoding.batches import encode_waves, plan_batches
from asrdecode.decoding.streaming.settings import Streaming, frames_in
from asrdecode.models.base import Model, long_enough
from asrdecode.scorers.speech import LEAST_VOICE

_BUFFER_CHUNK_MS = 2000
_DETECTOR_LEAD = 2.0  # seconds before a chunk that the voice activity detector hears
_EMBEDDING_REACH = 3  # frames: one more than `CachedEncoder.embed` looks back


class Grid(NamedTuple):
    hop: int  # samples from one frame to the next
    chunk: int  # frames
    left: int  # frames of audio that are read before a chunk
    right: int  # samples that are read past its end; below 0 for a causal encoder
    lookahead: int | None  # of a cache-aware encoder


def grid_for(model: Model, settings: Streaming) -> Grid:
    hop = round(model.frame_seconds * model.sample_rate)
    if encoder := model.cached_encoder:
        lookahead = encoder.lookaheads[0]
        chunk = lookahead + 1
        if settings.chunk_ms is not None:
            chunk = frames_in(settings.chunk_ms, model)
            fitting = (each for each in encoder.lookaheads if each < chunk)
            lookahead = max(fitting, default=min(encoder.lookaheads))
            chunk = max(chunk // (lookahead + 1), 1) * (lookahead + 1)
        grid = Grid(hop, chunk, _EMBEDDING_REACH, encoder.margin - hop, lookahead)
    else:
        chunk = max(frames_in(settings.chunk_ms or _BUFFER_CHUNK_MS, model), 1)
        left, right = (frames_in(each, model) for each in (settings.left_ms, settings.right_ms))
        if not model.frame_synchronous:  # its buffer starts where `GrowingClip` cuts it
            left = right = 0
        grid = Grid(hop, chunk, left, right * hop, None)
    seconds = ((grid.left + grid.chunk) * hop + grid.right) / model.sample_rate
    if seconds > model.max_seconds:
        raise InputError(
            f"stream.chunk_ms and its context make {seconds:g} s, and {model!r} takes "
            f"{model.max_seconds:g} s at once"
        )
    return grid


class Window(NamedTuple):
    wave: Tensor
    skipped: int  # frames at its start that are context
    wanted: int | None  # frames after those; None for all, at the stream's end
    seconds: float  # into the stream at which it ends


class Buffer:
    """The audio of one stream that is still needed, and its encoder's cache."""

    def __init__(self, model: Model, grid: Grid, sample_rate: int) -> None:
        self.grid, self.rate, self.ended = grid, model.sample_rate, False
        self.resampler = None
        if sample_rate != self.rate:
            self.resampler = soxr.ResampleStream(sample_rate, self.rate, 1)
        self.pieces = [np.zeros(0, np.float32)]
        self.first = self.received = 0  # the samples that `pieces` run from and to
        self.frames, self.due = 0, grid.chunk  # that are encoded, and will be after the next chunk
        self.cache: Any = None
        if model.cached_encoder and grid.lookahead is not None:
            self.cache = model.cached_encoder.empty_cache(grid.lookahead)

    def add(self, samples: np.ndarray) -> None:
        self._append(self.resampler.resample_chunk(samples) if self.resampler else samples)

    def end(self, tail_seconds: float) -> None:
        if self.resampler:
            self._append(self.resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        self._append(np.zeros(round(tail_seconds * self.rate), np.float32))
        self.ended = True

    def _append(self, samples: np.ndarray) -> None:
        self.pieces += [samples] if len(samples) else []
        self.received += len(samples)

    def needed(self) -> int:
        """The samples that the next chunk waits for, from the stream's start."""
        return self.due * self.grid.hop + self.grid.right

    def ready(self) -> bool:
        return self.ended or self.received >= self.needed()

    def window(self) -> Window:
        start = max(self.frames - self.grid.left, 0)
        audio = np.concatenate(self.pieces) if len(self.pieces) > 1 else self.pieces[0]
        dropped = min(start * self.grid.hop, self.received) - self.first
        self.pieces, self.first = [audio[dropped:]], self.first + dropped
        end = min(self.needed(), self.received)
        wanted = self.due - self.frames if end == self.needed() else None
        wave = torch.from_numpy(self.pieces[0][: end - self.first])
        return Window(wave, self.frames - start, wanted, end / self.rate)


class Chunk(NamedTuple):
    frames: Tensor  # [time, features]
    seconds: float  # of the stream that it waited for
    last: bool
    voice: np.ndarray | None = None  # the seconds of it in each frame


def encode_chunks(
    model: Model, buffers: Sequence[Buffer], batch_seconds: float, listens: bool = False
) -> list[Chunk]:
    """The next chunk of each buffer. All are ready. A search that `listens` gets the voice."""
    windows = [buffer.window() for buffer in buffers]
    encoder = model.cached_encoder
    frames = [torch.zeros(0, 0)] * len(buffers)
    filled = [at for at, window in enumerate(windows) if len(window.wave)]
    seconds = [len(windows[at].wave) / model.sample_rate for at in filled]
    for places in plan_batches(seconds, len(filled), batch_seconds):
        group = [filled[at] for at in places]
        waves = [long_enough(windows[at].wave) for at in group]
        encoded = encoder.embed(waves) if encoder else encode_waves(model, waves)
        for at, own, length in zip(group, encoded.frames, encoded.lengths.tolist(), strict=True):
            frames[at] = own[windows[at].skipped : length][: windows[at].wanted]
    if encoder and (fed := [at for at, own in enumerate(frames) if len(own)]):
        lengths = torch.tensor([len(frames[at]) for at in fed], device=model.device)
        embedded = Encoded(pad_sequence([frames[at] for at in fed], batch_first=True), lengths)
        cache = trees.concatenate([buffers[at].cache for at in fed])
        output, cache = encoder.step(embedded, cache, buffers[0].grid.lookahead or 0)
        for row, at in enumerate(fed):
            frames[at] = output[row, : len(frames[at])]
            # Copies, or a stream that falls silent would keep the whole batch's memory.
            own = trees.one_utterance(cache, row, len(fed))
            buffers[at].cache = trees.map_tensors(torch.clone, own)
    for buffer, own in zip(buffers, frames, strict=True):
        # An encoder without padding gives a frame too few, which then comes with the next chunk.
        buffer.frames, buffer.due = buffer.frames + len(own), buffer.due + buffer.grid.chunk
    return [
        Chunk(
            own.clone(),
            window.seconds,
            window.wanted is None,
            _voice(model, window, len(own)) if listens and len(own) else None,
        )
        for own, window in zip(frames, windows, strict=True)
    ]


def _voice(model: Model, window: Window, frames: int) -> np.ndarray:
    times = (window.skipped + np.arange(frames + 1)) * model.frame_seconds
    start = max(times[0] - _DETECTOR_LEAD, 0)
    samples = window.wave[round(start * model.sample_rate) : round(times[-1] * model.sample_rate)]
    voice = voiced_seconds(voice_in(samples.numpy()), np.append(start, times) - start)
    return voice[1:] * (voice.sum() >= LEAST_VOICE)
