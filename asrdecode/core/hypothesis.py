"""A finished transcript with its scores and times."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from asrdecode.core import markup
from asrdecode.core.script import UNSPACED, join_words

# A run of non-space, but each character of a script without spaces stands alone.
WORD = re.compile(rf"[^\s\w]*[{UNSPACED}][^\s\w]*|[^\s{UNSPACED}]+")


@dataclass(frozen=True)
class Token:
    id: int
    text: str
    log_prob: float
    """Acoustic alone: no scorer's gain and no TDT duration."""
    gains: Mapping[str, float]
    start: float
    end: float


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float
    confidence: float
    """The product of the acoustic probabilities of its tokens."""


@dataclass(frozen=True)
class Hypothesis:
    text: str
    words: tuple[Word, ...]
    tokens: tuple[Token, ...]
    parts: Mapping[str, float]
    """The "acoustic" total and each scorer's, in natural-log units."""
    truncated: bool = False
    """Stopped by the token limit, not by the model."""
    looped: bool = False
    """A guard stopped it or took tokens out. Unless it was decoded on, `parts` still count them."""
    count: int = 1
    """How many of the search's samples had these tokens."""

    @property
    def score(self) -> float:
        return sum(self.parts.values())

    def _repr_html_(self) -> str:
        words = (
            (x.text, x.confidence, f"{x.start:.2f} to {x.end:.2f} s, confidence {x.confidence:.2f}")
            for x in self.words
        )
        parts = ", ".join(f"{name} {value:.2f}" for name, value in self.parts.items())
        return markup.block(markup.shaded(words), f" <small>({escape(parts)})</small>")


def concatenate(pieces: Sequence[Hypothesis]) -> Hypothesis:
    """One after the other."""
    totals: dict[str, float] = {}
    for each in pieces:
        totals |= {name: totals.get(name, 0) + value for name, value in each.parts.items()}
    return Hypothesis(
        join_words(each.text for each in pieces),
        tuple(word for each in pieces for word in each.words),
        tuple(token for each in pieces for token in each.tokens),
        totals,
        truncated=any(each.truncated for each in pieces),
        looped=any(each.looped for each in pieces),
    )
