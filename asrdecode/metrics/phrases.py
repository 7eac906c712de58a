"""Listed phrases that were found, missed or invented. Texts are normalised already."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from asrdecode.metrics.alignment import GAP, align
from asrdecode.text.scripts import units


class PhraseSet:
    """Phrases to look for, each as its `units`."""

    def __init__(self, phrases: Iterable[tuple[str, ...]]) -> None:
        self.phrases = set(filter(None, phrases))
        self.lengths = set(map(len, self.phrases))
        self.first_words = set(map(itemgetter(0), self.phrases))


def phrase_counts(
    lists: Sequence[PhraseSet], reference: str, hypothesis: str, baseline: str | None
) -> dict[str, int]:
    """Count listed phrases. One is right if each of its words is aligned with the same word."""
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
    """Whether `other` has each listed phrase of `words` right."""
    if not (spans := list(occurrences(lists, words))):
        return []
    agrees = [word == paired for word, paired in align(words, other) if word != GAP]
    return [all(agrees[span]) for span in spans]


def occurrences(lists: Sequence[PhraseSet], words: list[str]) -> Iterator[slice]:
    """Yield where listed phrases stand. Of those that overlap, the leftmost and longest counts."""
    first_words = {word for listed in lists for word in listed.first_words.intersection(words)}
    end = 0  # of the last phrase
    for start, word in enumerate(words):
        if start >= end and word in first_words:
            fitting = [
                length
                for listed in lists
                for length in listed.lengths
                if start + length <= len(words)
                and tuple(words[start : start + length]) in listed.phrases
            ]
            if fitting:
                end = start + max(fitting)
                yield slice(start, end)
