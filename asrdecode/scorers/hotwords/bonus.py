"""How much a match earns, byte by byte, where no first text says how likely it is."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from asrdecode.scorers.base import Setup
from asrdecode.scorers.defaults import default_of
from asrdecode.text.folded_bytes import GAP
from asrdecode.text.frequencies import WordFrequencies

USUAL_SIZE = 100  # of a list. In a longer one each phrase is less likely
HEAD, _HEAD_LETTERS = 1.5, 3
# The letters that a character is worth, by its first byte. Han and Hangul write syllables. Kana
# write half as much, and any two of them turn up inside other words.
_WORTH = {GAP: 0.0, 0xE3: 1.5} | dict.fromkeys(range(0xE4, 0xEE), 3.0)

_LISTED = 5e-4  # the share of running words that a phrase of a usual list is taken to have
_FALLOFF, _DILUTION = 0.3, 0.75  # of the bonus by letters, and of that share, with a list's size
_UNKNOWN = 3e-7  # the frequency that a word has to a model which never saw it
_LOOK_ALIKE = 0.03  # the share of a common look-alike's frequency that counts as a word's own
_NEXT_WORD = 0.05  # the probability of each further word of a phrase, given its rarest


class Schedule(NamedTuple):
    """When a match earns its bonus. It follows from the model and the search."""

    unit: float  # the nats that a letter is worth to this model
    head: float  # letters' worth more over the first three, where a name most often falls off
    cap: float  # letters' worth in all, or long phrases would appear unspoken
    lend: float  # the share of its bonus that a match holds until it is complete
    cooldown: int  # words within which a phrase earns nothing again
    greedy: bool

    @classmethod
    def of(cls, setup: Setup) -> "Schedule":
        """Derive it. Greedy search cannot undo a wrong start, and a decoder can loop on a name."""
        is_decoder = not setup.head.frame_synchronous
        return cls(
            unit=default_of(setup, "hotwords"),
            head=0.0 if setup.greedy and not is_decoder else HEAD,
            cap=8,
            lend=0.6 if is_decoder and not setup.greedy else 1,
            cooldown=64 if is_decoder else 4,
            greedy=setup.greedy,
        )


class Bonus:
    """What the phrases of one list earn at weight 1, in nats. That is the less of two amounts.

    By its letters, a phrase earns the schedule's unit for each after the first. By Bayes' rule, it
    deserves the log of its probability on the list over its probability to the model, for which its
    frequency stands in. Without `words`, only the letters count.
    """

    def __init__(self, schedule: Schedule, words: WordFrequencies | None, size: int) -> None:
        self.schedule, self.words = schedule, words
        length = max(size / USUAL_SIZE, 1)
        self.unit = schedule.unit / (1 + _FALLOFF * math.log(length))
        self.listed = _LISTED / length**_DILUTION

    def by_letters(self, pattern: bytes) -> Sequence[float]:
        """Give the bonus by letters once each byte has been read."""
        schedule = self.schedule
        return _by_letters(self.unit, schedule.head, schedule.cap, pattern.translate(_SHAPE))

    def deserved(self, pattern: bytes, confusable: bool = True) -> float:
        """Give the bonus by Bayes' rule.

        A `confusable` phrase counts as known where a common word is like it, since the model then
        writes it for that one at little cost.
        """
        if self.words is None:
            return math.inf
        words = words_of(pattern)
        frequency = min(
            self.words.of(word)
            + (_LOOK_ALIKE * self.words.of_look_alike(word) if confusable else 0)
            for word in words
        )
        joined = self.words.of("".join(words)) if len(words) > 1 and not pattern.isascii() else 0
        frequency = max(frequency * _NEXT_WORD ** (len(words) - 1), joined)
        return self.schedule.unit * max(1 + math.log(self.listed / (frequency + _UNKNOWN)), 0)

    def of_prefixes(self, patterns: Iterable[bytes]) -> dict[bytes, float]:
        """Give what the start of each first word deserves, by the same rule.

        Greedy search needs this. It cannot take a wrong start back, and most words that start as
        a name does are not that name.
        """
        if self.words is None:
            return {}
        counts = Counter(prefix for pattern in patterns for prefix in first_prefixes(pattern))
        deserved = {}
        for prefix, count in counts.items():
            frequency = self.words.of_prefix(prefix.decode(errors="ignore").strip()) + _UNKNOWN
            deserved[prefix] = self.schedule.unit * math.log1p(count * self.listed / frequency)
        return deserved


def words_of(pattern: bytes) -> list[str]:
    return pattern.decode(errors="surrogateescape").split()


def first_prefixes(pattern: bytes) -> Iterator[bytes]:
    """List each start of a pattern's first word."""
    return (pattern[:end] for end in range(1, max(pattern.find(b" ", 1), 0) + 1))


# Patterns that differ only in their letters earn alike.
_SHAPE = bytes(ord("a") if byte < 0x80 and byte != GAP else byte for byte in range(256))


@lru_cache(maxsize=4096)
def _by_letters(unit: float, head: float, cap: float, shape: bytes) -> tuple[float, ...]:
    """Give the bonus after each byte of any pattern that has this shape."""
    earned, letters = [], 0.0
    for char in shape.decode(errors="surrogateescape"):
        encoded = char.encode(errors="surrogateescape")
        worth = _WORTH.get(encoded[0], 1.0)
        for _ in encoded:
            letters += worth / len(encoded)
            uncapped = max(letters - 1, 0) + head * min(letters / _HEAD_LETTERS, 1)
            earned.append(unit * min(uncapped, cap))
    return tuple(earned)
