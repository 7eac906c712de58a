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
        """It adds no edge into `start` or out of `end`, so alternatives can share both."""
        match part:
            case Characters(options):
                for text in {fold(char) for char in options}:
                    self.spell(text, start, end)
            case Choice(options):
                for option in options:
                    self.build(option, start, end)
            case Sequence(parts):
                for each in parts[:-1]:
                    self.build(each, start, following := self.node())
                    start = following
                self.build(parts[-1], start, end) if parts else self.free[start].append((end, None))
            case Repeat(inner, least, most):
                self.repeat(inner, least, most, start, end)
            case Rule(name):
                self.rule(name, start, end)

    def spell(self, text: str, start: int, end: int) -> None:
        """A character of a script without spaces may have a gap on each side."""
        written = (f" {text} " if UNSPACED_LETTER.match(text) else text).encode(errors="replace")
        for at, byte in enumerate(written, start=1):
            following = end if at == len(written) else self.node()
            self.edges[start].append((byte, following))
            if byte == GAP and len(written) > 1:
                self.free[start].append((following, None))
            start = following
        if not written:
            self.free[start].append((end, None))

    def repeat(self, inner: Expansion, least: int, most: int | None, start: int, end: int) -> None:
        for count in range(least if most is None else most):
            self.free[start] += [(end, None)] * (count >= least)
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
        """The moves that read nothing. After a gap, a further one is among them."""
        yield from self.free[node]
        if after_gap:
            yield from ((target, None) for byte, target in self.edges[node] if byte == GAP)

    def closure(self, nodes: Iterable[int], after_gap: bool) -> frozenset[int]:
        found = set(todo := list(nodes))
        while todo:
            new = {target for target, _ in self.unread(todo.pop(), after_gap)} - found
            found |= new
            todo += new
        return frozenset(node for node in found if self.edges[node] or node == _END)

    def slots(self, text: str) -> dict[str, str] | None:
        """Each rule's text, or None for a text outside the grammar. One used again adds to it."""
        read = (" ".join(split_words(text)) + " ").encode()
        came: dict[tuple[int, int], tuple[int, int, Tag | None]] = {(0, _START): (-1, -1, None)}
        todo = deque(came)
        while todo:
            at, node = place = todo.popleft()
            loose = at == 0 or read[at - 1] == GAP
            moves = [(at, *each) for each in self.unread(node, loose)]
            due = read[at] if at < len(read) else None
            moves += [(at + 1, target, None) for byte, target in self.edges[node] if byte == due]
            moves += [(at + 1, node, None)] * (loose and due == GAP)
            for after, target, tag in moves:
                if (after, target) not in came:
                    came[after, target] = *place, tag
                    todo.append((after, target))
        if (place := (len(read), _END)) not in came:
            return None
        ends, spans = dict[str, int](), []
        while place[0] >= 0:
            at, node, tag = came[place]
            if tag and tag[1]:
                spans.append((tag[0], read[at : ends[tag[0]]].decode().strip()))
            elif tag:
                ends[tag[0]] = at
            place = at, node
        found = defaultdict[str, list[str]](list)
        for name, words in reversed(spans):
            found[name] += [words] * bool(words)
        return {name: " ".join(own) for name, own in found.items() if own}


def determinize(nfa: Nfa) -> tuple[np.ndarray, np.ndarray, int]:
    """The moves, `[states, 256]`, whether each state is complete, and the first state."""
    states = [(frozenset[int](), False), (nfa.closure([_START], True), True)]
    numbers, work = {state: at for at, state in enumerate(states)}, 0
    arcs, complete, known = [], [], dict[tuple[frozenset[int], bool], int]()
    for at, (nodes, after_gap) in enumerate(states):
        targets = defaultdict(set)
        gapped = nodes if after_gap else nfa.closure(_after_gap(nfa, nodes), True)
        for node in nodes:
            for byte, target in nfa.edges[node]:
                targets[byte].add(target)
        targets[GAP] = set(gapped)
        complete.append(_END in gapped)
        for byte, own in targets.items():
            if own and (key := (frozenset(own), byte == GAP)) not in known:
                state = nfa.closure(*key), byte == GAP
                known[key] = numbers.setdefault(state, len(states))
                states += [state] * (known[key] == len(states))
                work += len(state[0])
            arcs += [(at, byte, known[key])] if own else []
        if len(states) > MOST_STATES or work > _MOST_WORK:
            nfa.refuse("it needs too many states, as one does that counts back from the text's end")
    moves, (source, byte, target) = (
        np.zeros((len(states), 256), np.int32),
        np.array(arcs).reshape(-1, 3).T,
    )
    moves[source, byte] = target
    return _minimal(moves, np.array(complete), nfa.source)


def _after_gap(nfa: Nfa, nodes: Iterable[int]) -> list[int]:
    return [target for node in nodes for byte, target in nfa.edges[node] if byte == GAP]


def _minimal(
    moves: np.ndarray, complete: np.ndarray, source: str
) -> tuple[np.ndarray, np.ndarray, int]:
    """By Moore's algorithm. The states from which no text is complete all become OFF."""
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
