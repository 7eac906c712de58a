"""From tokens to timed words, and changing or joining the texts that they make."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.text.scripts import UNSPACED, join_words

# A run of non-space, but each character of a script without spaces stands alone.
WORD = re.compile(rf"[^\s\w]*[{UNSPACED}][^\s\w]*|[^\s{UNSPACED}]+")


def words_of(tokens: Sequence[Token], vocabulary: Vocabulary) -> tuple[Word, ...]:
    pieces = [vocabulary.pieces[token.id] for token in tokens]
    piece_ends = list(accumulate(map(len, pieces)))
    # With surrogate escapes even broken UTF-8 encodes back to as many bytes as it had.
    text = b"".join(pieces).decode(errors="surrogateescape")
    words, place, end = [], 0, 0
    for match in WORD.finditer(text):
        own_bytes = match[0].encode(errors="surrogateescape")
        start = end + len(text[place : match.start()].encode())
        place, end = match.end(), start + len(own_bytes)
        own = tokens[bisect_right(piece_ends, start) : bisect_right(piece_ends, end - 1) + 1]
        # Models often write punctuation late, in the pause after the word.
        spoken = [token for token in own if _is_spoken(token.text)] or own
        confidence = math.exp(sum([token.log_prob for token in spoken]))
        written = own_bytes.decode(errors="replace")
        words.append(Word(written, spoken[0].start, spoken[-1].end, confidence))
    return tuple(words)


@lru_cache(maxsize=1 << 16)
def _is_spoken(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def without_bias(
    words: Sequence[Word], bias: tuple[float, float], latest: float | None
) -> tuple[Word, ...]:
    """A word grows no further than to the next one's start, and keeps at least its length."""
    if not any(bias):
        return tuple(words)
    last = latest or math.inf
    starts = [max(round(word.start - bias[0], 3), 0.0) for word in words]
    moved = []
    for word, start, limit in zip(words, starts, [*starts[1:], last], strict=False):
        end = min(word.end - bias[1], max(limit, start + word.end - word.start))
        moved.append(Word(word.text, start, max(min(round(end, 3), last), start), word.confidence))
    return tuple(moved)


def respell(hypothesis: Hypothesis, changes: Sequence[tuple[int, int, str]]) -> Hypothesis:
    """`changes` are (start, end, new text), in order. Tokens stay as the model wrote them."""
    text, words = hypothesis.text, list(hypothesis.words)
    for start, end, written in reversed(changes):
        found = list(WORD.finditer(text))
        touched = [at for at, word in enumerate(found) if word.start() < end and word.end() > start]
        first, last = touched[0], touched[-1]
        new = WORD.findall(
            text[found[first].start() : start] + written + text[end : found[last].end()]
        )
        old = words[first : last + 1]
        if len(new) != len(old):  # then each new word has the whole stretch
            old = [Word("", old[0].start, old[-1].end, math.prod(x.confidence for x in old))] * len(
                new
            )
        words[first : last + 1] = [replace(x, text=y) for x, y in zip(old, new, strict=True)]
        text = text[:start] + written + text[end:]
    return replace(hypothesis, text=text, words=tuple(words))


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
