"""How written words are said: numerals, symbols and acronyms as the words that a model may write.

Numbers come from the num2words package, in its languages. The names of symbols are English.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product

from asrdecode.text.languages import language_of
from asrdecode.text.plain_words import split_words

_MOST_FORMS = 16  # of one word or phrase
_SYMBOLS = {
    "&": ["and"],
    "+": ["plus"],
    "@": ["at"],
    "%": ["percent", "per cent"],
    "=": ["equals"],
    "#": ["sharp", "number", "hash"],
    "°": ["degrees"],
}
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_NEEDS_SAYING = re.compile(rf"[\d{re.escape(''.join([*_SYMBOLS, *_CURRENCIES]))}]")
_PART = re.compile(
    r"(?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
    r"(?:\.(?P<decimals>\d+)|(?P<ending>st|nd|rd|th|'?s)\b)?"
    r"|(?P<letters>(?:[^\W\d_]|['’])+)|."
)
_ACRONYM = re.compile("[A-Z]{2,5}")
_LONGEST_NUMBER = 12  # digits. A longer one is said digit by digit


def needs_saying(text: str) -> bool:
    """Say whether a text has a digit or a symbol that is spoken."""
    return bool(_NEEDS_SAYING.search(text))


def spoken_forms(phrase: str, language: str = "en", loosely: bool = False) -> list[str]:
    """List the other ways to write a phrase as it is said, in lower case and the likeliest first.

    A plain word has none. An acronym of up to five letters has its letters, one by one. `loosely`
    adds forms that could also mean something else, as "third" for 3 and "five" for $5 do.
    """
    if not needs_saying(phrase) and not _ACRONYM.search(phrase):
        return []
    written, language = " ".join(split_words(phrase)), language_of(language)
    forms = _combined([_word_forms(word, language, loosely) for word in phrase.split()])
    return [form for form in forms if form and form != written]


def without_accents(text: str) -> str:
    """Take the accents off Latin letters. In other scripts a mark makes another sound."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFD", text)
    return unicodedata.normalize("NFC", re.sub("(?<=[A-Za-z])[\u0300-\u036f]+", "", decomposed))


def _combined(parts: Sequence[Sequence[str]]) -> list[str]:
    """Join a form of each part. Those with the parts' earliest forms come first."""
    choices = islice(product(*map(enumerate, parts)), _MOST_FORMS**2)
    ranked = sorted(choices, key=lambda choice: sum(rank for rank, _ in choice))
    texts = (" ".join(form for _, form in choice if form) for choice in ranked)
    return list(dict.fromkeys(texts))[:_MOST_FORMS]


@lru_cache(maxsize=2**14)
def _word_forms(word: str, language: str, loosely: bool) -> list[str]:
    parts = []
    for match in _PART.finditer(unicodedata.normalize("NFC", word)):
        if match["whole"]:
            forms = _number_forms(match, language, loosely)
        elif match["letters"] and _ACRONYM.fullmatch(match[0]):
            forms = [match[0], " ".join(match[0])]
        else:
            forms = _SYMBOLS.get(match[0], [match[0]]) if language == "en" else [match[0]]
        parts.append([" ".join(split_words(form)) for form in forms])
    return _combined(parts)


def _number_forms(number: re.Match[str], language: str, loosely: bool) -> list[str]:
    digits, ending, is_english = (
        number["whole"].replace(",", ""),
        number["ending"],
        language == "en",
    )
    forms = _said(digits, language, ["cardinal", "year"] if len(digits) == 4 else ["cardinal"])
    if is_english:
        forms += [form.replace(" and ", " ") for form in forms if " and " in form]
    if ending:
        if ending.endswith("s"):  # as in "the 1980s"
            return [re.sub("y$", "ie", form) + "s" for form in forms] or [number[0]]
        return _said(digits, language, ["ordinal"]) or [number[0]]
    if len(digits) == 3 and is_english:  # as in "room one twenty three"
        hundreds, rest = _said(digits[0], "en", ["cardinal"]), _said(digits[1:], "en", ["cardinal"])
        forms += [f"{first} {second}" for first, second in product(hundreds, rest)]
    forms += _digit_by_digit(digits, language)
    unsaid = [""] if loosely else []
    if number["decimals"]:
        after = _digit_by_digit(number["decimals"], language)
        after += _said(number["decimals"], language, ["cardinal"])
        forms = _combined([forms, ["point", *unsaid] if is_english else unsaid, after])
    elif loosely and len(digits) <= 2:  # as in "May 3"
        forms += _said(digits, language, ["ordinal"])
    if number["currency"]:
        unit = _CURRENCIES[number["currency"]] + ("" if digits == "1" else "s")
        forms = _combined([forms, [unit, *unsaid] if is_english else unsaid])
    return list(dict.fromkeys(forms)) or [number[0]]


def _digit_by_digit(digits: str, language: str) -> list[str]:
    names = [name for digit in digits for name in _said(digit, language, ["cardinal"])]
    said = " ".join(names)
    return list(filter(None, dict.fromkeys([said, said.replace("zero", "oh")])))


def _said(digits: str, language: str, kinds: Iterable[str]) -> list[str]:
    """Say a number in each of these ways that the language has. One like 007 has none."""
    from num2words import num2words

    forms: list[str] = []
    if len(digits) <= _LONGEST_NUMBER and digits == str(int(digits)):
        for kind in kinds:
            with suppress(NotImplementedError):
                forms.append(num2words(int(digits), lang=language, to=kind))
    return forms
