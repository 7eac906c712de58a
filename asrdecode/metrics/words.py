"""Error counts for one utterance. Texts are normalised already."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import kaldialign
from rapidfuzz.distance import Levenshtein

from asrdecode.metrics.alignment import GAP, Pair, align, parts
from asrdecode.metrics.phrases import PhraseSet, occurrences
from asrdecode.text.scripts import UNSPACED, UNSPACED_LETTER, units

_IDLE_SPACE = re.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


def word_errors(reference: str, hypothesis: str, compounds: bool = False) -> dict[str, int]:
    """Count the fewest edits. In a script without spaces each character is a word.

    With `compounds`, words that are written apart in one text and joined in the other are right.
    """
    words = units(reference)
    edits = [
        kaldialign.edit_distance(said, written, merge_compounds=compounds)
        for said, written in parts(words, units(hypothesis))
        if said != written
    ]
    return {
        "substitutions": sum(int(part["sub"]) for part in edits),
        "deletions": sum(int(part["del"]) for part in edits),
        "insertions": sum(int(part["ins"]) for part in edits),
        "reference_words": len(words),
    }


def aligned_errors(pairs: Sequence[Pair]) -> dict[str, int]:
    """Count the errors of an alignment. As in sclite, all but insertions are reference words."""
    kinds = Counter(pair.kind for pair in pairs)
    errors = {f"{kind}s": kinds[kind] for kind in ("substitution", "deletion", "insertion")}
    return {**errors, "reference_words": len(pairs) - kinds["insertion"]}


def aligned_texts(pairs: Sequence[Pair]) -> tuple[str, str]:
    """Give the two texts of an alignment, with the same word in both wherever it is correct."""
    words = [pair.forgiven() for pair in pairs]
    said = " ".join(word for word, _ in words if word)
    return said, " ".join(word for _, word in words if word)


def character_errors(reference: str, hypothesis: str) -> dict[str, int]:
    """Count edits of characters. Spaces count, except beside a script that has no use for them."""
    said, written = (
        text if text.isascii() else _IDLE_SPACE.sub("", text) for text in (reference, hypothesis)
    )
    errors = Levenshtein.distance(said, written, score_hint=len(said) // 20)
    return {"character_errors": errors, "reference_characters": len(said)}


def biased_errors(reference: str, hypothesis: str, rare: Collection[str]) -> dict[str, int]:
    """Count errors on the reference's rare words ("b_") and on others ("u_"): Le et al. 2021."""
    words, output = units(reference), units(hypothesis)
    is_rare, seems_rare = _marked(words, rare), _marked(output, rare)
    counts = {"u_reference_words": len(words) - sum(is_rare), "b_reference_words": sum(is_rare)}
    in_reference, in_output = iter(is_rare), iter(seems_rare)
    for said, written in align(words, output):
        said_is_rare = said != GAP and next(in_reference)
        written_is_rare = written != GAP and next(in_output)
        if said != written:
            if said == GAP:
                name = "b_insertions" if written_is_rare else "u_insertions"
            else:
                kind = "deletions" if written == GAP else "substitutions"
                name = f"b_{kind}" if said_is_rare else f"u_{kind}"
            counts[name] = counts.get(name, 0) + 1
    return counts


def _marked(words: list[str], rare: Collection[str]) -> list[bool]:
    """Whether each is a rare word, or a character of one in a script without spaces."""
    marks = [word in rare for word in words]
    unspaced = (word for word in rare if not word.isascii() and UNSPACED_LETTER.search(word))
    if several := [tuple(units(word)) for word in unspaced]:
        for span in occurrences([PhraseSet(several)], words):
            marks[span] = [True] * (span.stop - span.start)
    return marks


def has_loop(words: Sequence[str], length: int = 8, times: int = 5) -> bool:
    """Whether some `length` words in a row occur at least so many `times`."""
    if len(words) - len(set(words)) < length + times - 2:  # too few words are repeats
        return False
    starts = range(len(words) - length + 1)
    grams = Counter(tuple(words[start : start + length]) for start in starts)
    return max(grams.values(), default=0) >= times
