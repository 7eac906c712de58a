"""One result from several results for the same clip, by their words' confidences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Word
from asrdecode.core.result import Result
from asrdecode.text.scripts import join_words
from asrdecode.text.words import said_words

DOUBTFUL = 0.9  # the confidence below which a word is worth more work
_USUAL_CONFIDENCE = 0.7  # counts as one more word of every text, so that an empty one has a mean

Slot = list[tuple[str, Word] | None]  # what each result says at one place, and how it writes that


def is_doubtful(result: Result, below: float = DOUBTFUL) -> bool:
    """Say whether a result has text, and with it a gap or a word whose confidence is so low."""
    unsure = any(word.confidence < below for word in result.words)
    return bool(result.text) and (unsure or bool(result.gaps))


def vote(results: Sequence[Result], weights: Sequence[float] | None = None) -> Result:
    """Merge several results for one clip, by a vote on each stretch in which their words differ.

    A stretch is taken whole from one result, so a numeral is never mixed with its spoken form. At
    each of its places, a result votes with its word's confidence, or for no word with its mean
    confidence. A result that is surer throughout has more say. Of equals, the earlier wins.

    The merged text comes first in the first result's n-best list. Its words' confidences are the
    weighted means of their votes. Its tokens and scores stay those of the first result's text.

    Args:
        results: The results, whose times must all be those of the clip itself.
        weights: What each result's votes are multiplied by. By default all are equal.

    Examples:
        >>> results = [asrdecode.Recognizer(one).transcribe("call.wav") for one in (whisper, model)]
        >>> asrdecode.vote(results, weights=[1, 0]).text == results[0].text
        True
    """
    if not results or any(result.error for result in results):
        raise InputError("a vote needs a result, and none that has failed")
    if weights is not None and (
        len(weights) != len(results) or min(weights) < 0 or not any(weights)
    ):
        raise InputError("a vote needs a weight from 0 up for each result, and one above 0")
    first = results[0]
    means = [
        (sum(word.confidence for word in result.words) + _USUAL_CONFIDENCE)
        / (len(result.words) + 1)
        for result in results
    ]
    says = [
        weight * math.sqrt(mean / (1 - mean))
        for weight, mean in zip(weights or [1] * len(results), means, strict=True)
    ]

    def support(slot: Slot, member: int) -> float:
        return sum(
            say * (entry[1].confidence if entry else mean)
            for entry, say, mean in zip(slot, says, means, strict=True)
            if _said(entry) == _said(slot[member])
        )

    words, is_mixed = [], False
    for _, same_kind in groupby(_slots(results), lambda slot: len(set(map(_said, slot))) == 1):
        stretch = list(same_kind)
        totals = [sum(support(slot, member) for slot in stretch) for member in range(len(results))]
        winner = totals.index(max(totals))
        is_mixed |= winner > 0
        for slot in stretch:
            if entry := slot[winner]:
                text = _in_case_of(first.text, entry[1].text, results[winner].text)
                confidence = min(support(slot, winner) / sum(says), 1)
                words.append(replace(entry[1], text=text, confidence=confidence, alternatives=()))
    if not is_mixed:
        best = replace(first.nbest[0], words=tuple(words))
        return replace(first, nbest=(best, *first.nbest[1:]))
    text = join_words(word.text for word in words)
    best = replace(first.nbest[0], text=text, words=tuple(_in_order(words)), rank=None)
    gaps = tuple(
        (start, end)
        for start, end in first.gaps
        if not any(start < (word.start + word.end) / 2 < end for word in words)
    )
    flags = tuple(flag for flag in first.flags if flag != "no_text" or gaps)
    return replace(first, nbest=(best, *first.nbest)[: len(first.nbest)], gaps=gaps, flags=flags)


def _slots(results: Sequence[Result]) -> list[Slot]:
    """Align the results' words, without regard to case and punctuation."""
    from asrdecode.metrics.voting import word_network  # decoding without a vote needs no rapidfuzz

    written = [iter(result.words) for result in results]
    ballots = [
        [replace(word, text=" ".join(said_words(word.text))) for word in result.words]
        for result in results
    ]
    return [
        [
            (word.text, next(words)) if word else None
            for word, words in zip(slot, written, strict=True)
        ]
        for slot in word_network(ballots)
    ]


def _said(entry: tuple[str, Word] | None) -> str | None:
    return entry[0] if entry else None


def _in_case_of(first_text: str, word: str, source_text: str) -> str:
    """Give a word in the case of the first text, if one of the two is all in capitals."""
    if first_text.isupper() == source_text.isupper():
        return word
    return word.upper() if first_text.isupper() else word.lower()


def _in_order(words: Sequence[Word]) -> Iterator[Word]:
    """Yield words from several sources, with times at which none overlaps the next."""
    reached = 0.0
    for word, following in zip(words, [*words[1:], None], strict=False):
        start = max(word.start, reached)
        reached = max(min(word.end, following.start if following else math.inf), start)
        yield replace(word, start=start, end=reached)
