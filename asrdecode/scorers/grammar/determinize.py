"""The subset construction with costs (Mohri, 1997), and merging the states that are then equal."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from asrdecode.core.errors import InputError
from asrdecode.scorers.automata import GAP, OFF, ByteAutomaton
from asrdecode.scorers.grammar.automaton import END, START, Nfa

# The edges that may be followed, which is about a second's worth, and more for each node.
_MOST_WORK, _WORK_A_NODE = 1_500_000, 20
_DIGITS, _HIGHEST_COST = 3, 30.0  # of what a node still owes, so that the states are finite

Subset = tuple[tuple[int, float], ...]  # nodes, each with what it costs more than the best


class _Subsets:
    """Numbers the sets of nodes that texts lead to, each with whether a gap came last."""

    def __init__(self, nfa: Nfa) -> None:
        self.nfa, self.work_left = nfa, _MOST_WORK + _WORK_A_NODE * len(nfa.edges)
        self.states: list[tuple[Subset, bool]] = [((), False)]  # the first is OFF
        self.numbers = {self.states[OFF]: OFF}
        self.known: dict[tuple[Subset, bool], int] = {}  # by the nodes before their closure

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            self.nfa.refuse(
                "a text can be at too many places in it at once, as with a long count of "
                "anything, such as .{1,2000}, or one that counts back from the text's end"
            )

    def closure(self, costs: Mapping[int, float], after_gap: bool) -> Subset:
        """Give the nodes that these reach without reading, but for those that only lead on."""
        reached, todo, edges = dict(costs), list(costs), self.nfa.edges
        while todo:
            node = todo.pop()
            self.spend(5 + len(edges[node]) * after_gap // 2)
            for target, cost, _ in self.nfa.unread(node, after_gap):
                if (cost := reached[node] + cost) < reached.get(target, math.inf):
                    reached[target] = cost
                    todo.append(target)
        return _subset({node: reached[node] for node in reached if edges[node] or node == END}, 0)

    def number(self, costs: Mapping[int, float], after_gap: bool) -> tuple[int, float]:
        """Give the state of the nodes that a byte leads to, and the least that they cost."""
        lowest = min(costs.values())
        if (key := (_subset(costs, lowest), after_gap)) not in self.known:
            is_closed = not after_gap and not any(self.nfa.free[node] for node in costs)
            state = key if is_closed else (self.closure(dict(key[0]), after_gap), after_gap)
            self.known[key] = self.numbers.setdefault(state, len(self.states))
            if self.known[key] == len(self.states):
                self.states.append(state)
                self.spend(5)
        return self.known[key], lowest


def _subset(costs: Mapping[int, float], paid: float) -> Subset:
    return tuple(
        (node, min(round(cost - paid, _DIGITS), _HIGHEST_COST) if cost != paid else 0.0)
        for node, cost in sorted(costs.items())
    )


def determinize(nfa: Nfa) -> ByteAutomaton:
    """Give the smallest automaton that reads the same texts, each at its lowest cost."""
    subsets, arcs, arc_costs, final = _Subsets(nfa), array("i"), array("f"), []
    subsets.number({START: 0.0}, after_gap=True)
    for number, (nodes, after_gap) in enumerate(subsets.states):  # which grows on the way
        targets: dict[int, dict[int, float]] = defaultdict(dict)
        for node, owed in nodes:
            subsets.spend(len(nfa.edges[node]))
            for byte, target, cost in nfa.edges[node]:
                reached = targets[byte]
                reached[target] = min(owed + cost, reached.get(target, math.inf))
        moves = {
            byte: subsets.number(reached, byte == GAP)
            for byte, reached in targets.items()
            if not (after_gap and byte == GAP)
        }
        if after_gap:
            moves[GAP] = number, 0.0
        gapped, cost = moves.get(GAP, (OFF, 0.0))
        final.append(-cost - dict(subsets.states[gapped][0]).get(END, math.inf))
        for byte, (target, cost) in moves.items():
            arcs.extend((number, byte, target))
            arc_costs.append(cost)
    del subsets

    sources, bytes_read, ends = np.array(arcs, np.int32).reshape(-1, 3).T
    used, column = np.unique(bytes_read), np.zeros(256, np.int64)
    column[used] = np.arange(1, len(used) + 1)  # the first column leads nowhere
    table = np.zeros((len(final), len(used) + 1), np.int32)
    table[sources, column[bytes_read]] = ends
    gains = np.zeros(table.shape, np.float32) if any(arc_costs) else None
    if gains is not None:
        gains[sources, column[bytes_read]] = -np.array(arc_costs)
    automaton = _minimal(ByteAutomaton(column, table, np.array(final, "f"), np.array([1]), gains))
    if automaton.first[0] == OFF:
        raise InputError(f"{nfa.source} allows no text at all")
    return automaton


def _minimal(automaton: ByteAutomaton) -> ByteAutomaton:
    """Merge equal states, by Moore's algorithm. Those that complete no text all become OFF."""
    column, moves, final, first, gains = automaton
    sources, columns = np.nonzero(moves)
    targets, random = moves[sources, columns], np.random.default_rng(0)
    own, *by_column = random.integers(1 << 62, size=moves.shape[1] + 1)
    factors = np.array(by_column)[columns]
    if gains is not None:
        factors *= 2 * gains[sources, columns].view(np.int32).astype(np.int64) + 1
    kinds, count = np.unique(final, return_inverse=True)[1], 0
    while count != (count := int(kinds.max()) + 1):
        # An arc to a state that is still like OFF adds nothing, whatever it gains.
        codes = random.integers(1 << 62, size=count)
        codes[kinds[OFF]] = 0
        hashes = codes[kinds] * own
        np.add.at(hashes, sources, codes[kinds[targets]] * factors)
        _, examples, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(examples)  # OFF stays the first
    numbers, kept = np.argsort(order)[kinds].astype(np.int32), examples[order]
    kept_gains = None if gains is None else gains[kept]
    first = numbers[first].astype(np.int64)
    return ByteAutomaton(column, numbers[moves[kept]], final[kept], first, kept_gains)
