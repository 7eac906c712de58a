"""The tokens that a beam wrote, as a tree without the steps that wrote nothing."""

from collections.abc import Sequence

import numpy as np

from asrdecode.core.scores import NEG_INF
from asrdecode.search.backtrace import NO_TOKEN, Trellis

END = -2  # the token after a hypothesis that is in the final beam
_START = -3  # and the one before the first step


class TokenTree:
    """Every hypothesis that a search held, scored against the path that ends in `slot`.

    A node is a cell of the trellis in which a token was written, numbered row by row. Most steps
    of a CTC search write nothing, so the tree is far quicker to walk than the trellis.

    Attributes:
        path: The node at which the path starts, and then that of each of its tokens.
        tokens: Each node's token.
        leads: What each node has gained on the path since its parent.
    """

    def __init__(self, trellis: Trellis, slot: int) -> None:
        parents, tokens, scores = _with_start_and_end(trellis)
        steps, width = tokens.shape
        cells = np.arange(steps) * width + [*trellis.slots_to(slot), slot]
        is_node = tokens.ravel() != NO_TOKEN
        self.path: list[int] = cells[is_node[cells]].tolist()

        links = (parents + np.arange(-1, steps - 1).clip(0)[:, None] * width).ravel()
        leads = (scores - scores.ravel()[cells, None]).ravel()
        # Pointer jumping: each round doubles how far back a link reaches, until it is at a node.
        pending = np.flatnonzero(~is_node[links])
        while len(pending):
            through = links[pending]
            leads[pending] += leads[through]
            links[pending] = further = links[through]
            pending = pending[~is_node[further]]

        # A walk visits few of the nodes, so they stay in arrays, which memory views read quickly.
        nodes = width + np.flatnonzero(is_node[width:])
        ends = np.bincount(links[nodes] + 1, minlength=len(links) + 1).cumsum()
        self._children, self._ends = nodes[links[nodes].argsort()].data, ends.data
        self.tokens, self.leads = tokens.ravel().data, leads.data

    def children(self, node: int) -> Sequence[int]:
        return self._children[self._ends[node] : self._ends[node + 1]]


def _with_start_and_end(trellis: Trellis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each cell's parent, token and score, with a row before the steps and one after."""
    parent, token, log_prob, gains = (field.numpy() for field in trellis.pointers[:4])
    steps, width = token.shape
    parents, tokens = np.full((2, steps + 2, width), NO_TOKEN)
    scores = np.zeros((steps + 2, width))
    parents[0] = parents[-1] = np.arange(width)
    parents[1:-1], tokens[0], tokens[1:-1] = parent, _START, token
    tokens[-1, np.flatnonzero(trellis.final.rank.numpy()[:width] > NEG_INF)] = END
    scores[1:-1] = np.where(token == NO_TOKEN, log_prob, log_prob + gains.sum(2))
    return parents, tokens, scores
