"""A grammar's tree as a non-deterministic automaton over folded bytes, and a text's slots in it.

It is Thompson's construction. A run of gaps reads as one, and a text is taken to have one before
and after it.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn

from asrdecode.core.errors import InputError
from asrdecode.scorers.automata import GAP
from asrdecode.scorers.grammar import phrase_lists
from asrdecode.scorers.grammar.expansions import (
    Characters,
    Choice,
    Expansion,
    Phrases,
    Repeat,
    Rule,
    Rules,
    Sequence,
)
from asrdecode.text.plain_words import fold, split_words
from asrdecode.text.scripts import UNSPACED_LETTER
from asrdecode.text.spoken import without_accents

MOST_CHARACTERS = 4_000_000  # of phrases, with every rule and count written out
_LETTER_OF_PATTERN = 10  # counts as so many of those, since it shares nothing with others
START, END = 0, 1


class Tag(NamedTuple):
    """Marks where a rule begins or ends, or a list that has other ways to write its phrases."""

    owner: str | Mapping[str, str]
    opens: bool


class Nfa:
    """A grammar as a non-deterministic automaton. `source` names it in messages."""

    def __init__(self, root: Expansion, rules: Rules, source: str) -> None:
        self.rules, self.source = rules, source
        self.edges: list[list[tuple[int, int, float]]] = [[], []]  # a byte, its target and its cost
        self.free: list[list[tuple[int, float, Tag | None]]] = [[], []]  # which read nothing
        self.open: dict[str, tuple[int, int]] = {}  # the rules being built, with their ends
        self.sizes: dict[str, int] = {}
        self.lists: dict[int, phrase_lists.PhraseList] = {}  # by the id of their `Phrases`
        try:
            if self.size(root) > MOST_CHARACTERS:
                self.refuse(
                    f"written out, it has over {MOST_CHARACTERS:,} characters, or a pattern over "
                    f"{MOST_CHARACTERS // _LETTER_OF_PATTERN:,}"
                )
            self.build(root, START, last := self.node())
        except RecursionError:
            self.refuse("its rules are nested too deeply, or a phrase is too long")
        self.edges[last].append((GAP, END, 0.0))
        self.lists.clear()

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self.source} is too large for an automaton: {cause}")

    def size(self, part: Expansion) -> int:
        """Count a part's characters, with every rule and count written out."""
        match part:
            case Characters(options):
                return max(_LETTER_OF_PATTERN, len(options))
            case Phrases(costs):
                return sum(map(len, costs)) + len(costs)
            case Choice(parts) | Sequence(parts):
                return sum(map(self.size, parts))
            case Repeat(inner, least, most):
                return (self.size(inner) or _LETTER_OF_PATTERN) * (most or least + 1)
            case Rule(name):
                if name not in self.sizes:
                    self.sizes[name] = 0  # where it refers to itself
                    self.sizes[name] = self.size(self.rules[name]) + _LETTER_OF_PATTERN
                return self.sizes[name]

    def node(self) -> int:
        self.edges.append([])
        self.free.append([])
        return len(self.edges) - 1

    def skip(self, start: int, end: int, cost: float = 0.0, tag: Tag | None = None) -> None:
        self.free[start].append((end, cost, tag))

    def build(self, part: Expansion, start: int, end: int) -> None:
        """Add the ways from `start` to `end` that read `part`.

        It adds no edge into `start` or out of `end`, so alternatives can share both.
        """
        match part:
            case Characters(options):
                folded = set(map(fold, options))
                for text in {*folded, *map(without_accents, folded)}:
                    self.spell(text, start, end)
            case Phrases():
                self.phrases(part, start, end)
            case Choice(options, costs):
                for option, cost in zip(options, costs or [0] * len(options), strict=True):
                    if cost:
                        self.skip(start, paid := self.node(), cost)
                    self.build(option, paid if cost else start, end)
            case Sequence(()):
                self.skip(start, end)
            case Sequence(parts):
                for item in parts[:-1]:
                    self.build(item, start, following := self.node())
                    start = following
                self.build(parts[-1], start, end)
            case Repeat(inner, least, most):
                self.repeat(inner, least, most, start, end)
            case Rule(name):
                self.rule(name, start, end)

    def phrases(self, part: Phrases, start: int, end: int) -> None:
        """Add a list's graph. If it has other ways to write its phrases, tags mark its ends."""
        if id(part) not in self.lists:
            self.lists[id(part)] = phrase_lists.phrase_list(part.costs)
        graph, listed = self.lists[id(part)]
        nodes = [self.node() for _ in graph]
        self.skip(start, nodes[-1], tag=Tag(listed, True) if listed else None)
        self.skip(nodes[phrase_lists.END], end, tag=Tag(listed, False) if listed else None)
        for node, arcs in zip(nodes, graph, strict=True):
            for char, target, cost in arcs:
                self.spell(char, node, nodes[target], cost)

    def spell(self, text: str, start: int, end: int, cost: float = 0.0) -> None:
        """Add one folded character. In a script without spaces it may have a gap on each side."""
        if len(text) == 1 and text.isascii():
            self.edges[start].append((ord(text), end, cost))
            return
        written = (f" {text} " if UNSPACED_LETTER.match(text) else text).encode(errors="replace")
        for count, byte in enumerate(written, start=1):
            following = end if count == len(written) else self.node()
            self.edges[start].append((byte, following, cost))
            if byte == GAP:
                self.skip(start, following, cost)
            start, cost = following, 0.0
        if not written:
            self.skip(start, end, cost)

    def repeat(self, inner: Expansion, least: int, most: int | None, start: int, end: int) -> None:
        """Add `inner` from `least` to `most` times, where None is any number."""
        for count in range(least if most is None else most):
            if count >= least:
                self.skip(start, end)
            following = end if count + 1 == most else self.node()
            self.build(inner, start, following)
            start = following
        if most is None:
            first, last = self.node(), self.node()
            self.build(inner, first, last)
            for node in start, last:
                self.skip(node, first)
                self.skip(node, end)
        elif not most:
            self.skip(start, end)

    def rule(self, name: str, start: int, end: int) -> None:
        """Add a rule between its tags. One that ends in itself becomes a loop."""
        if name in self.open:
            if self.open[name][1] != end:
                raise InputError(
                    f"{self.source}: <{name}> refers to itself before its end; use * or + to repeat"
                )
            self.skip(start, self.open[name][0])
            return
        first, last = self.open[name] = self.node(), self.node()
        self.skip(start, first, tag=Tag(name, True))
        self.build(self.rules[name], first, last)
        self.skip(last, end, tag=Tag(name, False))
        del self.open[name]

    def unread(self, node: int, after_gap: bool) -> Iterator[tuple[int, float, Tag | None]]:
        """List the moves that read nothing. After a gap, a further one is among them."""
        yield from self.free[node]
        if after_gap:
            yield from ((to, cost, None) for byte, to, cost in self.edges[node] if byte == GAP)

    def slots(self, text: str) -> dict[str, str] | None:
        """Give each rule's text, or None for a text outside the grammar.

        A rule that is used again adds to its text. A phrase of a list is given as it is listed.
        """
        for words in split_words(text), fold(text).split():  # the second keeps all apostrophes
            read = (" ".join(words) + " ").encode()
            if (tags := self._tags_along(read)) is not None:
                break
        else:
            return None
        written, reached, opened = b"", 0, list[int]()
        matches: dict[str, list[str]] = {}
        for offset, (owner, opens) in tags:
            written, reached = written + read[reached:offset], offset
            if opens:
                opened.append(len(written))
                if isinstance(owner, str):
                    matches.setdefault(owner, [])
                continue
            start = opened.pop()
            matched = written[start:].decode()
            if isinstance(owner, str):
                matches[owner] += split_words(matched)
            elif matched.strip() in owner:
                written = written[:start] + f" {owner[matched.strip()]} ".encode()
        return {name: " ".join(words) for name, words in matches.items() if words}

    def _tags_along(self, read: bytes) -> list[tuple[int, Tag]] | None:
        """Find a way through, breadth first, and give its tags with their offsets."""
        came_from: dict[tuple[int, int], tuple[int, int, Tag | None]] = {}
        came_from[0, START] = -1, -1, None
        todo = deque(came_from)
        while todo:
            offset, node = todo.popleft()
            after_gap = offset == 0 or read[offset - 1] == GAP
            next_byte = read[offset] if offset < len(read) else None
            moves = [(offset, target, tag) for target, _, tag in self.unread(node, after_gap)]
            for byte, target, _ in self.edges[node]:
                if byte == next_byte:
                    moves.append((offset + 1, target, None))
            if after_gap and next_byte == GAP:
                moves.append((offset + 1, node, None))
            for after, target, tag in moves:
                if (after, target) not in came_from:
                    came_from[after, target] = offset, node, tag
                    todo.append((after, target))
        if (place := (len(read), END)) not in came_from:
            return None
        tags = []
        while place[0] >= 0:
            offset, node, tag = came_from[place]
            if tag:
                tags.append((offset, tag))
            place = offset, node
        return tags[::-1]
