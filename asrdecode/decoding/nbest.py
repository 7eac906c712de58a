"""From an utterance's lattice to its n-best list."""

from collections.abc import Collection

import torch

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.base import Rescorer
from asrdecode.search.autoregressive import length_normalised
from asrdecode.search.backtrace import TokenHypothesis, Trellis
from asrdecode.search.pruning import NEG_INF, mask_undefined, ranked
from asrdecode.search.strategies import Strategy


def best_paths(
    trellis: Trellis,
    strategy: Strategy,
    rescorers: Collection[Rescorer],
    vocabulary: Vocabulary,
    normalised: bool,
) -> list[tuple[TokenHypothesis, list[float]]]:
    """The best paths, each with the rescorers' weighted scores. Rescorers see the whole beam."""
    nbest = getattr(strategy, "nbest", 1)
    distinct: dict[
        tuple[int, ...], tuple[int, TokenHypothesis]
    ] = {}  # samples can repeat one another
    for slot in trellis.best_slots(len(trellis.outcome.rank)):
        path = trellis.path(slot)
        distinct.setdefault(tuple(path.tokens), (slot, path))
        if len(distinct) == nbest and not rescorers:
            break
    paths = [path for _, path in distinct.values()]
    if not rescorers or not paths:
        return [(path, []) for path in paths]
    texts = [vocabulary.decode(path.tokens) for path in paths]
    scores = torch.tensor([[each.weight * x for x in each.score(texts)] for each in rescorers])
    added = scores.sum(0)
    if normalised:
        lengths = torch.tensor([len(path.tokens) for path in paths])
        added = length_normalised(added, lengths, getattr(strategy, "length_penalty", None))
    rank = mask_undefined(trellis.outcome.rank[[slot for slot, _ in distinct.values()]] + added)
    order = ranked(rank[None])[0, :nbest].tolist()
    return [(paths[index], scores[:, index].tolist()) for index in order if rank[index] > NEG_INF]
