"""Where to cut audio: at its pauses, and where its level steps."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from asrdecode.data.voice import is_surely_voiced, moving_mean, quiet_stretches

_PAUSE_FRAMES = 5, 21  # a cut wants a short dip, best of all within a long one
STEP_DB = 25  # one speaker's phrases differ by less
_STEP_FRAMES = 31  # the pause is within a second of where the loud speech fades


def costs_of_cuts(voice: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Give how bad each frame is for a cut.

    Where the detector hears a voice throughout, the quietest place will have to do.
    """
    loudness = np.log10(energy + 1e-12) / 100
    return np.sum([moving_mean(voice + loudness, size) for size in _PAUSE_FRAMES], 0)


def cut_at_pauses(
    cut_costs: np.ndarray, start: int, end: int, longest: int
) -> Iterator[tuple[int, int]]:
    """Yield pieces of at most `longest` frames, each ending at the cheapest cut."""
    shortest = longest // 4
    while end - start > longest:
        cut = _cheapest(cut_costs, start + shortest, min(start + longest, end - shortest) + 1)
        yield start, cut
        start = cut
    yield start, end


def cut_at_levels(
    voice: np.ndarray, energy: np.ndarray, cut_costs: np.ndarray, start: int, end: int
) -> Iterator[tuple[int, int]]:
    """Yield the parts of a piece, so that speech which is far quieter than the rest is by itself.

    A model scales its input to the loudest, and takes such speech for background.
    """
    cuts = {start, end}
    for first, last in quiet_stretches(energy[start:end], STEP_DB):
        first, last = start + first, start + last
        reach = min(_STEP_FRAMES, (last - first) // 2)
        if first > start:
            first = _cheapest(cut_costs, first, first + reach)
        if last < end:
            last = _cheapest(cut_costs, last - reach, last)
        if is_surely_voiced(voice[first:last]):
            cuts |= {first, last}
    return pairwise(sorted(cuts))


def _cheapest(cut_costs: np.ndarray, start: int, end: int) -> int:
    return start + int(cut_costs[start:end].argmin())
