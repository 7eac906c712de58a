"""Audio files to mono samples. Samples that are given as such need no audio library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asrdecode.core.errors import InputError, blamed_on, warn_once
from asrdecode.data.utterance import Utterance

MAX_HOURS = 48  # of one clip; a stream has no limit
_OVERSHOOT_SECONDS = 0.5  # by which a stretch may run past the end of its file, as in Kaldi
_CANCELLED = 0.1  # of the channels' power is left in their mix, where they are in opposite phase
_LOUDEST = 16  # that a sample on the scale of 1 is taken to be


def source_name(utterance: Utterance) -> str:
    return str(utterance.audio) if isinstance(utterance.audio, str | Path) else utterance.id


def audio_seconds(utterance: Utterance, sample_rate: int) -> float:
    """Measure a clip in its file, since a manifest's duration may be stale."""
    if not isinstance(utterance.audio, str | Path):
        seconds = len(given_samples(utterance)) / sample_rate
    else:
        with _opened(utterance) as (file, _, frames):
            seconds = frames / file.rate
    if seconds > MAX_HOURS * 3600:
        raise InputError(
            f"{source_name(utterance)}: a clip may be {MAX_HOURS} hours long, and this one claims "
            f"{seconds / 3600:.3g}; split it, or if it is shorter, save it again"
        )
    return seconds


def load_audio(utterance: Utterance, sample_rate: int) -> np.ndarray:
    """Read a clip as float32 samples at `sample_rate`, with the channels mixed."""
    if isinstance(utterance.audio, str | Path):
        with _opened(utterance) as (file, first, frames):
            samples, rate = file.read(first, frames), file.rate
    else:
        samples, rate = given_samples(utterance), sample_rate
    if len(samples) == 0:
        early = f" from {utterance.offset:g} s on; is it cut short?" if utterance.offset else ""
        raise InputError(f"{source_name(utterance)}: holds no audio{early}")
    return resample(mono(samples, source_name(utterance), utterance.channel), rate, sample_rate)


def resample(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    if rate == new_rate:
        return samples
    import soxr

    return soxr.resample(samples, rate, new_rate)


def read_blocks(utterance: Utterance, seconds: float) -> Iterator[np.ndarray]:
    """Yield a file's clip in mono blocks of about `seconds`, at the file's own rate."""
    with _opened(utterance) as (file, first, frames):
        if not frames:
            raise InputError(f"{source_name(utterance)}: holds no audio")
        size = max(round(seconds * file.rate), 1)
        for start in range(first, first + frames, size):
            block = file.read(start, min(size, first + frames - start))
            yield mono(block, source_name(utterance), utterance.channel)


def file_rate(utterance: Utterance) -> int:
    with _opened(utterance) as (file, _, _):
        return file.rate


def mono(samples: np.ndarray, name: str, channel: int | None = None) -> np.ndarray:
    """Turn `[frames]` or `[frames, channels]` into new mono float32 samples on the scale of 1."""
    scale = 2**15 if samples.dtype == np.int16 else 1
    samples = samples.astype(np.float32).reshape(len(samples), *samples.shape[1:] or [1]) / scale
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: some samples are NaN or infinite")
    peak = float(np.abs(samples).max(initial=0))
    if peak > _LOUDEST or peak > 1 and (samples == samples.round()).all():
        bits = 16 if peak <= 2**15 * _LOUDEST else 24 if peak <= 2**23 else 32
        warn_once(f"{name}: its samples are past ±1, and are read at {bits}-bit scale")
        samples /= 2 ** (bits - 1)
    if channel is not None:
        if channel >= samples.shape[1]:
            raise InputError(f"{name} has no channel {channel}; they count from 0")
        return samples[:, channel].copy()
    mixed = samples.mean(1)
    if samples.shape[1] == 2 and len(mixed) and mixed.var() < _CANCELLED * samples.var(0).mean():
        warn_once(f"{name}: its channels are in opposite phase, so the second is inverted")
        return (samples[:, 0] - samples[:, 1]) / 2
    return mixed


def stretch(utterance: Utterance, start: float, end: float, sample_rate: int) -> Utterance:
    """Give the part of a clip between two times, without reading it."""
    if isinstance(utterance.audio, str | Path):
        return replace(utterance, offset=(utterance.offset or 0) + start, duration=end - start)
    samples = given_samples(utterance)
    return replace(utterance, audio=samples[round(start * sample_rate) : round(end * sample_rate)])


def given_samples(utterance: Utterance) -> np.ndarray:
    """Check and give the samples of a clip whose audio is not a file."""
    if utterance.audio is None and utterance.logits is not None:
        raise InputError(f"{utterance.id} has logits and no audio; decode it with model=logits")
    with blamed_on(f"{utterance.id}: not readable as audio"):
        samples = np.asarray(utterance.audio)
    if samples.ndim != 1 or samples.dtype.kind != "f" and samples.dtype != np.int16:
        raise InputError(
            f"{utterance.id}: audio in memory must be one channel of floats or 16-bit integers, "
            f"not {samples.dtype} of shape {samples.shape}"
        )
    return samples


def _span(utterance: Utterance, frames: int, rate: int) -> tuple[int, int]:
    """Give the clip's first frame and its length, in a file of so many frames."""
    if utterance.offset is None:
        return 0, frames
    total, end = frames / rate, utterance.offset + (utterance.duration or 0)
    if utterance.offset >= total or end > total + _OVERSHOOT_SECONDS:
        raise InputError(
            f"{utterance.audio}: the clip runs to {end:.2f} s, the file to {total:.2f} s"
        )
    first = int(utterance.offset * rate + 0.5)
    return first, min(frames - first, round((utterance.duration or total) * rate))


@contextmanager
def _opened(utterance: Utterance) -> Iterator[tuple[Any, int, int]]:
    """Open a clip's file, and give it with the clip's first frame and length."""
    from asrdecode.data.sound_files import opened

    with opened(str(utterance.audio)) as file:
        yield file, *_span(utterance, file.frames, file.rate)
