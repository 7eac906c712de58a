"""What is done to both texts before they are compared."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from asrdecode.core.errors import check_choice, import_extra, log
from asrdecode.text.folding import APOSTROPHE, Folding
from asrdecode.text.leaderboard import leaderboard_rules

Normalizer = Callable[[str], str]
RULES = 2  # raise it with any change here or in `words.py` that changes a count
_PACKAGES = {
    "english": "whisper-normalizer",
    "leaderboard": "whisper-normalizer",
    "chinese": "opencc",
}
_SPELLING_MARK = re.compile("[\u0900-\u109f\u1780-\u17ff\u3041-\u30ff]")  # Indic scripts to kana


def get_normalizer(name: str) -> Normalizer:
    choices = {x.__name__: x for x in (none, basic, english, leaderboard, chinese)}
    check_choice("normalizer", name, choices)
    return choices[name]


@cache
def rules_of(name: str) -> str:
    """Runs can be compared only if they were scored by the same rules."""
    if name == "chinese":
        _simplifier()
    package = _PACKAGES.get(name)
    return f"{RULES}, {package} {version(package)}" if package else str(RULES)


def none(text: str) -> str:
    """Composed and decomposed accents are the same text, so even here they compare equal."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def basic(text: str) -> str:
    """Lower case without punctuation or symbols. Marks stay, and apostrophes inside a word."""
    words = (word.strip(APOSTROPHE) for word in _UNPUNCTUATED(text).lower().split())
    return " ".join(filter(None, words))


def chinese(text: str) -> str:
    """As `basic`, in simplified characters."""
    return _simplifier().convert(basic(text))


def english(text: str) -> str:
    """Whisper's English rules, which also unify numbers, contractions and spellings."""
    return none(_whisper_english()(_QUOTED.sub(r"\1", _checked(_PLAIN(text), "english"))))


def leaderboard(text: str) -> str:
    return none(leaderboard_rules()(_checked(text, "leaderboard")))


_PLAIN = Folding(str)
_UNPUNCTUATED = Folding(
    lambda x: " " if x != APOSTROPHE and unicodedata.category(x)[0] in "PS" else x
)
# Whisper's rules would take an opening quotation mark for the start of 's or 't.
_QUOTED = re.compile(r"(?<![\w'])'(?!(?:s|t|d|m|re|ve|ll)\b)(\w)")


def _checked(text: str, name: str) -> str:
    if not text.isascii() and _SPELLING_MARK.search(text):
        _warn_once(
            f"normalizer={name} strips vowel and voicing marks, without which Thai, Hindi and the "
            "like are misspelt and their errors hidden; use normalizer=basic"
        )
    return text


_warn_once = cache(log.warning)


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
