"""Finding the listed phrases that words of a text sound like, and how much speaks for each."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asrdecode.scorers.hotwords.bonus import words_of
from asrdecode.scorers.hotwords.lists import Phrase
from asrdecode.text.sounds import sound_key

_SPARE_WORDS = 2  # that a phrase may be cut into, as "Atholemen" is into "at whole men"
_NEIGHBOURS, _TYPICAL_CERTAINTY = 3, 0.8  # words on each side, and what stands in for none
_MOST_A_SPAN, _PAIRS_A_WORD = 4, 3  # the phrases, and the pairs in all, that get a closer look
_SPANS_AT_ONCE = 32  # bounds the memory for comparing them with a long list


class Heard(NamedTuple):
    """A word of a first text, folded as patterns are."""

    text: str
    zipf: float  # the log10 of how often it comes in a billion words
    confidence: float


class SoundAlike(NamedTuple):
    """A phrase beside the words that sound most like it. The fields may be arrays of many."""

    shared: Any  # the symbols that their sound keys have in common
    differing: Any  # and those that only one of them has
    zipf: Any  # of the rarest of those words
    log_odds: Any  # that the least sure of them is right
    certainty: Any  # the mean confidence of the words around them

    def evidence(self) -> Any:
        """Weigh what speaks for the phrase. The factors started from a logistic regression.

        A model writes a name that it does not know as a rare word, or as no word at all. It also
        does so wherever it makes out nothing, but then it doubts the words around too. A word
        that it is very sure of was seldom a name, even one that sounds just the same.
        """
        sound = 0.75 * np.sqrt(self.shared) - 0.5 * np.sqrt(self.differing)
        sureness = 0.3 * np.maximum(self.log_odds - 2, 0)
        return sound - 0.36 * self.zipf - sureness + self.certainty

    def least_cost(self) -> float:
        """Give the nats that a model will hardly write the phrase for less than."""
        return 1.5 * self.differing + 2 * max(self.log_odds, 0)


class SoundIndex:
    """The sound keys of a list's patterns."""

    def __init__(self, phrases: Mapping[bytes, Phrase]) -> None:
        self.phrases, self.words = list(phrases.values()), list(map(words_of, phrases))
        self.keys = list(map(sound_key, self.words))
        self.lengths = np.array(list(map(len, self.keys)), np.float32)
        self.sizes = np.array(list(map(len, self.words)))  # in words
        self._texts, self._distinct_sizes = set(map(" ".join, self.words)), set(self.sizes.tolist())

    def listed_sizes(self, heard: Sequence[Heard]) -> np.ndarray:
        """Give for each word the size of the longest phrase that it is written in, or 0."""
        sizes = np.zeros(len(heard), int)
        for span in _spans(len(heard), self._distinct_sizes):
            text = " ".join(heard[place].text for place in span)
            if not stems(text).isdisjoint(self._texts):
                sizes[span.start : span.stop] = len(span)
        return sizes

    def nearest(
        self, heard: Sequence[Heard], listed: np.ndarray
    ) -> Iterator[tuple[Phrase, range, SoundAlike]]:
        """Yield the pairs of a phrase and a span of words that have the most evidence.

        Words that are already written as `listed` can only be part of a longer phrase.
        """
        from rapidfuzz.distance import Indel  # a search in one pass does not need it
        from rapidfuzz.process import cdist

        spare = range(-1, _SPARE_WORDS + 1)
        spans = _spans(len(heard), {size + more for size in self._distinct_sizes for more in spare})
        pairs: list[tuple[float, int, int]] = []
        for first in range(0, len(spans), _SPANS_AT_ONCE):
            some = spans[first : first + _SPANS_AT_ONCE]
            keys = [sound_key(heard[place].text for place in span) for span in some]
            differing = cdist(keys, self.keys, scorer=Indel.distance, dtype=np.float32)
            lengths = np.array([[len(key)] for key in keys], np.float32)
            shared = (lengths + self.lengths - differing) / 2
            context = np.array([_context(heard, span) for span in some], np.float32)
            evidence = SoundAlike(shared, differing, *context.T[:, :, None]).evidence()
            taken = np.array([[listed[span.start : span.stop].max()] for span in some])
            evidence[self.sizes <= taken] = -np.inf
            most = min(_MOST_A_SPAN, len(self.keys))
            for row, best in enumerate(np.argpartition(evidence, -most)[:, -most:].tolist()):
                pairs += [(evidence[row, index], index, first + row) for index in best]
        for highest, index, place in heapq.nlargest(_PAIRS_A_WORD * len(heard), pairs):
            if highest > -math.inf:
                span = spans[place]
                yield self.phrases[index], span, compare(self.words[index], heard, span)


def stems(text: str) -> set[str]:
    """Give a text as it is, and without what may be the ending of a possessive or a plural."""
    return {text.removesuffix(ending) for ending in ("", "'s", "s", "es")}


def _spans(words: int, sizes: set[int]) -> list[range]:
    """List every run of these sizes in so many words, the shortest first."""
    starts = ((size, range(words - size + 1)) for size in sorted(sizes - {0}))
    return [range(start, start + size) for size, firsts in starts for start in firsts]


def compare(words: Sequence[str], heard: Sequence[Heard], span: range) -> SoundAlike:
    """Compare a phrase with a span, by the words that only one of them has.

    The others add to what is shared, but are no evidence that "Route 67" was "Route 66".
    """
    from rapidfuzz.distance import Indel

    spanned = heard[span.start : span.stop]
    missing = [word for word in words if all(word != other.text for other in spanned)]
    wrong = [word for word in spanned if word.text not in words]
    if not (missing and wrong):
        missing, wrong = list(words), list(spanned)
    listed, written = sound_key(missing), sound_key(word.text for word in wrong)
    differing = Indel.distance(listed, written)
    shared = (len(listed) + len(written) - differing) / 2
    if not any(map(str.isdigit, listed + written)):
        shared += max(len(sound_key(words)) - len(listed), 0)
    return SoundAlike(shared, differing, *_context(heard, span, wrong))


def _context(
    heard: Sequence[Heard], span: range, words: Sequence[Heard] = ()
) -> tuple[float, float, float]:
    """Give the `zipf` and `log_odds` of a span, or of some of its words, and its `certainty`."""
    words = words or heard[span.start : span.stop]
    confidence = min(max(min(word.confidence for word in words), 0.01), 0.999)
    before = heard[max(span.start - _NEIGHBOURS, 0) : span.start]
    around = [word.confidence for word in (*before, *heard[span.stop :][:_NEIGHBOURS])]
    certainty = sum(around) / len(around) if around else _TYPICAL_CERTAINTY
    return min(word.zipf for word in words), math.log(confidence / (1 - confidence)), certainty
