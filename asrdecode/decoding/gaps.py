"""Gaps, which are stretches with a voice and no text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from asrdecode.core.hypothesis import Word
from asrdecode.core.result import Result, Span
from asrdecode.data.voice import voiced_seconds, voiced_span
from asrdecode.decoding.clip import Clip

GAP_SECONDS = 1.5  # of voice without text
_LETTER_SECONDS, _LONGEST_WORD = 0.15, 1.0


def find_gaps(clip: Clip, words: Sequence[Word]) -> tuple[Span, ...]:
    """Give the stretches in which a clip has some words' time of voice, and none of these words."""
    stretches = unwritten_voice(clip, map(_spoken_span, words), GAP_SECONDS)
    return tuple(voiced_span(clip.voice, start, end) for start, end in stretches)


def with_sound_gaps(clip: Clip, result: Result, sound: np.ndarray) -> Result:
    """Count the frames that have `sound` toward a result's gaps, since the detector misses song.

    They raise no flag, for most such sound is music.
    """
    if "untimed" in result.flags:
        return result
    heard = np.maximum(clip.voice, sound[: len(clip.voice)])
    return replace(result, gaps=find_gaps(replace(clip, known_voice=heard), result.words))


def _spoken_span(word: Word) -> Span:
    """Give a word's times, but no longer than it can last: it may be stretched over a skip."""
    longest = max(_LONGEST_WORD, _LETTER_SECONDS * len(word.text))
    return word.start, min(word.end, word.start + longest)


def unwritten_voice(clip: Clip, written: Iterable[Span], least: float) -> Iterator[Span]:
    """Yield the stretches between the `written` ones that have at least so many seconds of voice.

    The detector runs only if such a stretch is long enough.
    """
    reached = 0.0
    for start, end in (*written, (clip.seconds, clip.seconds)):
        if start - reached >= least and voiced_seconds(clip.voice, [reached, start])[0] >= least:
            yield reached, start
        reached = max(reached, end)
