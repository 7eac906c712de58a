"""Interpolated modified Kneser-Ney estimation (Chen and Goodman), with the conventions of lmplz."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from asrdecode.core.errors import log
from asrdecode.scorers.ngram.arpa import END, LOG_ZERO, START, UNKNOWN, Arpa, Section

_START = 1  # its index among the words
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # as `lmplz --discount_fallback`


class Counted(NamedTuple):
    """The distinct n-grams of one order. `context` and `suffix` index the order below."""

    words: np.ndarray  # [count, order]
    seen: np.ndarray  # [count], times in the text
    context: np.ndarray  # [count], the n-gram without its last word
    suffix: np.ndarray  # [count], and without its first


def estimate(sentences: Iterable[Sequence[str]], order: int) -> Arpa:
    """Estimate an LM of this order from sentences of words."""
    ids = {UNKNOWN: 0, START: _START, END: 2}
    text = array("i")
    for sentence in sentences:
        text.extend([ids.setdefault(word, len(ids)) for word in (START, *sentence, END)])
    orders = _count(np.asarray(text), len(ids), order)

    sections: list[Section] = []
    lower = np.array([1 / (len(ids) - 1)])  # uniform, over all that can be predicted
    for grams, longer in zip(orders, [*orders[1:], None], strict=True):
        counts = _adjusted(grams, longer)
        taken = _discounts(counts, grams.words.shape[1])[np.minimum(counts, 3)]
        totals = np.bincount(grams.context, counts, len(lower))
        freed = np.bincount(grams.context, taken, len(lower))
        # What each context sets aside for the order below is also its back-off weight.
        share = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        discounted = (counts - taken) / totals[grams.context]
        lower = discounted + share[grams.context] * lower[grams.suffix]
        if sections:
            sections[-1] = sections[-1]._replace(backoffs=np.log10(share))
        sections.append(Section(grams.words, np.log10(lower), np.zeros(len(lower))))
    sections[0].log_probs[_START] = LOG_ZERO
    return Arpa(list(ids), sections)


def _count(text: np.ndarray, size: int, order: int) -> list[Counted]:
    """Count the n-grams of each order in a text of word ids below `size`."""
    nothing = np.zeros(size, np.int64)
    words = np.arange(size, dtype=np.int32)[:, None]
    orders = [Counted(words, np.bincount(text, minlength=size), nothing, nothing)]
    ending = text.astype(np.int64)  # the n-gram that ends at each place; -1 across sentences
    for _ in range(1, order):
        places = 1 + np.flatnonzero((ending[:-1] >= 0) & (text[1:] != _START))
        keys, first, which, seen = np.unique(
            ending[places - 1] * size + text[places],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        words = np.column_stack([words[keys // size], text[places[first]]])
        orders.append(Counted(words, seen, keys // size, ending[places[first]]))
        ending = np.full(len(text), -1)
        ending[places] = which
    return orders


def _adjusted(grams: Counted, longer: Counted | None) -> np.ndarray:
    """Give the counts to smooth: below the highest order, of the words seen before an n-gram."""
    counts = grams.seen.copy()
    if longer is not None:
        preceded = np.bincount(longer.suffix, minlength=len(counts))
        counts = np.where(grams.words[:, 0] == _START, counts, preceded)
    counts[grams.words[:, -1] == _START] = 0  # <s> is never predicted
    return counts


def _discounts(counts: np.ndarray, order: int) -> np.ndarray:
    """Give what to take off a count of 0, 1, 2, and 3 or more."""
    n = np.bincount(np.minimum(counts, 5), minlength=6)
    if n[1:4].all():
        y = n[1] / (n[1] + 2 * n[2])
        discounts = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
        if min(discounts) > 0:
            return np.array([0, *discounts])
    log.info("too few rare %d-grams to estimate their discounts; using 0.5, 1 and 1.5", order)
    return np.array(_FALLBACK_DISCOUNTS)
