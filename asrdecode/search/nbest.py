"""From an utterance's lattice to its n-best list."""

from collections.abc import Collection

import torch

from asrdecode.scorers.base import Rescorer
from asrdecode.search.attention import length_normalised
from asrdecode.search.lattice import Lattice, Path
from asrdecode.search.pruning import NEVER, bar_undefined, ranked
from asrdecode.search.strategies import Strategy
from asrdecode.vocabulary import Vocabulary


def best_paths(
    lattice: Lattice,
    strategy: Strategy,
    rescorers: Collection[Rescorer],
    vocabulary: Vocabulary,
    normalised: bool,
) -> list[tuple[Path, list[float]]]:
    """The best paths, each with the rescorers' weighted scores. Rescorers see the whole beam."""
    nbest = getattr(strategy, "nbest", 1)
    distinct: dict[tuple[int, ...], tuple[int, Path]] = {}  # samples can repeat one another
    for slot in lattice.best_slots(len(lattice.outcome.rank)):
        path = lattice.path(slot)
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
    rank = bar_undefined(lattice.outcome.rank[[slot for slot, _ in distinct.values()]] + added)
    order = ranked(rank[None])[0, :nbest].tolist()
    return [(paths[index], scores[:, index].tolist()) for index in order if rank[index] > NEVER]
