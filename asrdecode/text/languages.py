"""Language codes, in whichever standard they are written."""

import re
from collections.abc import Iterable
from functools import cache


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
