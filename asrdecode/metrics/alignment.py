"""Aligning two texts word by word, in memory that grows with their length and not its square."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import kaldialign
from rapidfuzz.distance import Levenshtein

GAP = ""
_WHOLE, _PART = 5000, 600  # words


class Pair(NamedTuple):
    """Two aligned words. Either may be a `GAP`, and an optional one is `correct` even then."""

    said: str
    written: str
    correct: bool

    @property
    def kind(self) -> str:
        if self.correct:
            return "correct"
        if self.said and self.written:
            return "substitution"
        return "deletion" if self.said else "insertion"

    def forgiven(self) -> tuple[str, str]:
        """Give the two words, or one of them twice if the pair is correct."""
        word = self.written or self.said
        return (word, word) if self.correct else (self.said, self.written)


class _Place(NamedTuple):
    right_words: int  # in a row around it; places are ranked by that
    said: int  # its index in the reference
    written: int  # and in the hypothesis


def parts(
    reference: Sequence[str], hypothesis: Sequence[str]
) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Yield the two texts, cut at the same places if they are long.

    The cuts lie on an alignment with the fewest errors, so the parts' errors add up to those. Each
    is in the longest run of right words nearby, where other costs would align them alike.
    """
    if max(len(reference), len(hypothesis)) <= _WHOLE:
        yield reference, hypothesis
        return
    said = written = 0  # where the last cut lies in each text
    best = None
    for place in _places_to_cut(reference, hypothesis):
        length = max(place.said - said, place.written - written)
        if best and length > 2 * _PART:
            yield reference[said : best.said], hypothesis[written : best.written]
            said, written, best = best.said, best.written, None
            length = max(place.said - said, place.written - written)
        if length >= _PART:
            best = max(best, place) if best else place
    yield reference[said:], hypothesis[written:]


def _places_to_cut(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[_Place]:
    """Yield the middle of each stretch of right words or of errors, of at most `_PART` words."""
    ids = {word: index for index, word in enumerate({*reference, *hypothesis})}
    said, written = ([ids[word] for word in words] for words in (reference, hypothesis))
    for step in Levenshtein.opcodes(said, written):
        length = max(step.src_end - step.src_start, step.dest_end - step.dest_start)
        for first in range(0, length, _PART):
            size = min(_PART, length - first)
            middle = first + size // 2
            yield _Place(
                right_words=size if step.tag == "equal" else 0,
                said=step.src_start + (0 if step.tag == "insert" else middle),
                written=step.dest_start + (0 if step.tag == "delete" else middle),
            )


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Pair the words at sclite's costs: 3 to insert, 3 to delete and 4 to substitute."""
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    # From the end, so that ties fall as in the published counts of Le et al.
    return [
        pair
        for said, written in parts(reference, hypothesis)
        for pair in kaldialign.align(said[::-1], written[::-1], GAP, sclite_mode=True)[::-1]
    ]
