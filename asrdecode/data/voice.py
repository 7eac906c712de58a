"""Where a clip holds a voice, by Silero's voice activity detector."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from asrdecode.core.errors import InputError
from asrdecode.data.audio import audio_seconds, load_audio, stretch
from asrdecode.data.utterance import Utterance

_RATE, _FRAME = 16_000, 512
FRAME_SECONDS = _FRAME / _RATE
_BLOCK_FRAMES = 1875  # a minute, which is all that is ever in memory
_SYLLABLE_FRAMES = 6
_VOICED = 0.5  # the detector's own threshold for a frame
# Music sets the detector off for a moment, with up to 0.89 over a syllable, but never for more
# than a sixth of its energy.
_SURE, _VOICED_SHARE = 0.95, 0.25


class Activity(NamedTuple):
    """What the detector heard in each frame of `FRAME_SECONDS`."""

    voice: np.ndarray  # a probability
    energy: np.ndarray


def detect(utterance: Utterance) -> Activity:
    """Run the detector over a clip, of which it reads a minute at a time."""
    seconds, block = audio_seconds(utterance, _RATE), _BLOCK_FRAMES * FRAME_SECONDS
    frames, blocks = _frames_in(seconds), []
    for first in range(0, frames, _BLOCK_FRAMES):
        start, count = first * FRAME_SECONDS, min(frames - first, _BLOCK_FRAMES)
        samples = load_audio(stretch(utterance, start, min(start + block, seconds), _RATE), _RATE)
        blocks.append(_detect(samples, count))
    return Activity(*map(np.concatenate, zip(*blocks, strict=True)))


def voice_in(samples: np.ndarray) -> np.ndarray:
    """Give each frame's probability of a voice."""
    return _detect(samples, _frames_in(len(samples) / _RATE)).voice


def _frames_in(seconds: float) -> int:
    return max(math.ceil(seconds / FRAME_SECONDS - 0.5), 1)


def _detect(samples: np.ndarray, frames: int) -> Activity:
    samples = np.pad(samples, (0, max(frames * _FRAME - len(samples), 0)))[: frames * _FRAME]
    # The detector misses quiet speech, so it always hears the same peak.
    peak = max(float(np.abs(samples).max()), 1e-6)
    voice = _detector().audio_forward(samples / peak * 0.5)
    return Activity(voice, samples.reshape(frames, _FRAME).var(1, dtype=np.float64))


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
    try:
        voice, energy = detect(utterance)
    except InputError:  # a file that was read whole, but ends before its header says
        return True
    return is_surely_voiced(voice) or bool(voice @ energy > _VOICED_SHARE * energy.sum())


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
