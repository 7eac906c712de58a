"""What is done to both texts before they are compared."""

import unicodedata
from collections.abc import Callable
from functools import cache

from asrdecode.core.errors import check_choice

Normalizer = Callable[[str], str]


def get_normalizer(name: str) -> Normalizer:
    choices = {"none": none, "basic": basic, "english": english}
    check_choice("normalizer", name, choices)
    return choices[name]


def none(text: str) -> str:
    """Composed and decomposed accents are the same text, so even here they compare equal."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def basic(text: str) -> str:
    """Lower case without punctuation or symbols. Apostrophes and combining marks stay."""
    kept = unicodedata.normalize("NFC", text).lower().translate(_PLAIN)
    return " ".join([word for word in kept.split() if word.strip("'")])


def english(text: str) -> str:
    """Whisper's English rules, which also unify numbers, contractions and spellings."""
    return none(_whisper_english()(none(text).replace("’", "'")))


class _Translation(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, _plain(chr(code)))


_PLAIN = _Translation()


def _plain(char: str) -> str:
    if char in "'’ʼ":
        return "'"
    category = unicodedata.category(char)
    if category == "Cf":  # invisible, as a soft hyphen is
        return ""
    return " " if category[0] in "PS" else char


@cache
def _whisper_english() -> Normalizer:
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer()
