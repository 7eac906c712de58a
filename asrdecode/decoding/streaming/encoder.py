"""From a stream's samples to its frames, chunk by chunk.

Chunks lie on a fixed grid, so the frames do not depend on the pieces in which audio is fed.
"""

import math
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
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import voice_in, voiced_seconds
from asrdecode.decoding.batches import encode_waves, plan_batches
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.streaming.settings import Streaming, frames_in
from asrdecode.models.base import CachedEncoder, Model, long_enough
from asrdecode.scorers.speech import LEAST_VOICE

_BUFFER_CHUNK_MS = 2000
DETECTOR_CONTEXT = 2.0  # seconds beside a stretch that the voice activity detector also hears
_EMBEDDING_REACH = 3  # frames: one more than `CachedEncoder.embed` looks back


class Grid(NamedTuple):
    """Where a stream's chunks lie, and the audio that each is encoded with."""

    hop: int  # samples from one frame to the next
    chunk: int  # frames
    left: int  # frames of audio that are read before a chunk
    right: int  # samples that are read past its end; below 0 for a causal encoder
    lookahead: int | None  # of a cache-aware encoder


def grid_for(model: Model, settings: Streaming) -> Grid:
    """Fit the settings to the model's frames, and to the chunks that its encoder knows."""
    hop = round(model.frame_seconds * model.sample_rate)
    if encoder := model.cached_encoder:
        lookahead = encoder.lookaheads[0]
        chunk = lookahead + 1
        if settings.chunk_ms is not None:
            chunk = frames_in(settings.chunk_ms, model)
            fitting = (trained for trained in encoder.lookaheads if trained < chunk)
            lookahead = max(fitting, default=min(encoder.lookaheads))
            chunk = max(chunk // (lookahead + 1), 1) * (lookahead + 1)
        grid = Grid(hop, chunk, _EMBEDDING_REACH, encoder.margin - hop, lookahead)
    else:
        chunk = max(frames_in(settings.chunk_ms or _BUFFER_CHUNK_MS, model), 1)
        left, right = frames_in(settings.left_ms, model), frames_in(settings.right_ms, model)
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
    """The samples that one chunk is encoded from."""

    wave: Tensor
    skipped: int  # frames at its start that are context
    wanted: int | None  # frames after those; None for all, at the stream's end
    seconds: float  # into the stream at which it ends


class Buffer:
    """The audio of one stream that is still needed, and its encoder's cache."""

    def __init__(self, model: Model, grid: Grid, sample_rate: int) -> None:
        self.grid, self.rate, self.ended = grid, model.sample_rate, False
        self.frame_seconds = model.frame_seconds
        self.resampler = None
        if sample_rate != self.rate:
            self.resampler = soxr.ResampleStream(sample_rate, self.rate, 1)
        self.pieces = [np.zeros(0, np.float32)]
        self.first = self.received = 0  # the samples that `pieces` run from and to
        self.decided = 0  # the frames that the decoder will not read again, but as context
        self.chunk_end = grid.chunk  # the frame at which the next chunk ends
        self.keep_from = math.inf  # the earliest time that `clip` will be asked for
        self.cache: Any = None
        if model.cached_encoder and grid.lookahead is not None:
            self.cache = model.cached_encoder.empty_cache(grid.lookahead)

    @property
    def decided_seconds(self) -> float:
        return self.decided * self.frame_seconds

    def add(self, samples: np.ndarray) -> None:
        self._append(self.resampler.resample_chunk(samples) if self.resampler else samples)

    def end(self, tail_seconds: float) -> None:
        """Take no more samples, after so much silence."""
        if self.resampler:
            self._append(self.resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        self._append(np.zeros(round(tail_seconds * self.rate), np.float32))
        self.ended = True

    def _append(self, samples: np.ndarray) -> None:
        if len(samples):
            self.pieces.append(samples)
            self.received += len(samples)

    def _needed(self) -> int:
        """Count the samples that the next chunk waits for, from the stream's start."""
        return self.chunk_end * self.grid.hop + self.grid.right

    def ready(self) -> bool:
        return self.ended or self.received >= self._needed()

    def next_window(self) -> Window:
        """Give the next chunk with its context, and let go of the audio that nothing needs."""
        start_frame = max(self.decided - self.grid.left, 0)
        start = min(start_frame * self.grid.hop, self.received)
        end = min(self._needed(), self.received)
        audio = np.concatenate(self.pieces) if len(self.pieces) > 1 else self.pieces[0]
        first = round(min(start, self.keep_from * self.rate))
        self.pieces, self.first = [audio[first - self.first :]], first
        wave = torch.from_numpy(self.pieces[0][start - first : end - first])
        wanted = self.chunk_end - self.decided if end == self._needed() else None
        self.chunk_end += self.grid.chunk
        return Window(wave, self.decided - start_frame, wanted, end / self.rate)

    def clip(self, start: float, end: float) -> Clip:
        """Give what is left of the audio between two times, up to the latest window's end."""
        first, last = (max(round(time * self.rate) - self.first, 0) for time in (start, end))
        samples = self.pieces[0][first:last]
        return Clip(0, Utterance("stream", samples), len(samples) / self.rate)


class Chunk(NamedTuple):
    """A stream's next frames."""

    frames: Tensor  # [time, features]
    seconds: float  # of the stream that it waited for
    last: bool
    voice: np.ndarray | None = None  # the seconds of it in each frame


def encode_chunks(
    model: Model, buffers: Sequence[Buffer], batch_seconds: float, with_voice: bool = False
) -> list[Chunk]:
    """Encode the next chunk of each buffer, all of which are ready."""
    windows = [buffer.next_window() for buffer in buffers]
    encoded = _encode_windows(model, windows, batch_seconds)
    if model.cached_encoder and encoded:
        encoded = _through_caches(model.cached_encoder, encoded, buffers)
    chunks = []
    for index, (buffer, window) in enumerate(zip(buffers, windows, strict=True)):
        frames = encoded.get(index, torch.zeros(0, 0))
        # An encoder without padding gives a frame too few, which then comes with the next chunk.
        buffer.decided += len(frames)
        voice = _voice(model, window, len(frames)) if with_voice and len(frames) else None
        chunks.append(Chunk(frames.clone(), window.seconds, window.wanted is None, voice))
    return chunks


def _encode_windows(
    model: Model, windows: Sequence[Window], batch_seconds: float
) -> dict[int, Tensor]:
    """Give the frames of each window that has any, by its index and without its context.

    A cache-aware encoder only embeds them here.
    """
    encoder, encoded = model.cached_encoder, {}
    filled = [index for index, window in enumerate(windows) if len(window.wave)]
    seconds = [len(windows[index].wave) / model.sample_rate for index in filled]
    for places in plan_batches(seconds, len(filled), batch_seconds):
        batch = [filled[place] for place in places]
        waves = [long_enough(windows[index].wave) for index in batch]
        frames, lengths = encoder.embed(waves) if encoder else encode_waves(model, waves)
        for index, row, length in zip(batch, frames, lengths.tolist(), strict=True):
            encoded[index] = row[windows[index].skipped : length][: windows[index].wanted]
    return {index: encoded[index] for index in filled if len(encoded[index])}


def _through_caches(
    encoder: CachedEncoder, embedded: dict[int, Tensor], buffers: Sequence[Buffer]
) -> dict[int, Tensor]:
    """Run a cache-aware encoder's layers on embedded frames, and renew their buffers' caches."""
    padded = pad_sequence(list(embedded.values()), batch_first=True)
    lengths = torch.tensor([*map(len, embedded.values())], device=padded.device)
    cache = trees.concatenate([buffers[index].cache for index in embedded])
    output, cache = encoder.step(Encoded(padded, lengths), cache, buffers[0].grid.lookahead or 0)
    encoded = {}
    for row, index in enumerate(embedded):
        encoded[index] = output[row, : len(embedded[index])]
        # Copies, or a stream that falls silent would keep the whole batch's memory.
        stream_cache = trees.one_utterance(cache, row, len(embedded))
        buffers[index].cache = trees.map_tensors(torch.clone, stream_cache)
    return encoded


def _voice(model: Model, window: Window, frames: int) -> np.ndarray:
    """Measure the voice in each frame of a chunk. Too little of it counts as none."""
    times = (window.skipped + np.arange(frames + 1)) * model.frame_seconds
    start = max(times[0] - DETECTOR_CONTEXT, 0)
    samples = window.wave[round(start * model.sample_rate) : round(times[-1] * model.sample_rate)]
    voice = voiced_seconds(voice_in(samples.numpy()), np.append(start, times) - start)
    return voice[1:] if voice.sum() >= LEAST_VOICE else np.zeros(frames)
