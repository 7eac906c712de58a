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
def diversify(found: Shortlist, count: int, margin: float, kept: Ranking) -> None:
    """Rank the first `count` candidates by their priorities."""
    scores, best, refunded, unbiased = found.scores, 0, 0, 0
    fill(found.leaders, NONE)
    for at in range(count):
        place = place_of(found.leaders, found.keys, found.keys[at])
        if found.leaders[place] == NONE or scores[at] > scores[found.leaders[place]]:
            found.leaders[place] = at
        best = at if scores[at] > scores[best] else best
        refunded = at if found.refunded[at] > found.refunded[refunded] else refunded
        unbiased = at if found.unbiased[at] > found.unbiased[unbiased] else unbiased
    fill(kept.scores, NEG_INF)
    for at in range(count):
        priority = scores[at] - scores[best]
        leads = found.leaders[place_of(found.leaders, found.keys, found.keys[at])] == at
        if leads and priority >= -margin:
            priority += np.float32(margin + 1)
        if at == refunded and found.refunded[at] > NEG_INF or at == unbiased and len(kept.ids) > 2:
            priority = np.float32(margin + 2)
        offer(kept, found.ids[at], priority)
