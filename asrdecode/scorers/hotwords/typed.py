"""Lists as people type them, with bullets, headings, comments and several names on a line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from asrdecode.core.errors import log
from asrdecode.core.textfile import SEPARATOR_HINT, unquote

_BULLET = re.compile(
    r"(?:(?:[-*+–—>]|\(?\d{1,3}(?:\.\d{1,2})*[.)]|\(?[a-z]\)|\[[ xX]\])\s+|[•◦▪‣·●○■\uf0b7]\s*)+"
)
_EMPHASIS = re.compile(r"(\*\*|__|\*|`)(.+?)\1")
_WEIGHT = re.compile(r"(.*?)(\s:\s*[^:]*)?")
_BRACKETED = re.compile(r"\s\(([^()]*\w[^()]*)\)")
_SLASH = re.compile(r"(?<=\S)\s+/\s+(?=\S)")

_EMPTY_CELLS = re.compile(r"^[\s,;]+|(?<![\s,;])[\s,;]+$")
_COMMENT = re.compile(r"(?:^|\s)#(?:(?!\d).*)?$")  # but not the # of "C#" or "Room #5"
_QUOTED_COMMENT = re.compile(r"(?:^|\s)#(?!\w).*")
_HASHTAG = re.compile(r"(?:^|\s)#[^\W\d]")
_RULE = re.compile(r"([-=_*~])(?:\s?\1){2,}")
_HEADING = re.compile(r"[^:]*[^\s:]:(?:\*\*)?|\[[^][]+\]|([-=])\1+\s.*\s\1\1+")
_COLUMN_TITLE = re.compile(r"(?i)(?:hot ?word|key ?word|name|term|phrase|word)s?|vocabulary")
_SEVERAL = re.compile(r"(?<!\d)[,;]|[,;](?!\d)|[^\s:<|-]\t+\w|\w: \w|\w/\w|\w [-–—] \w")

_IS_COMMENT = "the part from # on is read as a comment. If it is a phrase, put the line in quotes"
_IS_HEADING = "it is skipped as a heading. If it is a phrase, put the line in quotes"
_MAY_BE_HEADING = "it is read as a phrase. If it is a heading, start the line with '# '"
_IS_NOTE = "the words in brackets are skipped as a note. To keep them, put the line in quotes"
_IS_ONE = (
    "it is read as one phrase. If it is one, put the line in quotes; if not, give each phrase a "
    "line, and a weight as 'phrase :2.5'"
)


def phrases_on(line: str) -> list[str]:
    """List the phrases on a line, each with the line's weight. One in quotes is as it stands."""
    if (text := unquote(line := line.strip())) != line:
        return [text]
    if bullet := _BULLET.match(text):
        text = text[bullet.end() :]
    text = _EMPHASIS.sub(r"\2", text) if _EMPHASIS.match(text) else text
    if "<-" in text or "(" not in text and "/" not in text:
        return [text]
    names, weight = _WEIGHT.fullmatch(text).groups("")  # type: ignore[union-attr]
    others = (name for name in _BRACKETED.findall(names) if not _is_note(name))
    return [
        name + weight
        for part in (_BRACKETED.sub("", names), *others)
        for name in _SLASH.split(part)
    ]


def _is_note(bracketed: str) -> bool:
    """Whether words in brackets are a note, as "(see page 2)" is and "(eBay)" is not."""
    return bracketed.split()[0].islower()


def typed_lines(placed: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Give each line without what is no phrase.

    Each kind of doubt gets one warning, which names its lines.
    """
    doubts: dict[str, list[str]] = defaultdict(list)
    lines = ((place, line) for place, line in placed if not SEPARATOR_HINT.fullmatch(line))
    cells = ((place, _EMPTY_CELLS.sub("", line)) for place, line in lines)
    for index, ((place, cell), (_, below)) in enumerate(pairwise(chain(cells, [("", "")]))):
        line, doubt = _read(cell, below, first=index == 0)
        if doubt:
            doubts[doubt].append(f"{place}: {cell[:60]!r}" if not doubts[doubt] else place)
        yield place, line
    for doubt, (first, *others) in doubts.items():
        numbers = [place.rpartition(" ")[2] for place in others[:20]]
        if len(others) > 20:
            numbers.append("...")
        more = f". The same goes for line {', '.join(numbers)}" if others else ""
        log.warning(f"{first}: {doubt}{more}")


def _read(cell: str, below: str, first: bool) -> tuple[str, str | None]:
    """Strip a line of what is no phrase, and say what may have been misread."""
    if (text := unquote(cell)) != cell:
        return '"{}"'.format(_QUOTED_COMMENT.sub("", text).replace('"', '""')), None
    if "#" in text:
        text = _COMMENT.sub("", text).strip()
        if _HASHTAG.match(cell, len(text)):
            return "" if _BULLET.fullmatch(f"{text} ") else text, _IS_COMMENT
    if not text or _RULE.fullmatch(text):
        return "", None
    bullet = _BULLET.match(text)
    if _HEADING.fullmatch(text) or not bullet and below[:3] == "===":
        return "", _IS_HEADING
    if any(map(_is_note, _BRACKETED.findall(text))) and "<-" not in text:
        return text, _IS_NOTE
    if _SEVERAL.search(text, bullet.end() if bullet else 0):
        return text, _IS_ONE
    leads = _BULLET.match(below) or _RULE.fullmatch(below) or _EMPHASIS.fullmatch(text)
    if not bullet and (leads or first and _COLUMN_TITLE.fullmatch(text)):
        return text, _MAY_BE_HEADING
    return text, None
