"""A transcript as people keep it: with speakers' labels and notes, or as a subtitle file."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from asrdecode.text.words import WORD, is_opening_mark

_TIMES = re.compile(r"\s*[\d:]+[.,]\d+\s*--?>\s*[\d:]+[.,]\d+")
_MARKUP = re.compile(r"(?i)</?(?:[biusvc]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")
_STAMP = r"[\[(]?\d+:\d\d(?::\d\d)?(?:[.,]\d+)?[\])]?"
# A time, or up to four words and a colon, at the start of a line.
_LABEL = re.compile(
    rf"[-–—>\s]*(?:{_STAMP}\s+)?(?:[^\s:]+\s){{0,3}}[^\s:]+(?:\s{_STAMP})?\s?:(?=\s|$)"
    rf"|\s*{_STAMP}(?=\s|$)"
)
_NOTE = re.compile(r"\[[^][]*\]|\([^()]*\)|<[^<>]*>|\{[^{}]*\}")


class Written(NamedTuple):
    """One word of a transcript, with its punctuation."""

    text: str
    aside: int | None  # the number of the label or note that it is in, which may not be said
    opens: bool  # whether it belongs to what follows, if it has no time of its own


def plain_text(text: str) -> str:
    """Give the lines that an SRT or WebVTT file shows, or any other text as it is."""
    lines = text.splitlines()
    if not any(map(_TIMES.match, lines)):
        return text
    shown, in_cue = [], False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_number = line.strip().isdigit() and _TIMES.match(following)
        if _TIMES.match(line):
            in_cue = True
        elif not line.strip():
            in_cue = False
        elif in_cue and not is_number:
            shown.append(html.unescape(_MARKUP.sub("", line)))
    return "\n".join(shown)


def written_words(text: str) -> Iterator[Written]:
    """Yield a text's words, and mark those of labels and of bracketed notes."""
    offset = 0
    for line in text.splitlines(keepends=True):
        label = _LABEL.match(line)
        asides = [match.span() for match in (label, *_NOTE.finditer(line)) if match]
        has_letters = False
        for word in WORD.finditer(line):
            letters = [at for at in range(*word.span()) if line[at].isalnum()] or [word.start()]
            inside = (start for start, end in asides if start <= letters[0] <= letters[-1] < end)
            aside = next(inside, None)
            opens = not has_letters or (is_opening_mark(word[0][0]) and aside is None)
            yield Written(word[0], None if aside is None else offset + aside, opens)
            has_letters |= aside is None and any(map(str.isalnum, word[0]))
        offset += len(line)
