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
class Credit:
    """`rate` for each letter after the first, plus `head` spread over the first three."""

    rate: float
    head: float

    def for_list_of(self, size: int) -> "Credit":
        """The longer the list, the less likely each phrase, and the more look-alikes it holds."""
        excess = math.log(max(size / USUAL_SIZE, 1))
        return Credit(self.rate * (1 - 0.07 * excess), self.head * max(1 - 0.19 * excess, 0))

    def along(self, pattern: bytes, scale: float) -> Sequence[float]:
        """The credit once each byte has been read."""
        return _along(self.rate * scale, self.head * scale, pattern.translate(_SHAPE))


# Patterns that differ only in their letters earn alike.
_SHAPE = bytes(ord("a") if byte < 0x80 and byte != GAP else byte for byte in range(256))


@lru_cache(maxsize=4096)
def _along(rate: float, head: float, shape: bytes) -> tuple[float, ...]:
    credits, letters = [], 0.0
    for char in shape.decode(errors="surrogateescape"):
        encoded = char.encode(errors="surrogateescape")
        worth = 0 if char == " " else _LETTERS_IN_SYLLABLE if encoded[0] in _SYLLABLE_LEADS else 1
        for _ in encoded:
            letters += worth / len(encoded)
            credits.append(rate * max(letters - 1, 0) + head * min(letters / HEAD_LETTERS, 1))
    return tuple(credits)
