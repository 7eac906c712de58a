"""Facts about writing systems."""

import re
from collections.abc import Iterable

# A regular expression's character range for the scripts that put no spaces between words.
UNSPACED = (
    "\u0e00-\u0eff"  # Thai, Lao
    "\u0f00-\u109f"  # Tibetan, Myanmar
    "\u1780-\u17ff"  # Khmer
    "\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\uff66-\uff9f"  # kana and iteration marks
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
_UNIT = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_ENDS_UNSPACED = re.compile(rf"[{UNSPACED}][^\w\s]*$")
_STARTS_UNSPACED = re.compile(rf"[^\w\s]*[{UNSPACED}]")


def units(text: str) -> list[str]:
    """Split a text into words, but into single characters in a script without spaces."""
    return text.split() if text.isascii() else _UNIT.findall(text)


def unspaced_edges(text: str) -> tuple[bool, bool]:
    """Say whether a text's first and its last letter are in a script without spaces."""
    return bool(_STARTS_UNSPACED.match(text)), bool(_ENDS_UNSPACED.search(text))


def join_words(texts: Iterable[str]) -> str:
    """Join texts with spaces, except where both sides are in a script that has none."""
    joined: list[str] = []
    for text in filter(None, texts):
        touch = joined and _STARTS_UNSPACED.match(text) and _ENDS_UNSPACED.search(joined[-1])
        joined.append(text if touch or not joined else f" {text}")
    return "".join(joined)
