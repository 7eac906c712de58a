"""Finding the clips of a test set that a development set has too."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from asrdecode.core.errors import InputError
from asrdecode.core.hashing import file_hash
from asrdecode.data.audio import load_audio
from asrdecode.data.inputs import read_manifest
from asrdecode.data.lazy import RATE
from asrdecode.data.utterance import Utterance

_ROUNDING_SECONDS = 0.05  # by which neighbouring segments may seem to overlap


class _Stretch(NamedTuple):
    start: float = 0
    end: float = math.inf
    channel: int | None = None  # None is all

    def overlaps(self, other: "_Stretch") -> bool:
        seconds = min(self.end, other.end) - max(self.start, other.start)
        channels = {self.channel, other.channel} - {None}
        return seconds > _ROUNDING_SECONDS and len(channels) < 2


def shared_clips(dev: str, test: str) -> list[str]:
    """Give the ids of the test clips whose sound is, wholly or partly, in the dev set.

    Clips are known by their content, since ids and paths differ between copies.
    """
    hash_once = cache(file_hash)  # rows are often stretches of one long file

    def contents(clip: Utterance) -> Iterator[tuple[str, _Stretch]]:
        """Yield a digest of each thing that a clip is made from, and the stretch that it takes."""
        with suppress(InputError, OSError, ValueError):  # the run will say what is wrong
            if isinstance(clip.logits, str | Path):
                yield hash_once(clip.logits), _Stretch()
            if isinstance(clip.audio, str | Path):
                yield hash_once(clip.audio), _stretch_of(clip)
            yield hashlib.sha256(load_audio(clip, RATE).tobytes()).hexdigest(), _Stretch()

    in_dev = defaultdict(list)
    for clip in read_manifest(dev):
        for digest, stretch in contents(clip):
            in_dev[digest].append(stretch)
    return [
        clip.id
        for clip in read_manifest(test)
        if any(any(map(stretch.overlaps, in_dev[digest])) for digest, stretch in contents(clip))
    ]


def _stretch_of(clip: Utterance) -> _Stretch:
    if clip.offset is None:
        return _Stretch(channel=clip.channel)
    return _Stretch(clip.offset, clip.offset + (clip.duration or math.inf), clip.channel)
