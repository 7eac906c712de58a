"""`scorers/hotwords/walks.Walk`, for one hypothesis.

Its state is a row of numbers: the graph's state, the refund, and then the recent words.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrdecode.runtime.compiled.kernels import NONE, copy, first_from, inlined, kernel
from asrdecode.scorers.hotwords.pieces import GAP_ONLY, INNER, OPENING, SILENT
from asrdecode.scorers.hotwords.tables import Tables
from asrdecode.scorers.hotwords.walks import Walk

STATE, REFUND, RECENT = range(3)


class Graph(NamedTuple):
    """The fields of `Tables` and of its arcs."""

    root: np.ndarray
    after_gap: np.ndarray
    family: np.ndarray
    kind: np.ndarray
    arc_target: np.ndarray
    first: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    token: np.ndarray
    ahead: np.ndarray
    gap_earned: np.ndarray
    arc_earned: np.ndarray
    arc_worth: np.ndarray
    root_earned: np.ndarray
    root_worth: np.ndarray
    root_target: np.ndarray
    root_match: np.ndarray
    arc_match: np.ndarray
    unspaced: np.ndarray
    rows: np.ndarray


def graph_of(tables: Tables) -> Graph:
    """View a graph's tables as arrays, of the types that the kernels are compiled for."""
    fields = vars(tables) | {
        name: getattr(tables.arcs, name) for name in ("first", "count", "token")
    }
    pairs = zip(Graph._fields, NO_GRAPH, strict=True)
    arrays = (np.ascontiguousarray(fields[name].numpy(), empty.dtype) for name, empty in pairs)
    return Graph._make(arrays)


NO_GRAPH = Graph._make(
    np.zeros([0] * rank, dtype)
    for dtype, rank, fields in [
        (np.int64, 1, 8),
        (np.float32, 1, 4),
        (np.float32, 2, 2),
        (np.int64, 2, 1),
        (np.int32, 2, 1),
        (np.int32, 1, 1),
        (bool, 1, 1),
        (np.int64, 3, 1),
    ]
    for _ in range(fields)
)


def as_rows(walk: Walk) -> list[Tensor]:
    return [walk.state[:, None], walk.refund[:, None], walk.recent]


def from_rows(like: Walk, rows: Tensor) -> Walk:
    ints = rows.to(torch.long)
    return Walk(like.tables, ints[:, STATE], ints[:, RECENT:], rows[:, REFUND].float())


@inlined
def _is_recent(walk: np.ndarray, word: int) -> bool:
    """Whether `word` is within the cooldown."""
    recent = False
    for column in range(RECENT, len(walk)):
        recent |= walk[column] == word
    return recent


@kernel
def close(graph: Graph, walk: np.ndarray) -> float:
    """Give the gain for ending here."""
    state = int(walk[STATE])
    earned = graph.gap_earned[state]
    if earned and _is_recent(walk, graph.family[graph.after_gap[state]]):
        earned = 0
    return earned - graph.ahead[state] - walk[REFUND]


@inlined
def _by_kind(graph: Graph, walk: np.ndarray) -> tuple[float, float, float, float]:
    """Give what a token of each kind gains besides its body's worth."""
    state, closed = int(walk[STATE]), close(graph, walk)
    partial = graph.ahead[state] + walk[REFUND]
    return -partial, closed, closed + graph.ahead[graph.after_gap[state]], 0.0


assert (INNER, OPENING, GAP_ONLY, SILENT) == (0, 1, 2, 3)


@kernel
def add_bounds(graph: Graph, walk: np.ndarray, bounds: np.ndarray) -> None:
    """Add a bound on each token's gain to `bounds`."""
    state, (inner, opening, gap_only, _) = int(walk[STATE]), _by_kind(graph, walk)
    worth = graph.root_worth[graph.root[state]]
    for token in range(len(bounds)):  # an index into the tuple would not be vectorised
        kind = graph.kind[token]
        with_body, without = inner if kind == INNER else opening, gap_only * (kind == GAP_ONLY)
        bounds[token] += worth[token] + np.float32(with_body if kind <= OPENING else without)
    for row in graph.rows[state].flat:
        for arc in range(graph.first[row], graph.first[row] + graph.count[row]):
            token = graph.token[arc]
            bounds[token] += max(graph.arc_worth[arc] - worth[token], 0)


@kernel
def advance(graph: Graph, walk: np.ndarray, token: int, new: np.ndarray) -> float:
    """Write the state after `token` into `new`, and give the token's gain."""
    state, kind = int(walk[STATE]), graph.kind[token]
    has_gap = kind in (OPENING, GAP_ONLY)
    source, arc = graph.after_gap[state] if has_gap else state, NONE
    for level in range(graph.rows.shape[1]):
        row = graph.rows[source, level, 0] + has_gap
        end = graph.first[row] + graph.count[row]
        first = first_from(graph.token, graph.first[row], end, token)
        arc = first if first < end and graph.token[first] == token else arc
    if arc == NONE:
        place = graph.root[source], token
        worth, earned = graph.root_worth[graph.root[state], token], graph.root_earned[place]
        target, match = graph.root_target[place], graph.root_match[place]
    else:
        worth, earned = graph.arc_worth[arc], graph.arc_earned[arc]
        target, match = graph.arc_target[arc], graph.arc_match[arc]

    copy(walk, new)
    new[STATE] = target if kind <= OPENING else source
    if kind != SILENT:
        new[REFUND] = earned if earned and _is_recent(walk, graph.family[match]) else 0
    if len(walk) > RECENT and (source != state or graph.unspaced[token] or earned > 0):
        new[RECENT] = graph.family[match if earned > 0 else source]
        copy(walk[RECENT:], new[RECENT + 1 :])
    return worth + _by_kind(graph, walk)[kind]
