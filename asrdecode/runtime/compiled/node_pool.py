"""One node for all the prefixes whose scorers are in the same states.

Most prefixes in a beam differ only in words that the scorers have forgotten, and a prefix that is
pruned often comes back. So nodes are found by their states, and kept until the pool is full.
"""

from typing import NamedTuple

import numpy as np

from asrdecode.runtime.compiled.kernels import NONE, copy, fill, hash_table, inlined, mix, place_of
from asrdecode.runtime.compiled.scorers import Nodes, Scorers, advance, open_node

_CELLS, _MOST = 1 << 17, 512  # nodes times tokens, and nodes, that a CPU's cache holds


class Pool(NamedTuple):
    """Which nodes are in use, and how to find one by its states or by its predecessor."""

    successor: np.ndarray  # [nodes, vocab], the node after each token, or NONE if it is not known
    bits: np.ndarray  # the nodes' states, seen as integers
    keys: np.ndarray  # a hash of each node's states
    by_key: np.ndarray
    busy: np.ndarray
    free: np.ndarray  # how many nodes are free, and then those

    @staticmethod
    def size(width: int, vocab: int) -> int:
        return max(3 * width, min(_CELLS // vocab, _MOST))

    @classmethod
    def of(cls, nodes: Nodes) -> "Pool":
        """Make the pool of these nodes. None counts as free, so `make_room` first sets it up."""
        count, vocab = nodes.gain[:-1].shape
        successor, (keys, free) = np.empty((count, vocab), np.int32), np.zeros((2, count + 1), int)
        bits = nodes.states.view(np.int64)
        return cls(successor, bits, keys, hash_table(count), np.zeros(count, bool), free)


@inlined
def make_room(pool: Pool, in_beam: np.ndarray) -> None:
    """If a beam's worth of nodes is not free, free all but those that are `in_beam`."""
    if pool.free[0] >= len(in_beam):
        return
    fill(pool.busy, False)
    fill(pool.by_key, NONE)
    for slot in range(len(in_beam)):
        pool.busy[in_beam[slot]] = True
    count = 0
    for node in range(len(pool.busy) - 1, -1, -1):
        if pool.busy[node]:
            pool.keys[node] = _key(pool, node)
            pool.by_key[place_of(pool.by_key, pool.keys, pool.keys[node])] = node
            fill(pool.successor[node], NONE)
        else:
            count += 1
            pool.free[count] = node
    pool.free[0] = count


@inlined
def node_after(
    pool: Pool, scorers: Scorers, nodes: Nodes, node: int, token: int, blank: int
) -> int:
    """Find the node of the states after `token`, and open one if there is none yet."""
    if pool.successor[node, token] == NONE:
        scratch = len(nodes.states) - 1
        advance(scorers, nodes, node, token, scratch)
        key = _key(pool, scratch)
        place = place_of(pool.by_key, pool.keys, key)
        if pool.by_key[place] == NONE:
            new = pool.free[pool.free[0]]
            pool.free[0] -= 1
            pool.by_key[place], pool.keys[new] = new, key
            copy(nodes.states[scratch], nodes.states[new])
            fill(pool.successor[new], NONE)
            open_node(scorers, nodes, new, blank)
        pool.successor[node, token] = pool.by_key[place]
    return pool.successor[node, token]


@inlined
def _key(pool: Pool, node: int) -> int:
    """Hash a node's states."""
    key = 0
    for column in range(pool.bits.shape[1]):
        key = mix(key, pool.bits[node, column])
    return key
