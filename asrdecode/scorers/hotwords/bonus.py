"""How much a match earns, byte by byte."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from asrdecode.text.folded_bytes import GAP
from asrdecode.text.frequencies import WordFrequencies

HEAD_LETTERS = 3
USUAL_SIZE = 100  # of the lists that weights are calibrated on
# The letters that a character is worth, by its first byte. Han and Hangul write syllables. Kana
# write half as much, and any two of them turn up inside other words.
_WORTH = {GAP: 0.0, 0xE3: 1.5} | dict.fromkeys(range(0xE4, 0xEE), 3.0)

_LISTED = 5e-4  # the share of running words that a phrase of a usual list is taken to have
_DILUTION = 2.5  # that falls with the list's size, to the power of this times the falloff
_UNKNOWN = 3e-7  # the frequency that a word has to a model which never saw it
_NEXT_WORD = 0.05  # the probability of each further word of a phrase, given its rarest


class Settings(NamedTuple):
    """The numbers of a `HotwordGraph`, which describes them."""

    weight: float
    head: float
    cap: float
    lend: float
    cooldown: int
    falloff: float
    rarity: float
    confusion: float


class Bonus:
    """What the phrases of one list earn, in nats. That is the less of two amounts.

    By its letters, a phrase earns `weight` for each after the first, and `head` times that over the
    first three, up to `cap` letters' worth. By Bayes' rule, it deserves the log of its probability
    on the list over its probability to the model, for which its frequency stands in. Without
    `words`, only the letters count.
    """

    def __init__(self, settings: Settings, words: WordFrequencies | None, size: int) -> None:
        self.settings, self.words = settings, words
        length = max(size / USUAL_SIZE, 1)
        self.factor = 1 / (1 + settings.falloff * math.log(length))
        self.listed = _LISTED / math.exp(min(_DILUTION * settings.falloff * math.log(length), 50))

    def by_letters(self, pattern: bytes, weight: float | None = None) -> Sequence[float]:
        """Give the bonus by letters once each byte has been read."""
        settings = self.settings
        weight = self.factor * (settings.weight if weight is None else weight)
        return _by_letters(weight, settings.head, settings.cap, pattern.translate(_SHAPE))

    def deserved(self, pattern: bytes, confusable: bool = True) -> float:
        """Give the bonus by Bayes' rule.

        A `confusable` phrase counts as known where a common word is like it, since the model then
        writes it for that one at little cost.
        """
        if self.words is None:
            return math.inf
        words, confusion = words_of(pattern), self.settings.confusion if confusable else 0
        frequency = min(
            self.words.of(word) + (confusion * self.words.of_look_alike(word) if confusion else 0)
            for word in words
        )
        joined = self.words.of("".join(words)) if len(words) > 1 and not pattern.isascii() else 0
        frequency = max(frequency * _NEXT_WORD ** (len(words) - 1), joined)
        odds = self.listed / (frequency + _UNKNOWN)
        return max(self.settings.weight + self.settings.rarity * math.log(odds), 0)

    def partial(self, along: Sequence[float], final: float) -> Sequence[float]:
        """Give what a match holds after each byte: the share `lend`, until it is complete."""
        lend = self.settings.lend
        return (*[lend * (bonus if bonus < final else final) for bonus in along[:-1]], final)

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
            deserved[prefix] = self.settings.rarity * math.log1p(count * self.listed / frequency)
        return deserved


def words_of(pattern: bytes) -> list[str]:
    return pattern.decode(errors="surrogateescape").split()


def first_prefixes(pattern: bytes) -> Iterator[bytes]:
    """List each start of a pattern's first word."""
    return (pattern[:end] for end in range(1, max(pattern.find(b" ", 1), 0) + 1))


# Patterns that differ only in their letters earn alike.
_SHAPE = bytes(ord("a") if byte < 0x80 and byte != GAP else byte for byte in range(256))


@lru_cache(maxsize=4096)
def _by_letters(weight: float, head: float, cap: float, shape: bytes) -> tuple[float, ...]:
    """Give the bonus after each byte of any pattern that has this shape."""
    earned, letters = [], 0.0
    for char in shape.decode(errors="surrogateescape"):
        encoded = char.encode(errors="surrogateescape")
        worth = _WORTH.get(encoded[0], 1.0)
        for _ in encoded:
            letters += worth / len(encoded)
            uncapped = max(letters - 1, 0) + head * min(letters / HEAD_LETTERS, 1)
            earned.append(weight * min(uncapped, cap))
    return tuple(earned)
