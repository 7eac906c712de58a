"""What is done to both texts before they are compared."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from asrdecode.core.errors import check_choice, import_extra
from asrdecode.text.folding import APOSTROPHE, Folding, unquoted_words
from asrdecode.text.leaderboard import leaderboard_rules

Normalizer = Callable[[str], str]
# Raise a number with any change here or in `words.py` that changes that normaliser's counts.
_RULES = {"none": 2, "basic": 2, "chinese": 2, "english": 3, "leaderboard": 3}
_PACKAGES = {
    "english": "whisper-normalizer",
    "leaderboard": "whisper-normalizer",
    "chinese": "opencc",
}
# From the Indic scripts to Myanmar, and then Khmer and kana. Their marks are vowels or voicing.
_SPELT_WITH_MARKS = (range(0x900, 0x10A0), range(0x1780, 0x1800), range(0x3041, 0x3100))
_PRIVATE_PLANE = 0xF0000


def get_normalizer(name: str) -> Callable[[str], str]:
    """Give the function that normalises references and transcripts before a run compares them.

    A run adds one rule that needs the row's language: under basic, Turkish I becomes ı.

    Args:
        name: A value of the setting `normalizer`: none, basic, english, leaderboard or chinese.

    Examples:
        >>> asrdecode.get_normalizer("english")("Mr. Gray won't pay twenty-five dollars.")
        'mister gray will not pay $25'
        >>> asrdecode.get_normalizer("basic")("Mr. Gray won't pay!")
        "mr gray won't pay"
    """
    choices = {rule.__name__: rule for rule in (none, basic, english, leaderboard, chinese)}
    check_choice("normalizer", name, choices)
    return choices[name]


@cache
def rules_of(name: str) -> str:
    """Name the version of a normaliser's rules, which runs must share to be compared."""
    if name == "chinese":
        _simplifier()
    package = _PACKAGES.get(name)
    return f"{_RULES[name]}, {package} {version(package)}" if package else str(_RULES[name])


def none(text: str) -> str:
    """Only tidy spaces and compose accents, since a decomposed accent is the same text."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def basic(text: str) -> str:
    """Give lower case without punctuation or symbols. Marks stay, and apostrophes inside a word."""
    return " ".join(unquoted_words(_UNPUNCTUATED(text).lower()))


def chinese(text: str) -> str:
    """Apply `basic`, and write the result in simplified characters."""
    return _simplifier().convert(basic(text))


def english(text: str) -> str:
    """Apply Whisper's English rules, which also unify numbers, contractions and spellings."""
    return _keeping_vowel_marks(_whisper_english(), _QUOTED.sub(r"\1", _PLAIN(text)))


def leaderboard(text: str) -> str:
    """Apply the English rules of the Open ASR Leaderboard."""
    return _keeping_vowel_marks(leaderboard_rules(), text)


_PLAIN = Folding(str)
_UNPUNCTUATED = Folding(
    lambda char: " " if char != APOSTROPHE and unicodedata.category(char)[0] in "PS" else char
)
# Whisper's rules would take an opening quotation mark for the start of 's or 't.
_QUOTED = re.compile(r"(?<![\w'])'(?!(?:s|t|d|m|re|ve|ll)\b)(\w)")


def _keeping_vowel_marks(rules: Normalizer, text: str) -> str:
    """Apply English rules, which strip every mark as an accent, without misspelling Thai or Hindi.

    Such scripts pass through the rules as private characters, which no rule touches.
    """
    hide, show = _private_stand_ins()
    return none(rules(text.translate(hide)).translate(show))


@cache
def _private_stand_ins() -> tuple[dict[int, int], dict[int, int]]:
    hide = {
        code: _PRIVATE_PLANE + code
        for block in _SPELT_WITH_MARKS
        for code in block
        if unicodedata.category(chr(code))[0] in "LM"
    }
    return hide, {stand_in: code for code, stand_in in hide.items()}


@cache
def _whisper_english() -> Normalizer:
    from whisper_normalizer.english import EnglishTextNormalizer

    rules = EnglishTextNormalizer()
    spellings = rules.standardize_spellings.mapping
    spellings |= {word: re.sub("<.*?>", "", plain) for word, plain in spellings.items()}
    return rules


@cache
def _simplifier() -> Any:
    return import_extra("opencc", "chinese", "normalizer=chinese").OpenCC("t2s")
