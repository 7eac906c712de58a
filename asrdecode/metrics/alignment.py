"""Aligning two texts word by word, in memory that grows with their length and not its square."""

from collections.abc import Iterator, Sequence

import kaldialign
from rapidfuzz.distance import Levenshtein

GAP = ""
_WHOLE, _PART = 5000, 600  # words


def parts(
    reference: Sequence[str], hypothesis: Sequence[str]
) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """The two texts, cut at the same places if they are long.

    The cuts lie on an alignment with the fewest errors, so the parts' errors add up to those. Each
    is in the longest run of right words nearby, where other costs would align them alike.
    """
    if max(len(reference), len(hypothesis)) <= _WHOLE:
        yield reference, hypothesis
        return
    ids = {word: at for at, word in enumerate({*reference, *hypothesis})}
    steps = Levenshtein.opcodes([ids[x] for x in reference], [ids[x] for x in hypothesis])
    said = written = 0
    best = None  # the longest run's length, and its middle in each text
    for step in steps:
        length = max(step.src_end - step.src_start, step.dest_end - step.dest_start)
        for first in range(0, length, _PART):
            size = min(_PART, length - first)
            a, b = step.src_start, step.dest_start
            a += (first + size // 2) * (step.tag != "insert")
            b += (first + size // 2) * (step.tag != "delete")
            if best and max(a - said, b - written) > 2 * _PART:
                yield reference[said : best[1]], hypothesis[written : best[2]]
                (_, said, written), best = best, None
            if max(a - said, b - written) >= _PART:
                best = max(best or (-1, 0, 0), (size * (step.tag == "equal"), a, b))
    yield reference[said:], hypothesis[written:]


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of words at sclite's costs: 3 to insert, 3 to delete and 4 to substitute."""
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    # From the end, so that ties fall as in the published counts of Le et al.
    return [
        pair
        for said, written in parts(reference, hypothesis)
        for pair in kaldialign.align(said[::-1], written[::-1], GAP, sclite_mode=True)[::-1]
    ]
