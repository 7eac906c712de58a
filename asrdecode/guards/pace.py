"""The least time in which a token can be said. Ordinary speech takes about twice as long."""

import re
from collections.abc import Iterable
from functools import lru_cache

from asrdecode.core.vocabulary import Vocabulary

GRACE_SECONDS = 0.5  # by which a text may outrun the audio
_WORD, _DIGIT, _SYLLABLE, _LETTER, _ASCII_TOKEN = 0.15, 0.15, 0.1, 0.04, 0.06  # seconds
# Characters are counted by their first byte, since a token may hold part of one.
_DIGITS = re.compile(rb"[0-9]")
_SYLLABLES = re.compile(rb"[\xe3-\xed]")  # kana, Han and Hangul
_LETTERS = re.compile(rb"[A-Za-z\xc2-\xe2\xee-\xf4]")


def least_seconds(piece: bytes) -> float:
    spoken = (
        _DIGIT * len(_DIGITS.findall(piece))
        + _SYLLABLE * len(_SYLLABLES.findall(piece))
        + _LETTER * len(_LETTERS.findall(piece))
    )
    if spoken and piece.startswith(b" "):
        return max(spoken, _WORD)
    # Punctuation and control tokens take time too, or a run of them would never run out of it.
    return max(spoken, _ASCII_TOKEN) if piece.isascii() else spoken


@lru_cache(maxsize=4)
def least_by_token(vocabulary: Vocabulary) -> list[float]:
    return [least_seconds(piece) for piece in vocabulary.pieces]


def fits(tokens: Iterable[int], vocabulary: Vocabulary, seconds: float) -> bool:
    """Say whether a clip of `seconds` has time for these tokens."""
    return sum(least_seconds(vocabulary.pieces[token]) for token in tokens) <= seconds
