"""Listed phrases that were found, missed or invented. Texts are normalised already."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from asrdecode.metrics.words import GAP, align
from asrdecode.script import UNSPACED

_UNIT = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


def units(text: str) -> list[str]:
    """Words, but single characters in a script without spaces."""
    return _UNIT.findall(text)


class PhraseSet:
    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = {tuple(units(phrase)) for phrase in phrases} - {()}
        self.lengths = {len(phrase) for phrase in self.phrases}


def phrase_counts(
    lists: Sequence[PhraseSet], reference: str, hypothesis: str, baseline: str | None
) -> Counter[str]:
    """An occurrence is right if each of its words is aligned with the same word."""
    said, written = units(reference), units(hypothesis)
    found = _right(lists, said, written)
    invented = [not right for right in _right(lists, written, said)]
    counts = Counter(
        hotwords_said=len(found),
        hotwords_found=sum(found),
        hotwords_written=len(invented),
        hotword_false_insertions=sum(invented),
    )
    if baseline is not None:
        pairs = list(zip(found, _right(lists, said, units(baseline)), strict=True))
        counts["hotwords_gained"] = pairs.count((True, False))
        counts["hotwords_lost"] = pairs.count((False, True))
    return counts


def _right(lists: Sequence[PhraseSet], words: list[str], other: list[str]) -> list[bool]:
    agrees = [own == theirs for own, theirs in align(words, other) if own != GAP]
    return [all(agrees[span]) for span in _occurrences(lists, words)]


def _occurrences(lists: Sequence[PhraseSet], words: list[str]) -> Iterator[slice]:
    """Of phrases that overlap, the leftmost and longest."""
    at = 0
    while at < len(words):
        fitting = [
            length
            for listed in lists
            for length in listed.lengths
            if at + length <= len(words) and tuple(words[at : at + length]) in listed.phrases
        ]
        if fitting:
            yield slice(at, at + max(fitting))
        at += max(fitting, default=1)
