"""From tokens to timed words, and changing or joining the texts that they make."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from asrdecode.core.hypothesis import Hypothesis, Token
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.text.scripts import UNSPACED, join_words

# A run of non-space, but each character of a script without spaces stands alone.
WORD = re.compile(rf"[^\s\w]*[{UNSPACED}][^\s\w]*|[^\s{UNSPACED}]+")
_SAID_WORD = rf"[{UNSPACED}]|(?:(?![{UNSPACED}])\w|(?<=\w)'(?=\w)|(?<=\d)[.,](?=\d))+"


class Spelling(NamedTuple):
    """A word as its tokens spell it, before it has a confidence."""

    text: str
    start: float
    end: float
    places: range  # of its tokens
    spoken: Sequence[Token]  # those of them that are not punctuation


def words_of(tokens: Sequence[Token], vocabulary: Vocabulary) -> list[Spelling]:
    """Group tokens into words, each with its tokens' times."""
    pieces = [vocabulary.pieces[token.id] for token in tokens]
    piece_ends = list(accumulate(map(len, pieces)))
    # With surrogate escapes even broken UTF-8 encodes back to as many bytes as it had.
    text = b"".join(pieces).decode(errors="surrogateescape")
    words, place, end = [], 0, 0
    for match in WORD.finditer(text):
        word_bytes = match[0].encode(errors="surrogateescape")
        start = end + len(text[place : match.start()].encode())
        place, end = match.end(), start + len(word_bytes)
        first, last = bisect_right(piece_ends, start), bisect_right(piece_ends, end - 1)
        word_tokens = tokens[first : last + 1]
        # Models often write punctuation late, in the pause after the word.
        spoken = [token for token in word_tokens if _is_spoken(token.text)] or word_tokens
        written, places = word_bytes.decode(errors="replace"), range(first, last + 1)
        words.append(Spelling(written, spoken[0].start, spoken[-1].end, places, spoken))
    return words


def is_opening_mark(char: str) -> bool:
    """Say whether a character is punctuation that belongs to what follows, as « and ¿ are."""
    return char in "¿¡" or unicodedata.category(char) in ("Ps", "Pi")


def said_words(text: str) -> tuple[str, ...]:
    """Give a text's words without case and punctuation, by which two spellings are the same."""
    import regex  # whose word characters include combining marks

    return tuple(regex.findall(_SAID_WORD, text.casefold().replace("\u2019", "'")))


@lru_cache(maxsize=1 << 16)
def _is_spoken(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def without_bias(
    words: list[Spelling], bias: tuple[float, float], latest: float | None
) -> list[Spelling]:
    """Take a model's steady bias off the words' starts and ends.

    A word grows no further than to the next one's start, and keeps at least its length.
    """
    if not any(bias):
        return words
    last = latest or math.inf
    starts = [max(round(word.start - bias[0], 3), 0.0) for word in words]
    moved = []
    for word, start, limit in zip(words, starts, [*starts[1:], last], strict=False):
        end = min(word.end - bias[1], max(limit, start + word.end - word.start))
        moved.append(Spelling(word.text, start, max(min(round(end, 3), last), start), *word[3:]))
    return moved


def respell(hypothesis: Hypothesis, changes: Sequence[tuple[int, int, str]]) -> Hypothesis:
    """Rewrite stretches of a text, and its words. Tokens stay as the model wrote them.

    `changes` are (start, end, new text), in order.
    """
    text, words = hypothesis.text, list(hypothesis.words)
    for start, end, written in reversed(changes):
        spans = [match.span() for match in WORD.finditer(text)]
        touched = [index for index, span in enumerate(spans) if span[0] < end and span[1] > start]
        first, last = touched[0], touched[-1]
        new = WORD.findall(text[spans[first][0] : start] + written + text[end : spans[last][1]])
        old = words[first : last + 1]
        if len(new) != len(old):  # then each new word has the whole stretch
            weakest = min(old, key=lambda word: word.confidence)
            whole = replace(weakest, start=old[0].start, end=old[-1].end, alternatives=())
            old = [whole] * len(new)
        words[first : last + 1] = [
            replace(word, text=spelling) for word, spelling in zip(old, new, strict=True)
        ]
        text = text[:start] + written + text[end:]
    return replace(hypothesis, text=text, words=tuple(words))


def concatenate(pieces: Sequence[Hypothesis]) -> Hypothesis:
    """Give one hypothesis with the words of all in turn, and the sum of their parts."""
    totals: dict[str, float] = {}
    for piece in pieces:
        totals |= {name: totals.get(name, 0) + value for name, value in piece.parts.items()}
    return Hypothesis(
        join_words(piece.text for piece in pieces),
        tuple(word for piece in pieces for word in piece.words),
        tuple(token for piece in pieces for token in piece.tokens),
        totals,
        truncated=any(piece.truncated for piece in pieces),
        looped=any(piece.looped for piece in pieces),
    )
