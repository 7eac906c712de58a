"""Moving words' starts to where the sound changes, which is finer than a model's frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrdecode.core.hypothesis import Word

_WINDOW, _HOP, _HOP_SECONDS = 256, 80, 0.005  # at 16 kHz
_BANDS = (1, 4, 8, 12, 17, 24, 33, 45, 60, 80, 105)  # the first bin of each
_SIDE = 5  # hops that are averaged on each side of a place
_LEAST_SPREAD, _SHARPNESS = 0.03, 4


def with_sharper_starts(
    words: Sequence[Word], samples: np.ndarray, frame_seconds: float
) -> list[Word]:
    """Move each start to the mean of the times near it, weighted by their spectral change."""
    change, spread = _spectral_change(samples), max(_LEAST_SPREAD, 0.8 * frame_seconds)
    times, moved = np.arange(len(change)) * _HOP_SECONDS, list[Word]()
    for word in words:
        weights = (change * np.exp(-0.5 * ((times - word.start) / spread) ** 2)) ** _SHARPNESS
        start = float(weights @ times / weights.sum()) if weights.sum() > 1e-9 else word.start
        start = min(max(start, moved[-1].start if moved else 0), (word.start + word.end) / 2)
        if moved and moved[-1].end >= min(start, word.start):
            moved[-1] = replace(moved[-1], end=max(start, moved[-1].start))
        moved.append(replace(word, start=start))
    return moved


def _spectral_change(samples: np.ndarray) -> np.ndarray:
    """Give how far the bands' log powers after each hop lie from those before it."""
    frames = sliding_window_view(np.pad(samples, _WINDOW // 2), _WINDOW)[::_HOP]
    powers = np.add.reduceat(np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2, _BANDS, 1)
    levels = np.log(powers + 1e-4 * powers.mean() + 1e-20)
    padded = np.pad(levels, ((_SIDE, _SIDE), (0, 0)), "edge")
    means = sliding_window_view(padded, _SIDE, 0).mean(2)
    return np.linalg.norm(means[_SIDE:] - means[:-_SIDE], axis=1)[: len(levels)]
