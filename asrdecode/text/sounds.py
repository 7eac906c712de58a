"""How spellings sound, roughly: a key in which words that sound alike share most symbols.

The rules are those of English, and hold well enough for names in other languages of the Latin
script. They say nothing of any other script.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from asrdecode.text.spoken import without_accents

# Applied in order. C stands for the sounds of "church" and "shush", and G for a g that may be soft.
_RULES = [
    (re.compile(spelling), sound)
    for spelling, sound in [
        (r"ph", "f"),
        (r"^[kgp](?=n)|^w(?=r)|^p(?=s)|(?<=m)b$", ""),
        (r"^gh", "g"),
        (r"ou?gh", "o"),
        (r"gh", ""),
        (r"t?ch|s?sh|sch|[tcs]i(?=[oa])", "C"),
        (r"th", "t"),
        (r"d[gj]", "j"),
        (r"g(?=[eiy])", "G"),
        (r"s?c(?=[eiy])|z", "s"),
        (r"qu", "kw"),
        (r"ck|c|q", "k"),
        (r"x", "ks"),
        (r"(?<=\w\w[^aeiouy])e(?=[sd]?$)", ""),
        (r"(?<=[aeou])w(?![aeiou])", "u"),
        (r"(?<=\w)h", ""),
        (r"ee|ea|ie|ey$|y", "i"),
        (r"oo|ou", "u"),
    ]
]
_NAMES = "bi si di i ef ji eiC jei kei el em en pi kiu ar es ti iu vi dabliu eks wai si"
_LETTER_NAMES = dict(zip("bcdefghjklmnpqrstuvwxyz", _NAMES.split(), strict=True))
_CLASSES = dict(zip("bdgvjmwG", "ptkfCnfC", strict=True))  # consonants that are heard for others
_DOUBLED = re.compile(r"(\D)\1+")


def is_latin(text: str) -> bool:
    """Say whether all of a text's letters are Latin ones, whose sounds the rules know."""
    letters = () if text.isascii() else filter(str.isalpha, text)
    return all("LATIN" in unicodedata.name(letter, "") for letter in letters)


def sound_key(words: Iterable[str]) -> str:
    """Give the key of case-folded words that are said in a row, whatever their boundaries.

    A consonant is written twice, as itself and as its class. So it counts for more than a vowel,
    and "b" for "p" is half a match.
    """
    sounds = _DOUBLED.sub(r"\1", "".join(map(_sounds, words)))
    return "".join(map(_symbols, sounds))


@lru_cache(maxsize=2**16)
def _sounds(word: str) -> str:
    if word in _LETTER_NAMES:
        return _LETTER_NAMES[word]
    sounds = "".join(filter(str.isalnum, without_accents(word)))
    for spelling, sound in _RULES:
        sounds = spelling.sub(sound, sounds)
    return sounds


@lru_cache(maxsize=2**12)
def _symbols(sound: str) -> str:
    if sound in "aeiou":
        return sound
    sound_class = _CLASSES.get(sound, sound)
    return sound.replace("G", "g") + (
        chr(0x100 + ord(sound_class)) if sound_class.isascii() else sound
    )
