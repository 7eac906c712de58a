"""The English rules of the Open ASR Leaderboard, as of its commit d1e99b2.

They are Whisper's, with more fillers, fewer contractions, and tables of names and compounds. Its
scorer also takes words that are written apart in one text and joined in the other as right.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from itertools import groupby

_FILLERS = "hmm mm mhm mmm uh um ah aha ahh ahm eh ehehe em hm huh hum mhum uhm umm uhuh"
_NOT_EXPANDED = ("kinda", "sorta", "dunno", "cause")
_TAKE_IS = "it he she what that who here there how when where why this"  # other 's are possessives
_JOINED = "how ever,wi fi,hi fi,lo fi,sci fi,e mail,e book,e commerce,x ray,t shirt,a m,p m"
_COMPOUNDS = {
    "et cetera": "etc",
    **dict.fromkeys(["al right", "all right"], "alright"),
    **{apart: apart.replace(" ", "") for apart in _JOINED.split(",")},
    "o k": "okay",
}
_AMERICAN = {
    **dict.fromkeys(["ok", "kay"], "okay"),
    "flyer": "flier",
    "etcetera": "etc",
    "mm": "hmm",
    "snowploughs": "snowplows",
    "pummelled": "pummeled",
    "pummelling": "pummeling",
    "archaeology": "archeology",
}
_REVERSED = ("cancelation", "cancelations", "travelog", "travelogs", "archeological")


@cache
def leaderboard_rules() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    rules, dropped = EnglishTextNormalizer(), {rf"\b{word}\b" for word in _NOT_EXPANDED}
    rules.ignore_patterns = rf"\b({_FILLERS.replace(' ', '|')})\b"
    narrower = {r"'s\b": (rf"\b({_TAKE_IS.replace(' ', '|')})'s\b", r"\1 is")}
    pairs = (narrower.get(old, (old, new)) for old, new in rules.replacers.items())
    rules.replacers = {old: new for old, new in pairs if old not in dropped}

    spellings, numbers = rules.standardize_spellings.mapping, rules.standardize_numbers
    spellings |= _AMERICAN | {spellings.pop(word): word for word in _REVERSED if word in spellings}
    table = (files("asrdecode.text") / "leaderboard_names.txt").read_text(encoding="utf-8")
    lines = (line.split() for line in table.splitlines() if line[0] != "#")
    names = {other: name for name, *others in lines for other in others}

    def with_compounds(text: str) -> str:
        for apart, joined in _COMPOUNDS.items():
            text = re.sub(r"\b" + apart.replace(" ", r"\s+") + r"\b", joined, text)
        return numbers(text)

    def respelled(text: str) -> str:
        words = (spellings.get(word, word) for word in text.split())
        return " ".join(_with_acronyms([names.get(word, word) for word in words]))

    rules.standardize_numbers, rules.standardize_spellings = with_compounds, respelled
    return rules


def _with_acronyms(words: list[str]) -> Iterator[str]:
    """Join single letters and digits in a row, except a pair with "a" or "i" in it."""
    for single, group in groupby(words, lambda word: len(word) == 1 and word.isalnum()):
        run = list(group)
        joins = single and (len(run) > 2 or not {"a", "i"} & {*run})
        yield from ["".join(run)] if joins else run
