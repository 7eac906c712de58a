"""Error counts for one utterance. Texts are normalised already."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import kaldialign

from asrdecode.script import UNSPACED

GAP = ""
_IDLE_SPACE = re.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


def word_errors(reference: str, hypothesis: str) -> Counter[str]:
    words = reference.split()
    found = kaldialign.edit_distance(words, hypothesis.split())
    return Counter(
        substitutions=int(found["sub"]),
        deletions=int(found["del"]),
        insertions=int(found["ins"]),
        reference_words=len(words),
    )


def character_errors(reference: str, hypothesis: str) -> Counter[str]:
    """Spaces count as characters, except beside a script that has no use for them."""
    reference, hypothesis = _IDLE_SPACE.sub("", reference), _IDLE_SPACE.sub("", hypothesis)
    errors = int(kaldialign.edit_distance(reference, hypothesis)["total"])
    return Counter(character_errors=errors, reference_characters=len(reference))


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of words at sclite's costs: 3 to insert, 3 to delete and 4 to substitute."""
    # From the end, so that ties fall as in the published counts of Le et al.
    return kaldialign.align(reference[::-1], hypothesis[::-1], GAP, sclite_mode=True)[::-1]


def biased_errors(reference: str, hypothesis: str, rare: Collection[str]) -> Counter[str]:
    """Le et al. 2021: errors on the reference's rare words ("b_") and on the others ("u_")."""
    counts: Counter[str] = Counter()
    for said, written in align(reference.split(), hypothesis.split()):
        side = "b" if (said or written) in rare else "u"
        counts[f"{side}_reference_words"] += said != GAP
        if said != written:
            kind = "insertions" if said == GAP else "substitutions" if written else "deletions"
            counts[f"{side}_{kind}"] += 1
    return counts


def has_loop(words: Sequence[str], length: int = 8, times: int = 5) -> bool:
    grams = Counter(tuple(words[at : at + length]) for at in range(len(words) - length + 1))
    return max(grams.values(), default=0) >= times
