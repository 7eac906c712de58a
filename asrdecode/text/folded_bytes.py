"""Text as the hotword graph reads it: case-folded UTF-8 in which a space is any gap between words.

A token may hold part of a character, so all that decides where words end is a fact about single
bytes. A character of a CJK or symbol block stands as a word of its own: a gap precedes its first
byte.
"""

import re
import unicodedata

from asrdecode.text.folding import Folding
from asrdecode.text.scripts import UNSPACED_LETTER

GAP, APOSTROPHE = b" '"
LONE_LEADS = frozenset([0xC2, *range(0xE2, 0xEA), 0xEF, 0xF0])  # first bytes of those blocks
CONTINUATIONS = range(0x80, 0xC0)

_IDLE_MARKS = re.compile(rb"(?<= )[ ']+|(?<=')'+")
_EDGE_MARKS = re.compile(rb"[ ']* [ ']*")


def _fold_char(char: str) -> str:
    category = unicodedata.category(char)
    if char == "'":
        return char
    if category[0] in "PZ" and char not in "#&@%" or category in ("Cc", "So"):
        return " "
    folded = "i" if char == "ı" else unicodedata.normalize("NFC", char.casefold())  # of I, too
    stands_alone = _encode(folded)[0] in LONE_LEADS and category != "Mn"
    return f" {folded}" if stands_alone else folded


_FOLDED = Folding(_fold_char)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def fold(text: str) -> bytes:
    """Fold a text into bytes. Those of incomplete characters come as surrogate escapes."""
    return _IDLE_MARKS.sub(b"", _encode(_FOLDED(text)))


def pattern(form: str) -> bytes:
    """Give the bytes that must be read for `form` to match, with the gaps at its ends."""
    body = _EDGE_MARKS.sub(b" ", b" " + fold(form) + b" ")
    if body.isascii():
        return body
    letters = body.decode(errors="surrogateescape").strip()
    if UNSPACED_LETTER.match(letters[0]) and body[1] not in LONE_LEADS:  # it may start anywhere
        body = body[1:]
    return body[:-1] if UNSPACED_LETTER.match(letters[-1]) else body


def other_cases(text: bytes) -> list[tuple[int, int, bytes]]:
    """List the stretches of a pattern that may read other bytes, as (start, end, those bytes).

    A character that is split between tokens cannot be folded, so it arrives in any case.
    """
    variants, start = [], 0
    for char in text.decode(errors="surrogateescape"):
        end = start + len(_encode(char))
        others = {char.upper(), char.title(), char.replace("σ", "ς")} - {char}
        variants += [
            (start, end, other.encode())
            for other in others
            if len(other) == 1 and not other.isascii()
        ]
        if text[start : end + 1] == b"ss":
            variants.append((start, end + 1, "ß".encode()))
        start = end
    return variants
