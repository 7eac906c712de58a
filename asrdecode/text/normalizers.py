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
_RULES = {"none": 2, "lowercase": 1, "basic": 3, "chinese": 3, "english": 4, "leaderboard": 3}
_PACKAGES = {
    "english": "whisper-normalizer",
    "leaderboard": "whisper-normalizer",
    "chinese": "opencc",
}
# From the Indic scripts to Myanmar, and then Khmer and kana. Their marks are vowels or voicing.
_SPELT_WITH_MARKS = (range(0x900, 0x10A0), range(0x1780, 0x1800), range(0x3041, 0x3100))
_PRIVATE_PLANE = 0xF0000
# Letters that keyboards and code pages encode in two ways, and that no reader tells apart.
_SAME_LETTERS = str.maketrans(
    {
        **dict(zip("șț", "şţ", strict=True)),  # Romanian, with a comma or a cedilla
        "\u06a9": "\u0643",  # the Persian kaf, and the Arabic
        "\u06cc": "\u064a",  # yeh
        **{chr(0x6F0 + digit): chr(0x660 + digit) for digit in range(10)},
        **{digraph: unicodedata.normalize("NFKC", digraph) for digraph in "ĳǆǉǌǳ"},
    }
)
_SOUNDS = (
    "applause|breath(?:es|ing)?|chuckles|cough(?:s|ing)?|crosstalk|inaudible|laugh(?:s|ing|ter)?"
    "|music|noise|sighs?|silence|unintelligible"
)
# Words in round brackets are often read aloud, so there only the name of a sound is a tag.
_TAG = re.compile(
    r"(?<!<)<(?![\s<])[^<>]*(?<!\s)>|\[[^\[\]]*\]|\{[^\s{}]+\}"
    r"|(?<!\S)(?:\+\+\w+\+\+|!sil)(?!\S)"
    rf"|[(*](?:\w+ )?(?:{_SOUNDS})[)*]",
    re.IGNORECASE,
)
_MAY_OPEN_A_TAG = re.compile(r"[<\[{+!(*]")  # which is far quicker to look for


def get_normalizer(name: str) -> Callable[[str], str]:
    """Give the function that normalises references and transcripts before a run compares them.

    A run adds one rule that needs the row's language: under basic, Turkish I becomes ı.

    Args:
        name: A value of the setting `normalizer`: none, lowercase, basic, english, leaderboard or
            chinese.

    Examples:
        >>> asrdecode.get_normalizer("english")("Mr. Gray won't pay twenty-five dollars.")
        'mister gray will not pay $25'
        >>> asrdecode.get_normalizer("basic")("Mr. Gray won't pay!")
        "mr gray won't pay"
    """
    rules = none, lowercase, basic, english, leaderboard, chinese
    choices = {rule.__name__: rule for rule in rules}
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


def lowercase(text: str) -> str:
    """Give lower case without tags for noise. Punctuation stays, as it does in sclite."""
    return none(_caseless(_PLAIN(_without_tags(text))))


def basic(text: str) -> str:
    """Give lower case without tags, punctuation or symbols. Marks stay, and inner apostrophes."""
    return " ".join(unquoted_words(_caseless(_UNPUNCTUATED(_without_tags(text)))))


def chinese(text: str) -> str:
    """Apply `basic`, and write the result in simplified characters."""
    return _simplifier().convert(basic(text))


def english(text: str) -> str:
    """Apply Whisper's English rules, which also unify numbers, contractions and spellings."""
    return _keeping_vowel_marks(_whisper_english(), _QUOTED.sub(r"\1", lowercase(text)))


def leaderboard(text: str) -> str:
    """Apply the English rules of the Open ASR Leaderboard."""
    return _keeping_vowel_marks(leaderboard_rules(), text)


_PLAIN = Folding(str)
_UNPUNCTUATED = Folding(
    lambda char: " " if char != APOSTROPHE and unicodedata.category(char)[0] in "PS" else char
)
# Whisper's rules would take an opening quotation mark for the start of 's or 't.
_QUOTED = re.compile(r"(?<![\w'])'(?!(?:s|t|d|m|re|ve|ll)\b)(\w)")


def _without_tags(text: str) -> str:
    """Remove what marks a sound or a sentence's end and is not said, such as <sil> or [noise]."""
    return _TAG.sub(" ", text) if _MAY_OPEN_A_TAG.search(text) else text


def _caseless(text: str) -> str:
    """Fold case, which unlike lower case makes Straße equal STRASSE, and unify `_SAME_LETTERS`.

    Hotwords and LMs do not fold so far, since they must tell a model which letter to write.
    """
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", text.casefold()).translate(_SAME_LETTERS)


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
