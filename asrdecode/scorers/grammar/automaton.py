"""From a grammar's tree to an automaton over folded bytes, and from a text back to its slots.

It is Thompson's construction and then the subset construction, each with a limit. A run of gaps
reads as one, and a text is taken to have one before and after it.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

import numpy as np

from asrdecode.core.errors import InputError
from asrdecode.scorers.automata import GAP, OFF
from asrdecode.scorers.grammar.expansions import (
    Characters,
    Choice,
    Expansion,
    Repeat,
    Rule,
    Rules,
    Sequence,
)
from asrdecode.text.plain_words import fold, split_words
from asrdecode.text.scripts import UNSPACED_LETTER

MOST_NODES, MOST_STATES = 400_000, 100_000
_MOST_WORK = 3_000_000  # nodes over all the states' sets, which is some seconds' worth
_START, _END = 0, 1

Tag = tuple[str, bool]  # a rule, and whether it opens or closes here


class Nfa:
    """A grammar as a non-deterministic automaton. `source` names it in messages."""

    def __init__(self, root: Expansion, rules: Rules, source: str) -> None:
        self.rules, self.source = rules, source
        self.edges: list[list[tuple[int, int]]] = [[], []]  # a byte and its target
        self.free: list[list[tuple[int, Tag | None]]] = [[], []]
        self.open: dict[str, tuple[int, int]] = {}  # the rules being built, with their ends
        try:
            self.build(root, _START, last := self.node())
        except RecursionError:
            self.refuse("its rules are nested too deeply")
        self.edges[last].append((GAP, _END))

    def refuse(self, cause: str) -> None:
        raise InputError(f"{self.source} is too large for an automaton: {cause}")

    def node(self) -> int:
        if len(self.edges) >= MOST_NODES:
            self.refuse(f"written out, it has over {MOST_NODES:,} characters")
        self.edges.append([])
        self.free.append([])
        return len(self.edges) - 1

    def build(self, part: Expansion, start: int, end: int) -> None:
        """Add the ways from `start` to `end` that read `part`.

        It adds no edge into `start` or out of `end`, so alternatives can share both.
        """
        match part:
            case Characters(options):
                for text in {fold(char) for char in options}:
                    self.spell(text, start, end)
            case Choice(options):
                for option in options:
                    self.build(option, start, end)
            case Sequence(()):
                self.free[start].append((end, None))
            case Sequence(parts):
                for item in parts[:-1]:
                    self.build(item, start, following := self.node())
                    start = following
                self.build(parts[-1], start, end)
            case Repeat(inner, least, most):
                self.repeat(inner, least, most, start, end)
            case Rule(name):
                self.rule(name, start, end)

    def spell(self, text: str, start: int, end: int) -> None:
        """Add one folded character. In a script without spaces it may have a gap on each side."""
        written = (f" {text} " if UNSPACED_LETTER.match(text) else text).encode(errors="replace")
        for count, byte in enumerate(written, start=1):
            following = end if count == len(written) else self.node()
            self.edges[start].append((byte, following))
            if byte == GAP and len(written) > 1:
                self.free[start].append((following, None))
            start = following
        if not written:
            self.free[start].append((end, None))

    def repeat(self, inner: Expansion, least: int, most: int | None, start: int, end: int) -> None:
        """Add `inner` from `least` to `most` times, where None is any number."""
        for count in range(least if most is None else most):
            if count >= least:
                self.free[start].append((end, None))
            following = end if count + 1 == most else self.node()
            self.build(inner, start, following)
            start = following
        if most is None:
            first, last = self.node(), self.node()
            self.build(inner, first, last)
            for node in start, last:
                self.free[node] += [(first, None), (end, None)]
        elif not most:
            self.free[start].append((end, None))

    def rule(self, name: str, start: int, end: int) -> None:
        """Add a rule between its tags. One that ends in itself becomes a loop."""
        if name in self.open:
            if self.open[name][1] != end:
                raise InputError(
                    f"{self.source}: <{name}> refers to itself before its end; use * or + to repeat"
                )
            self.free[start].append((self.open[name][0], None))
            return
        first, last = self.open[name] = self.node(), self.node()
        self.free[start].append((first, (name, True)))
        self.build(self.rules[name], first, last)
        self.free[last].append((end, (name, False)))
        del self.open[name]

    def unread(self, node: int, after_gap: bool) -> Iterator[tuple[int, Tag | None]]:
        """List the moves that read nothing. After a gap, a further one is among them."""
        yield from self.free[node]
        if after_gap:
            yield from ((target, None) for byte, target in self.edges[node] if byte == GAP)

    def closure(self, nodes: Iterable[int], after_gap: bool) -> frozenset[int]:
        """Give the nodes that these reach without reading, but for those that only lead on."""
        reached = set(todo := list(nodes))
        while todo:
            new = {target for target, _ in self.unread(todo.pop(), after_gap)} - reached
            reached |= new
            todo += new
        return frozenset(node for node in reached if self.edges[node] or node == _END)

    def slots(self, text: str) -> dict[str, str] | None:
        """Give each rule's text, or None for a text outside the grammar.

        A rule that is used again adds to its text.
        """
        read = (" ".join(split_words(text)) + " ").encode()
        came_from = self._ways_through(read)
        if (place := (len(read), _END)) not in came_from:
            return None
        ends, spans = dict[str, int](), []
        while place[0] >= 0:
            offset, node, tag = came_from[place]
            if tag:
                name, opens = tag
                if opens:
                    spans.append((name, read[offset : ends[name]].decode().strip()))
                else:
                    ends[name] = offset
            place = offset, node
        matches: dict[str, list[str]] = {name: [] for name, _ in reversed(spans)}
        for name, words in reversed(spans):
            if words:
                matches[name].append(words)
        return {name: " ".join(words) for name, words in matches.items() if words}

    def _ways_through(self, read: bytes) -> dict[tuple[int, int], tuple[int, int, Tag | None]]:
        """Search breadth first, and give each offset and node the one before it, with the tag."""
        came_from: dict[tuple[int, int], tuple[int, int, Tag | None]] = {}
        came_from[0, _START] = -1, -1, None
        todo = deque(came_from)
        while todo:
            offset, node = todo.popleft()
            after_gap = offset == 0 or read[offset - 1] == GAP
            next_byte = read[offset] if offset < len(read) else None
            moves = [(offset, target, tag) for target, tag in self.unread(node, after_gap)]
            for byte, target in self.edges[node]:
                if byte == next_byte:
                    moves.append((offset + 1, target, None))
            if after_gap and next_byte == GAP:
                moves.append((offset + 1, node, None))
            for after, target, tag in moves:
                if (after, target) not in came_from:
                    came_from[after, target] = offset, node, tag
                    todo.append((after, target))
        return came_from


def determinize(nfa: Nfa) -> tuple[np.ndarray, np.ndarray, int]:
    """Give the moves, `[states, 256]`, whether each state is complete, and the first state."""
    states = [(frozenset[int](), False), (nfa.closure([_START], True), True)]
    numbers, work = {state: number for number, state in enumerate(states)}, 0
    arcs, complete, known = [], [], dict[tuple[frozenset[int], bool], int]()
    for number, (nodes, after_gap) in enumerate(states):  # which grows on the way
        targets = defaultdict(set)
        gapped = nodes if after_gap else nfa.closure(_after_gap(nfa, nodes), True)
        for node in nodes:
            for byte, target in nfa.edges[node]:
                targets[byte].add(target)
        targets[GAP] = set(gapped)
        complete.append(_END in gapped)
        for byte, reached in targets.items():
            if not reached:
                continue
            if (key := (frozenset(reached), byte == GAP)) not in known:
                state = nfa.closure(*key), byte == GAP
                if state not in numbers:
                    numbers[state] = len(states)
                    states.append(state)
                known[key] = numbers[state]
                work += len(state[0])
            arcs.append((number, byte, known[key]))
        if len(states) > MOST_STATES or work > _MOST_WORK:
            nfa.refuse("it needs too many states, as one does that counts back from the text's end")
    moves = np.zeros((len(states), 256), np.int32)
    sources, bytes_read, ends = np.array(arcs).reshape(-1, 3).T
    moves[sources, bytes_read] = ends
    return _minimal(moves, np.array(complete), nfa.source)


def _after_gap(nfa: Nfa, nodes: Iterable[int]) -> list[int]:
    return [target for node in nodes for byte, target in nfa.edges[node] if byte == GAP]


def _minimal(
    moves: np.ndarray, complete: np.ndarray, source: str
) -> tuple[np.ndarray, np.ndarray, int]:
    """Merge equal states, by Moore's algorithm. Those that complete no text all become OFF."""
    used, kinds, count = moves[:, moves.any(0)], complete.astype(np.int64), 0
    weights = np.random.default_rng(0).integers(1 << 62, size=used.shape[1] + 1)
    while count != (count := int(kinds.max()) + 1):
        hashes = np.column_stack([kinds, kinds[used]]) @ weights
        _, examples, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(examples)  # OFF stays the first
    numbers = np.argsort(order)[kinds].astype(np.int32)
    if numbers[1] == OFF:
        raise InputError(f"{source} allows no text at all")
    return numbers[moves[examples[order]]], complete[examples[order]], int(numbers[1])
