"""Where a passage breaks into cues: the breaks with the least cost over all of it."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise

from asrdecode.core.hypothesis import Word

LINE = 42  # columns, with two lines to a cue
SHORTEST = 1.0  # seconds for which a cue should show
_LONGEST, _LONGEST_PAUSE = 7.0, 2.0  # seconds
READING_SPEED = 20  # columns a second
_STRANDED = 15  # columns, below which a part of a sentence looks lost

# The costs. A cue costs 1, so two sentences part unless one would then be too short.
_MID_SENTENCE, _AT_COMMA, _AFTER_SHORT_WORD = 2.0, 0.7, 0.5  # of a break
_SENTENCE_INSIDE = 1.5
_PAUSE_INSIDE, _USUAL_PAUSE = 6.0, 0.5  # for each second past the usual
_TOO_SMALL, _TOO_BRIEF, _TOO_FAST = 4.0, 4.0, 1.0

_CLOSING = "[\"'”’»」)\\]\\s]*"
_FULL_STOP, _COMMA = (
    re.compile(f"[.?!…。？！؟।]{_CLOSING}$"),
    re.compile(f"[,;:，、；،–—]{_CLOSING}$"),
)
_TITLES = (
    "Mr Mrs Ms Dr Prof St Sr Jr Gen Rev Hon Capt Col Lt Sgt Sen Gov Mt Hr Fr Mme Mlle Sra Dra "
    "vs approx e.g i.e cf"
)
_ABBREVIATION = re.compile(rf"\W*(?:(?i:{'|'.join(map(re.escape, _TITLES.split()))})|[A-HJ-Z])\.")
_DOTTED = re.compile(r"\W*(?:\w\.){2,}")  # as "a.m." is, which may end a sentence too


def width(text: str) -> int:
    """Count a text's columns. Han and kana take two, and a mark above or below a letter none."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) == "Mn" for char in text)


def _sentence_end(word: Word, following: Word) -> float:
    """Say how sure it is that a sentence ends between two words, from 0 to 1."""
    text, opening = word.text.strip(), next(filter(str.isalnum, following.text), "")
    if not _FULL_STOP.search(text) or _ABBREVIATION.fullmatch(text):
        return 0
    if text.endswith(".") and (opening.islower() or opening.isdigit()):
        return 0
    return 0.5 if _DOTTED.fullmatch(text) else 1


def _break_cost(word: Word, following: Word, sentence_end: float) -> float:
    """Give the cost of a break between two words, which a pause lowers."""
    text = word.text.strip()
    cost = _AT_COMMA if _COMMA.search(text) else _MID_SENTENCE
    if _ABBREVIATION.fullmatch(text):
        cost += _MID_SENTENCE
    elif text.isalpha() and text.isascii() and len(text) <= 3:  # mostly an article or a preposition
        cost += _AFTER_SHORT_WORD
    return cost * (1 - sentence_end) * max(1 - max(following.start - word.end, 0), 0)


def split_into_cues(words: Sequence[Word]) -> list[Sequence[Word]]:
    """Divide words, each with the spaces before it, into cues.

    A cue fits two lines and `_LONGEST` seconds, unless it is one word.
    """
    sentence_ends = [*(_sentence_end(*pair) for pair in pairwise(words)), 1]
    columns = [0, *accumulate(width(word.text) for word in words)]
    best: list[tuple[float, int]] = [(0.0, 0)]  # for so many words: the cost, the last cue's start
    for end in range(1, len(words) + 1):
        last, following = words[end - 1], words[end] if end < len(words) else None
        closing = _break_cost(last, following, sentence_ends[end - 1]) if following else 0
        options, inside = [], 0.0
        for start in reversed(range(end)):
            first, size = words[start], columns[end] - columns[start]
            if start < end - 1:
                pause = words[start + 1].start - first.end
                fits = last.end - first.start <= _LONGEST and _fits(words, columns, start, end)
                if pause > _LONGEST_PAUSE or not fits:
                    break
                inside += _SENTENCE_INSIDE * sentence_ends[start]
                inside += _PAUSE_INSIDE * max(pause - _USUAL_PAUSE, 0)
            shown = following.start - first.start if following else math.inf
            is_whole = sentence_ends[end - 1] and (not start or sentence_ends[start - 1])
            cost = 1 + closing + inside + _reading_cost(size, shown, bool(is_whole))
            options.append((best[start][0] + cost, start))
        best.append(min(options))

    cues, end = [], len(words)
    while end:
        cues.append(words[best[end][1] : end])
        end = best[end][1]
    return cues[::-1]


def _reading_cost(columns: int, seconds: float, is_whole_sentence: bool) -> float:
    """Give the cost of a cue that may show for so long. Its square evens out a sentence's cues."""
    cost = (columns / (2 * LINE)) ** 2 + _TOO_BRIEF * min(max(1 - seconds / SHORTEST, 0), 1)
    cost += _TOO_FAST * max(1 - READING_SPEED * max(seconds, 0) / max(columns, 1), 0)
    return cost if is_whole_sentence else cost + _TOO_SMALL * max(1 - columns / _STRANDED, 0)


def _fits(words: Sequence[Word], columns: Sequence[int], start: int, end: int) -> bool:
    """Say whether these words fit two lines."""

    def line(first: int, stop: int) -> int:
        return columns[stop] - columns[first] - words[first].text.startswith(" ")

    return any(max(line(start, cut), line(cut, end)) <= LINE for cut in range(start + 1, end))
