"""Decoding a piece again in smaller parts where its text has a gap."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from asrdecode.data.voice import FRAME_SECONDS
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.longform.base import Piece, Plan, piece

_SHORTEST, _LEEWAY = 1.5, 0.5  # seconds of a part, and by which a cut may move to find a pause


def recut(recording: Clip, pieces: Sequence[Piece], speech: np.ndarray, rounds: int) -> Plan:
    """`speech` says how bad each of the detector's frames is for a cut.

    A model that stops early or skips a sentence rarely does so again once that sentence starts or
    ends a clip.
    """
    best = [[each] for each in pieces]
    latest = [[each] for each in pieces]
    for _ in range(rounds):
        halves = [[_halves(recording, each, speech) for each in parts] for parts in latest]
        if not (clips := [clip for own in halves for pair in own for clip in pair]):
            break
        decoded = map(Piece, clips, (yield clips))
        for at, own in enumerate(halves):
            whole, latest[at] = latest[at], []
            for each, pair in zip(whole, own, strict=True):
                latest[at] += islice(decoded, len(pair)) if pair else [each]
            if _words(latest[at]) > _words(best[at]):
                best[at] = min(best[at], latest[at], key=_faults)
    return [each for parts in best for each in parts]


def _halves(recording: Clip, whole: Piece, speech: np.ndarray) -> list[Clip]:
    """Cut at that end of its longest gap which is nearer to its middle, if it has a gap."""
    clip, gaps = whole.clip, whole.result.gaps
    if not gaps or clip.seconds < 2 * (_SHORTEST + _LEEWAY):
        return []
    middle, longest = clip.seconds / 2, max(gaps, key=lambda gap: gap[1] - gap[0])
    near, leeway = min(longest, key=lambda edge: abs(edge - middle)), _LEEWAY
    if abs(near - middle) > middle - _SHORTEST - _LEEWAY:  # it is all gap
        near, leeway = middle, middle - _SHORTEST
    first, last = (round((clip.start + near + x) / FRAME_SECONDS) for x in (-leeway, leeway))
    cut = (first + int(speech[first:last].argmin())) * FRAME_SECONDS
    return [piece(recording, clip.start, cut), piece(recording, cut, clip.start + clip.seconds)]


def _words(parts: Sequence[Piece]) -> int:
    return sum(len(each.result.words) for each in parts)


def _faults(parts: Sequence[Piece]) -> tuple[bool, float]:
    """A loop fills a gap too, but is worse."""
    loops = any(x.result.nbest[0].truncated or "loop" in x.result.flags for x in parts)
    return loops, sum(end - start for each in parts for start, end in each.result.gaps)
