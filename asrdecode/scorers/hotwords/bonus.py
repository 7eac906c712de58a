"""How much a match earns, byte by byte."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from asrdecode.scorers.hotwords.folding import GAP

HEAD_LETTERS = 3
USUAL_SIZE = 100  # of the lists that weights are calibrated on
_SYLLABLE_LEADS = range(0xE3, 0xEE)  # kana, Han and Hangul
_LETTERS_IN_SYLLABLE = 3


@dataclass(frozen=True)
class Bonus:
    """In letters' worth: 1 for each letter after the first, plus `head` over the first three.

    A match earns at most `cap`, since a model can be made to write any word for a bounded cost.
    Until it is complete it holds the share `lend` of what its letters have earned.
    """

    head: float
    cap: float
    lend: float

    def along(self, pattern: bytes, weight: float) -> Sequence[float]:
        """The bonus once each byte has been read."""
        return _along(self, weight, pattern.translate(_SHAPE))


def size_factor(size: int, falloff: float) -> float:
    """The longer the list, the less likely each phrase, and the more look-alikes it holds."""
    return 1 / (1 + falloff * math.log(max(size / USUAL_SIZE, 1)))


# Patterns that differ only in their letters earn alike.
_SHAPE = bytes(ord("a") if byte < 0x80 and byte != GAP else byte for byte in range(256))


@lru_cache(maxsize=4096)
def _along(bonus: Bonus, weight: float, shape: bytes) -> tuple[float, ...]:
    earned, letters = [], 0.0
    for char in shape.decode(errors="surrogateescape"):
        encoded = char.encode(errors="surrogateescape")
        worth = 0 if char == " " else _LETTERS_IN_SYLLABLE if encoded[0] in _SYLLABLE_LEADS else 1
        for _ in encoded:
            letters += worth / len(encoded)
            uncapped = max(letters - 1, 0) + bonus.head * min(letters / HEAD_LETTERS, 1)
            earned.append(weight * min(uncapped, bonus.cap))
    return (*(bonus.lend * each for each in earned[:-1]), earned[-1])
