"""How text falls into the words of a word LM: without case and without punctuation."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

from asrdecode.text.folding import APOSTROPHE, Folding, unquoted_words


def _fold_char(char: str) -> str:
    # A surrogate (Cs) stands for a byte of a character that is split between tokens.
    category = unicodedata.category(char)
    if category[0] in "LMN" or category == "Cs" or char == APOSTROPHE:
        return char.lower().replace("ς", "σ")
    return " "


fold = Folding(_fold_char)
"""Gives a text in lower case, with a space for each character that cannot be part of a word. It
goes character by character, so tokens fold as the text that they make up does."""


def spelling(word: str) -> str:
    """Give what a model must write for `word`, which is without quotation marks at its ends."""
    return fold(word).strip(APOSTROPHE)


def split_words(text: str) -> list[str]:
    return unquoted_words(fold(text))


def spelled_words(ids: Mapping[str, int], log_probs: Sequence[float]) -> dict[str, int]:
    """Map each spelling to an LM's word: the likeliest, where several differ only in case.

    A word with punctuation in it is left out, since a transcript is split there.
    """
    by_probability = sorted(ids, key=lambda word: log_probs[ids[word]])
    spelled = {spelling(word): ids[word] for word in by_probability}
    return {letters: word for letters, word in spelled.items() if letters and " " not in letters}


def only_case(pieces: Iterable[bytes]) -> Callable[[str], str] | None:
    """Give `str.lower` or `str.upper` if the pieces are all in that case, or else None."""
    text = b" ".join(pieces).decode(errors="ignore")
    return str.lower if text.islower() else str.upper if text.isupper() else None
