"""The syntax of sclite's transcripts: `{ um / uh / @ }`, optional `(words)`, and `word;tags`."""

import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from asrdecode.core.errors import InputError

NO_WORD = "@"
_TAG_IN_BRACES = r"\{[^\s{}/]+\}"  # such as {breath}, which offers no choice
_OUTSIDE_BRACES = re.compile(rf"{_TAG_IN_BRACES}|[{{}}]|(?:\\\S|[^\s{{}}])+")
_INSIDE_BRACES = re.compile(r"[{}/]|(?:\\\S|[^\s{}/])+")
_BEFORE_TAGS = re.compile(r"(?:\\.|[^;])*")
_SYNTAX = re.compile(r"[{}(;\\*@]")
_DEEPEST = 20


class Token(NamedTuple):
    text: str  # empty for no word
    optional: bool
    place: int  # among all the transcript's tokens


# Each item is a token, or the transcripts of which one stands in its place.
Transcript = list["Token | tuple[Transcript, ...]"]


def has_syntax(text: str) -> bool:
    """Whether a text may hold more than words."""
    return bool(_SYNTAX.search(text))


def plain_transcript(text: str) -> Transcript:
    """Take every character of a text as it stands."""
    return [Token(word, False, place) for place, word in enumerate(text.split())]


def parse(marked_text: str) -> Transcript:
    """Read a text in sclite's syntax, in which braces may nest."""
    open_braces: list[list[Transcript]] = [[[]]]  # the alternatives so far; first, the whole text
    position, places = 0, count()
    while True:
        inside = len(open_braces) > 1
        match = (_INSIDE_BRACES if inside else _OUTSIDE_BRACES).search(marked_text, position)
        if not match:
            break
        symbol, position = match[0], match.end()
        if symbol == "{":
            open_braces.append([[]])
            if len(open_braces) > _DEEPEST:
                raise InputError(f"alternatives are nested more than {_DEEPEST} deep")
        elif symbol == "}" and not inside:
            raise InputError("a } closes no {")
        elif symbol in ("/", "}") and inside and not open_braces[-1][-1]:
            raise InputError(f"an alternative is empty; write {NO_WORD} for no word")
        elif symbol == "}":
            alternatives = tuple(open_braces.pop())
            open_braces[-1][-1].append(alternatives)
        elif symbol == "/" and inside:
            open_braces[-1].append([])
        else:
            open_braces[-1][-1].append(token(symbol, next(places)))
    if inside:
        raise InputError("a { is not closed; alternatives are written { um / uh / @ }")
    return open_braces[0][0]


def token(marked_word: str, place: int = 0) -> Token:
    """Read one word. As in sclite, its tags and a final asterisk are dropped."""
    word = _BEFORE_TAGS.findall(marked_word)[0]
    word = re.sub(r"(?<=[^\\])\*$", "", word)
    if optional := word.startswith("(") and word.endswith(")"):
        word = word[1:-1]
    return Token("" if word == NO_WORD else re.sub(r"\\(.)", r"\1", word), optional, place)


def escaped(word: str) -> str:
    """Write a word so that none of its characters is syntax."""
    return re.sub(r"[{}/(;\\*@]", r"\\\g<0>", word)


def tokens(transcript: Transcript, first_only: bool = False) -> Iterator[Token]:
    """Yield the tokens of all alternatives, or only those of each first one."""
    for item in transcript:
        if isinstance(item, Token):
            yield item
        else:
            for alternative in item[:1] if first_only else item:
                yield from tokens(alternative, first_only)


def first_reading(marked_text: str) -> str:
    """Give the plain text that takes each first alternative, and every optional word."""
    return " ".join(word.text for word in tokens(parse(marked_text), True) if word.text)
