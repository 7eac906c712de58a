"""Which words of a transcript, as it was written, each of its normalised words comes from.

A normaliser may drop a word, split one, or join several, as when "twenty five" becomes "25".
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from asrdecode.text.normalizers import Normalizer
from asrdecode.text.scripts import join_words, units

_LONGEST_SPLIT = 24  # written words. A longer stretch of changed ones stays whole


class _Seam(NamedTuple):
    """A place between words in both texts, as the number of words before it in each."""

    written: int
    scored: int


def sources(written: Sequence[str], scored: Sequence[str], normalize: Normalizer) -> list[range]:
    """Give the places among the `written` words that each of the `scored` words comes from."""
    alone = [_normalised(word, normalize) for word in written]
    if [part for parts in alone for part in parts] == list(scored):
        return [range(place, place + 1) for place, parts in enumerate(alone) for _ in parts]

    def normalised(start: int, end: int) -> list[str]:
        return list(_normalised(join_words(written[start:end]), normalize))

    def holds(start: _Seam, end: _Seam) -> bool:
        return normalised(start.written, end.written) == list(scored[start.scored : end.scored])

    seams = [_Seam(0, 0), *_unchanged(alone, scored), _Seam(len(written), len(scored))]
    places = []
    for start, end in pairwise(_mended(list(dict.fromkeys(seams)), holds)):
        for first, last in pairwise([start, *_splits(start, end, normalised, holds), end]):
            places += [range(first.written, last.written)] * (last.scored - first.scored)
    return places


@lru_cache(2**16)
def _normalised(text: str, normalize: Normalizer) -> tuple[str, ...]:
    return tuple(units(normalize(text)))


def _unchanged(alone: Sequence[Sequence[str]], scored: Sequence[str]) -> Iterator[_Seam]:
    """Yield the seams around each word that is normalised in the text as it is alone."""
    parts = [part for word_parts in alone for part in word_parts]
    blocks = Levenshtein.opcodes(parts, list(scored)).as_matching_blocks()
    matches = {block.a + ahead: block.b + ahead for block in blocks for ahead in range(block.size)}
    for place, (first, end) in enumerate(pairwise(accumulate(map(len, alone), initial=0))):
        start = matches.get(first, -1)
        in_a_row = all(matches.get(part) == start + part - first for part in range(first, end))
        if first < end and in_a_row:
            yield _Seam(place, start)
            yield _Seam(place + 1, start + end - first)


def _mended(seams: list[_Seam], holds: Callable[[_Seam, _Seam], bool]) -> list[_Seam]:
    """Drop the seams that cut through joined words. "one hundred" only seems to lose its "one"."""
    dropped = set()
    for index, (start, end) in enumerate(pairwise(seams)):
        is_one_sided = start.written == end.written or start.scored == end.scored
        if is_one_sided and not holds(start, end):
            has_next = index + 2 < len(seams)
            joins_next = has_next and (not index or holds(start, seams[index + 2]))
            dropped.add(end if joins_next else start)
    return [seams[0], *(seam for seam in seams[1:-1] if seam not in dropped), seams[-1]]


def _splits(
    start: _Seam,
    end: _Seam,
    normalised: Callable[[int, int], list[str]],
    holds: Callable[[_Seam, _Seam], bool],
) -> Iterator[_Seam]:
    """Yield the seams inside a stretch at which both sides are normalised as they are together."""
    if end.written - start.written > _LONGEST_SPLIT:
        return
    for place in range(start.written + 1, end.written):
        seam = _Seam(place, start.scored + len(normalised(start.written, place)))
        if seam.scored <= end.scored and holds(start, seam) and holds(seam, end):
            yield seam
            start = seam
