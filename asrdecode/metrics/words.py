"""Error counts for one utterance. Texts are normalised already."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import kaldialign
from rapidfuzz.distance import Levenshtein

from asrdecode.metrics.alignment import GAP, align, parts
from asrdecode.metrics.phrases import PhraseSet, occurrences
from asrdecode.text.scripts import UNSPACED, UNSPACED_LETTER, units

_IDLE_SPACE = re.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


def word_errors(reference: str, hypothesis: str, compounds: bool = False) -> dict[str, int]:
    """Each character of a script without spaces is a word, which gives the mixed error rate.

    With `compounds`, words that are written apart in one text and joined in the other are right.
    """
    words = units(reference)
    found = [
        kaldialign.edit_distance(said, written, merge_compounds=compounds)
        for said, written in parts(words, units(hypothesis))
        if said != written
    ]
    return {
        "substitutions": sum(int(each["sub"]) for each in found),
        "deletions": sum(int(each["del"]) for each in found),
        "insertions": sum(int(each["ins"]) for each in found),
        "reference_words": len(words),
    }


def character_errors(reference: str, hypothesis: str) -> dict[str, int]:
    """Spaces count as characters, except beside a script that has no use for them."""
    said, written = (x if x.isascii() else _IDLE_SPACE.sub("", x) for x in (reference, hypothesis))
    errors = Levenshtein.distance(said, written, score_hint=len(said) // 20)
    return {"character_errors": errors, "reference_characters": len(said)}


def biased_errors(reference: str, hypothesis: str, rare: Collection[str]) -> dict[str, int]:
    """Le et al. 2021: errors on the reference's rare words ("b_") and on the others ("u_")."""
    words, output = units(reference), units(hypothesis)
    is_rare, seems_rare = _marked(words, rare), _marked(output, rare)
    counts = {"u_reference_words": len(words) - sum(is_rare), "b_reference_words": sum(is_rare)}
    in_reference, in_output = iter(is_rare), iter(seems_rare)
    for said, written in align(words, output):
        marks = said != GAP and next(in_reference), written != GAP and next(in_output)
        if said != written:
            kind = "insertions" if said == GAP else "substitutions" if written else "deletions"
            name = f"{'b' if marks[said == GAP] else 'u'}_{kind}"
            counts[name] = counts.get(name, 0) + 1
    return counts


def _marked(words: list[str], rare: Collection[str]) -> list[bool]:
    """Whether each is a rare word, or a character of one in a script without spaces."""
    marks = [word in rare for word in words]
    if several := [tuple(units(x)) for x in rare if not x.isascii() and UNSPACED_LETTER.search(x)]:
        for span in occurrences([PhraseSet(several)], words):
            marks[span] = [True] * (span.stop - span.start)
    return marks


def has_loop(words: Sequence[str], length: int = 8, times: int = 5) -> bool:
    if len(words) - len(set(words)) < length + times - 2:  # too few words are repeats
        return False
    grams = Counter(tuple(words[at : at + length]) for at in range(len(words) - length + 1))
    return max(grams.values(), default=0) >= times
