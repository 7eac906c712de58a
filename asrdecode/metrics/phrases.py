"""Listed phrases that were found, missed or invented. Texts are normalised already."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from asrdecode.metrics.alignment import GAP, align
from asrdecode.text.scripts import units


class PhraseSet:
    def __init__(self, phrases: Iterable[tuple[str, ...]]) -> None:
        """Each is given in its `units`."""
        self.phrases = set(filter(None, phrases))
        self.lengths = set(map(len, self.phrases))
        self.first_words = set(map(itemgetter(0), self.phrases))


def phrase_counts(
    lists: Sequence[PhraseSet], reference: str, hypothesis: str, baseline: str | None
) -> dict[str, int]:
    """An occurrence is right if each of its words is aligned with the same word."""
    said, written = units(reference), units(hypothesis)
    found = _right(lists, said, written)
    invented = [not right for right in _right(lists, written, said)]
    counts = {
        "hotwords_said": len(found),
        "hotwords_found": sum(found),
        "hotwords_written": len(invented),
        "hotword_false_insertions": sum(invented),
    }
    if baseline is not None:
        pairs = list(zip(found, _right(lists, said, units(baseline)), strict=True))
        counts["hotwords_gained"] = pairs.count((True, False))
        counts["hotwords_lost"] = pairs.count((False, True))
    return counts


def _right(lists: Sequence[PhraseSet], words: list[str], other: list[str]) -> list[bool]:
    if not (spans := list(occurrences(lists, words))):
        return []
    agrees = [own == theirs for own, theirs in align(words, other) if own != GAP]
    return [all(agrees[span]) for span in spans]


def occurrences(lists: Sequence[PhraseSet], words: list[str]) -> Iterator[slice]:
    """Of phrases that overlap, the leftmost and longest."""
    starts, free = {x for each in lists for x in each.first_words.intersection(words)}, 0
    for at, word in enumerate(words):
        if at >= free and word in starts:
            fitting = [
                length
                for listed in lists
                for length in listed.lengths
                if at + length <= len(words) and tuple(words[at : at + length]) in listed.phrases
            ]
            if fitting:
                yield slice(at, free := at + max(fitting))
