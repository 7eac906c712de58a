"""`search/pruning.diversified`, for one utterance."""

from typing import NamedTuple

import numpy as np

from asrdecode.runtime.compiled.kernels import (
    NEG_INF,
    NONE,
    Ranking,
    fill,
    hash_table,
    kernel,
    offer,
    place_of,
)


class Shortlist(NamedTuple):
    """Candidates with what the scorers that have keys say of them."""

    ids: np.ndarray
    keys: np.ndarray
    scores: np.ndarray
    refunded: np.ndarray  # the score once partial matches have given back
    unbiased: np.ndarray  # and without those scorers' gains
    leaders: np.ndarray  # a hash table of each key's best candidate

    @classmethod
    def of(cls, size: int) -> "Shortlist":
        ids, keys = np.zeros((2, size), np.int64)
        scores, refunded, unbiased = np.zeros((3, size), np.float32)
        return cls(ids, keys, scores, refunded, unbiased, hash_table(size))


@kernel
def diversify(shortlist: Shortlist, count: int, margin: float, kept: Ranking) -> None:
    """Rank the first `count` candidates by their priorities."""
    scores, keys, leaders = shortlist.scores, shortlist.keys, shortlist.leaders
    best = refunded = unbiased = 0
    fill(leaders, NONE)
    for index in range(count):
        place = place_of(leaders, keys, keys[index])
        if leaders[place] == NONE or scores[index] > scores[leaders[place]]:
            leaders[place] = index
        best = index if scores[index] > scores[best] else best
        if shortlist.refunded[index] > shortlist.refunded[refunded]:
            refunded = index
        if shortlist.unbiased[index] > shortlist.unbiased[unbiased]:
            unbiased = index
    fill(kept.scores, NEG_INF)
    for index in range(count):
        priority = scores[index] - scores[best]
        leads = leaders[place_of(leaders, keys, keys[index])] == index
        if leads and priority >= -margin:
            priority += np.float32(margin + 1)
        best_refunded = index == refunded and shortlist.refunded[index] > NEG_INF
        if best_refunded or (index == unbiased and len(kept.ids) > 2):
            priority = np.float32(margin + 2)
        offer(kept, shortlist.ids[index], priority)
