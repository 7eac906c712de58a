"""Language codes in whichever standard they are written, and each language's letters."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

# The scripts of Unicode that make up those of ISO 15924 which are several.
_SCRIPTS = {
    "Hans": ["Hani"],
    "Hant": ["Hani"],
    "Jpan": ["Hani", "Hira", "Kana"],
    "Kore": ["Hang", "Hani"],
}


@cache
def language_of(code: str) -> str:
    """Give a language's one name, or `code` as it is if it is no code.

    `nb-NO`, `nob` and `no` all give `no`, and `tl` and `fil_ph` give `fil`.
    """
    import langcodes

    first = re.split("[-_]", code.strip().lower())[0]
    if not re.fullmatch("[a-z]{2,3}", first):
        return first
    language = langcodes.Language.get(first).prefer_macrolanguage().language or first
    return "no" if language == "nb" else language


def codes_for(language: str, known: Iterable[str]) -> list[str]:
    """List the `known` codes that mean this language, or only the one that is written alike."""
    alike = [code for code in known if language_of(code) == language_of(language)]
    for written in language.lower(), re.split("[-_]", language.lower())[0]:
        if exact := [code for code in alike if code.lower() == written]:
            return exact
    return alike


@cache
def letters_of(language: str) -> Any:
    """Give a pattern for one letter of a language's usual script, as Unicode's CLDR has it.

    A code may name another script, as `sr-Latn` does. Any letter matches for an unknown language.
    """
    import langcodes
    import regex

    tag = language.replace("_", "-")
    script = langcodes.Language.get(tag).maximize().script if langcodes.tag_is_valid(tag) else None
    if not script:
        return regex.compile(r"\p{L}")
    classes = (rf"\p{{Script_Extensions={name}}}" for name in _SCRIPTS.get(script, [script]))
    return regex.compile(f"[{''.join(classes)}]")
