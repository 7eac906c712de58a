"""Error counts for one utterance. Texts are normalised already."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import kaldialign
from rapidfuzz.distance import Levenshtein

from asrdecode.core.script import UNSPACED

GAP = ""
_IDLE_SPACE = re.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


def word_errors(reference: str, hypothesis: str) -> dict[str, int]:
    words = reference.split()
    found = {} if reference == hypothesis else kaldialign.edit_distance(words, hypothesis.split())
    return {
        "substitutions": int(found.get("sub", 0)),
        "deletions": int(found.get("del", 0)),
        "insertions": int(found.get("ins", 0)),
        "reference_words": len(words),
    }


def character_errors(reference: str, hypothesis: str) -> dict[str, int]:
    """Spaces count as characters, except beside a script that has no use for them."""
    said, written = (x if x.isascii() else _IDLE_SPACE.sub("", x) for x in (reference, hypothesis))
    errors = Levenshtein.distance(said, written)
    return {"character_errors": errors, "reference_characters": len(said)}


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of words at sclite's costs: 3 to insert, 3 to delete and 4 to substitute."""
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    # From the end, so that ties fall as in the published counts of Le et al.
    return kaldialign.align(reference[::-1], hypothesis[::-1], GAP, sclite_mode=True)[::-1]


def biased_errors(reference: str, hypothesis: str, rare: Collection[str]) -> dict[str, int]:
    """Le et al. 2021: errors on the reference's rare words ("b_") and on the others ("u_")."""
    words = reference.split()
    listed = sum(map(rare.__contains__, words))
    counts = {"u_reference_words": len(words) - listed, "b_reference_words": listed}
    for said, written in align(words, hypothesis.split()):
        if said != written:
            kind = "insertions" if said == GAP else "substitutions" if written else "deletions"
            name = f"{'b' if (said or written) in rare else 'u'}_{kind}"
            counts[name] = counts.get(name, 0) + 1
    return counts


def has_loop(words: Sequence[str], length: int = 8, times: int = 5) -> bool:
    if len(words) - len(set(words)) < length + times - 2:  # too few words are repeats
        return False
    grams = Counter(tuple(words[at : at + length]) for at in range(len(words) - length + 1))
    return max(grams.values(), default=0) >= times
