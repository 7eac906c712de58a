"""Where a clip holds a voice, by Silero's voice activity detector, and where it has any sound."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from asrdecode.core.errors import InputError
from asrdecode.data.audio import audio_seconds, load_audio, stretch
from asrdecode.data.utterance import Utterance

_RATE, _FRAME = 16_000, 512
FRAME_SECONDS = _FRAME / _RATE
_BLOCK_FRAMES = 1875  # a minute, which is all that is ever in memory
_SYLLABLE_FRAMES = 6
_OPENING_FRAMES = 40  # within which most clips of speech have a syllable
_VOICED = 0.5  # the detector's own threshold for a frame
# Music sets the detector off for a moment, with up to 0.89 over a syllable, but never for more
# than a sixth of its energy.
_SURE, _VOICED_SHARE = 0.95, 0.25
_QUIET_DB, _QUIET_FRAMES = 20, 31  # a second this far below the rest is heard again by itself
_CREST = 16  # the peaks of speech are less than this many times its loudest syllable's RMS
_SILENT = 2.0**-32  # the energy of half a step of 16-bit audio
_BANDS = [1, 8, 16, 24, 32, 48, 64, 96, 128, 192]  # the first bin of each, at 31 Hz a bin
_CHANGE_DB, _CHANGE_FRAMES = 4, 8  # from one quarter of a second to the next
_SOUND_FRAMES = 47  # a second and a half


class Activity(NamedTuple):
    """What the detector heard in each frame of `FRAME_SECONDS`."""

    voice: np.ndarray  # a probability
    energy: np.ndarray
    changing: np.ndarray  # whether the spectrum changes, as it does not in silence, hum or hiss


def detect(utterance: Utterance) -> Activity:
    """Run the detector over a clip."""
    blocks = [(_voice(framed), _energy(framed), _changing(framed)) for framed in _blocks(utterance)]
    return Activity(*map(np.concatenate, zip(*blocks, strict=True)))


def _blocks(utterance: Utterance) -> Iterator[np.ndarray]:
    """Read a clip a minute at a time, as [frames, samples]."""
    seconds, block = audio_seconds(utterance, _RATE), _BLOCK_FRAMES * FRAME_SECONDS
    frames = _frames_in(seconds)
    for first in range(0, frames, _BLOCK_FRAMES):
        start, count = first * FRAME_SECONDS, min(frames - first, _BLOCK_FRAMES)
        samples = load_audio(stretch(utterance, start, min(start + block, seconds), _RATE), _RATE)
        yield _framed(samples, count)


def voice_in(samples: np.ndarray) -> np.ndarray:
    """Give each frame's probability of a voice."""
    return _voice(_framed(samples, _frames_in(len(samples) / _RATE)))


def energy_in(samples: np.ndarray) -> np.ndarray:
    """Give each frame's energy."""
    return _energy(_framed(samples, _frames_in(len(samples) / _RATE)))


def _frames_in(seconds: float) -> int:
    return max(math.ceil(seconds / FRAME_SECONDS - 0.5), 1)


def _framed(samples: np.ndarray, frames: int) -> np.ndarray:
    padded = np.pad(samples, (0, max(frames * _FRAME - len(samples), 0)))
    return padded[: frames * _FRAME].reshape(frames, _FRAME)


def _energy(framed: np.ndarray) -> np.ndarray:
    return framed.var(1, dtype=np.float64)


def _voice(framed: np.ndarray) -> np.ndarray:
    """Run the detector, and again on each quiet stretch by itself."""
    energy, voice = _energy(framed), _heard(framed, len(framed))
    for start, end in quiet_stretches(energy):
        if energy[start:end].max() > _SILENT:
            closer = _voice(framed[start:end])
            if is_surely_voiced(closer):  # and not just a breath, made loud
                voice[start:end] = np.maximum(voice[start:end], closer)
    return voice


def _heard(framed: np.ndarray, frames: int) -> np.ndarray:
    """Run the detector once over the first `frames`.

    It misses quiet speech, so it always hears the same peak. A click does not count as that peak.
    """
    samples = without_clicks(framed.ravel())
    peak = max(float(np.abs(samples).max()), 1e-6)
    return _detector().audio_forward(samples[: frames * _FRAME] / peak * 0.5)


def without_clicks(samples: np.ndarray) -> np.ndarray:
    """Cut off the peaks that are far above any syllable. Speech has none, and stays as it is.

    A drifting offset counts as a level here, so that the speech which rides on it is not cut.
    """
    centre = samples.mean()
    framed = _framed(samples - centre, _frames_in(len(samples) / _RATE))
    limit = _CREST * math.sqrt(_sustained(np.square(framed).mean(1)).max())
    return samples.clip(centre - limit, centre + limit)


def _sustained(energy: np.ndarray) -> np.ndarray:
    """Give the energy without what is too short for a syllable."""
    return np.sort(sliding_window_view(np.pad(energy, 2, mode="reflect"), 5))[:, 2]  # the median


def is_quiet(energy: np.ndarray, decibels: float = _QUIET_DB) -> np.ndarray:
    """Say for each frame whether it is so far below the loudest syllable."""
    level = _sustained(energy)
    return level < level.max() / 10 ** (decibels / 10)


def quiet_stretches(energy: np.ndarray, decibels: float = _QUIET_DB) -> list[tuple[int, int]]:
    """Give the frames at which each quiet stretch of a second or more starts and ends."""
    edges = np.flatnonzero(np.diff(is_quiet(energy, decibels), prepend=False, append=False))
    stretches = edges.reshape(-1, 2).tolist()
    return [(start, end) for start, end in stretches if end - start >= _QUIET_FRAMES]


def _changing(framed: np.ndarray) -> np.ndarray:
    """Say for each frame whether some band is louder or softer after it than before it."""
    spectrum = np.abs(np.fft.rfft(framed * np.hanning(_FRAME))) ** 2 / _FRAME**2
    bands = np.add.reduceat(spectrum, _BANDS, axis=1)
    bands += _SILENT + 1e-5 * bands.sum(1, keepdims=True)  # what a tone leaks is no change
    padded = np.pad(bands, ((_CHANGE_FRAMES, _CHANGE_FRAMES - 1), (0, 0)), mode="reflect")
    levels = 10 * np.log10(sliding_window_view(padded, _CHANGE_FRAMES, axis=0).mean(2))
    return np.abs(levels[_CHANGE_FRAMES:] - levels[:-_CHANGE_FRAMES]).max(1) > _CHANGE_DB


def has_sound(activity: Activity) -> np.ndarray:
    """Say for each frame whether the sound around it keeps changing. One click does not."""
    return moving_mean(activity.changing, _SOUND_FRAMES) > 0.5


def voiced_seconds(voice: np.ndarray, times: ArrayLike) -> np.ndarray:
    """Measure how much voice lies between each of these times and the next."""
    heard = np.append(0, np.cumsum(voice >= _VOICED)) * FRAME_SECONDS
    return np.diff(np.interp(np.asarray(times), np.arange(len(heard)) * FRAME_SECONDS, heard))


def voiced_span(voice: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """Trim the silence from both ends of a stretch that has some voice."""
    times = np.flatnonzero(voice >= _VOICED) * FRAME_SECONDS
    first, last = times[(times + FRAME_SECONDS > start) & (times < end)][[0, -1]].tolist()
    return round(max(first, start), 3), round(min(last + FRAME_SECONDS, end), 3)


def has_voice(utterance: Utterance) -> bool:
    """Say whether a clip has one sure syllable, or a voice in a good share of its energy."""
    blocks = []
    try:
        for framed in _blocks(utterance):
            if is_surely_voiced(_heard(framed, _OPENING_FRAMES)):  # which spares it the rest
                return True
            blocks.append((_voice(framed), _energy(framed)))
    except InputError:  # a file that was read whole, but ends before its header says
        return True
    voice, energy = map(np.concatenate, zip(*blocks, strict=True))
    return is_surely_voiced(voice) or bool(voice @ energy > _VOICED_SHARE * energy.sum())


def has_quiet_voice(utterance: Utterance, energy: np.ndarray, decibels: float) -> bool:
    """Say whether a stretch that is so far below the rest has a sure syllable.

    The detector hears only those stretches, which is a small part of most clips.
    """
    if not (stretches := quiet_stretches(energy, decibels)):
        return False
    framed = _framed(load_audio(utterance, _RATE), len(energy))
    return any(is_surely_voiced(_voice(framed[start:end])) for start, end in stretches)


def is_surely_voiced(voice: np.ndarray) -> bool:
    return bool(moving_mean(voice, _SYLLABLE_FRAMES).max() >= _SURE)


def moving_mean(values: np.ndarray, frames: int) -> np.ndarray:
    """Give the centred mean over so many frames, with zeros beyond both ends."""
    return np.convolve(values, np.full(frames, 1 / frames))[(frames - 1) // 2 :][: len(values)]


@cache
def _detector() -> Any:
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad  # the import sets torch to one thread

    torch.set_num_threads(threads)
    return load_silero_vad(sequence=True)
