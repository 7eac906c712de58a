"""Audio that is not simply a file, and is made when it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from asrdecode.core.errors import blamed_on
from asrdecode.data.audio import load_audio, mono, resample
from asrdecode.data.utterance import Utterance

RATE = 16_000


@dataclass(frozen=True, eq=False)
class LazyAudio:
    """Stands for mono samples at 16 kHz, which `numpy.asarray` gives. It keeps none."""

    name: str
    load: Callable[[], tuple[np.ndarray, int]]
    """Gives mono samples and their rate."""

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        with blamed_on(f"{self.name}: not readable as audio"):
            samples, rate = self.load()
        return resample(samples.astype(np.float32), rate, RATE)


def mix_of(utterance: Utterance, channels: Sequence[int]) -> Utterance:
    """Give the utterance whose audio is the mix of some of its file's channels."""
    name = str(utterance.audio)

    def load() -> tuple[np.ndarray, int]:
        waves = [load_audio(replace(utterance, channel=channel), RATE) for channel in channels]
        return mono(np.stack(waves, 1), name), RATE

    return replace(utterance, audio=LazyAudio(name, load), offset=None)
