"""Which characters are the same letter. Scoring, hotwords and LMs all read text through this."""

import re
import unicodedata
from collections.abc import Callable

APOSTROPHE = "'"
_TATWEEL = "\u0640"  # which only stretches an Arabic word
_OTHER_FORMS = ("<wide>", "<narrow>", "<initial>", "<medial>", "<final>", "<isolated>")
_LIGATURES = range(0xFB00, 0xFB07)
_TURKISH = re.compile(r"(?i)(tr|tur|turkish|az|aze)(?![a-z])")


def plain(char: str) -> str:
    """Undo a character's width, positional form or ligature, and drop it if it is invisible."""
    if char in "'’ʼ＇":
        return APOSTROPHE
    if char == _TATWEEL or unicodedata.category(char) == "Cf":
        return ""
    if unicodedata.decomposition(char).startswith(_OTHER_FORMS) or ord(char) in _LIGATURES:
        return unicodedata.normalize("NFKC", char).replace(_TATWEEL, "")
    return "I" if char == "İ" else char  # whose lower case would be an i with a second dot


class Folding(dict[int, str]):
    """A table for `str.translate`, which puts each plain character through `rule`."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule = rule

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, "".join(map(self.rule, plain(chr(code)))))

    def __call__(self, text: str) -> str:
        if text.isascii():
            return text.translate(self)
        # Again afterwards, since a half-width kana and its voicing mark are two characters.
        folded = unicodedata.normalize("NFC", text).replace("i\u0307", "i").translate(self)
        return unicodedata.normalize("NFC", folded)


def unquoted_words(folded: str) -> list[str]:
    """Split a folded text into words. An apostrophe at either end of one is a quotation mark."""
    return [word for part in folded.split() if (word := part.strip(APOSTROPHE))]


def has_turkish_case(lang: str | None, text: str) -> bool:
    """Say whether a text's capitals are Turkish ones, by its language or else by a dotless i."""
    return bool(_TURKISH.match(lang)) if lang else "ı" in text


def with_turkish_case(text: str) -> str:
    """Prepare a text for lower case in Turkish, where the capital of ı is I and that of i is İ."""
    return unicodedata.normalize("NFC", text).replace("I", "ı")
