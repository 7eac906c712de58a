"""How text falls into the words of a word LM: without case and without punctuation."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

from asrdecode.text.folding import APOSTROPHE, Folding


def _fold(char: str) -> str:
    # A surrogate (Cs) stands for a byte of a character that is split between tokens.
    category = unicodedata.category(char)
    if category[0] in "LMN" or category == "Cs" or char == APOSTROPHE:
        return char.lower().replace("ς", "σ")
    return " "


_FOLDED = Folding(_fold)


def fold(text: str) -> str:
    """Lower case, with a space for each character that cannot be part of a word.

    It goes character by character, so tokens fold as the text that they make up does.
    """
    return _FOLDED(text)


def spelling(word: str) -> str:
    """What a model must write for `word`. An apostrophe at either end is a quotation mark."""
    return fold(word).strip(APOSTROPHE)


def split_words(text: str) -> list[str]:
    return [word for part in fold(text).split() if (word := part.strip(APOSTROPHE))]


def spelled_words(ids: Mapping[str, int], log_probs: Sequence[float]) -> dict[str, int]:
    """An LM's word for each spelling: the likeliest, where several differ only in case.

    A word with punctuation in it is left out, since a transcript is split there.
    """
    by_probability = sorted(ids, key=lambda word: log_probs[ids[word]])
    spelled = {spelling(word): ids[word] for word in by_probability}
    return {letters: word for letters, word in spelled.items() if letters and " " not in letters}


def only_case(pieces: Iterable[bytes]) -> Callable[[str], str] | None:
    """`str.lower` or `str.upper` if the pieces are all in that case."""
    text = b" ".join(pieces).decode(errors="ignore")
    return str.lower if text.islower() else str.upper if text.isupper() else None
