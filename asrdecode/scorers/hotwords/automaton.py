"""An Aho-Corasick automaton over folded bytes that rewards leftmost, longest matches.

A state is the text read since the start of the leftmost match that may still succeed. A path's
bonus is the sum of `earned` over the states that it enters, plus `ahead` of the state that it is
in. One automaton holds many lists: list `i` has the states `2i`, inside a word that matches
nothing, and `2i + 1`, at the start of a word. A list's states have the same order in any automaton.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asrdecode.text.folded_bytes import (
    APOSTROPHE,
    CONTINUATIONS,
    GAP,
    LONE_LEADS,
    other_cases,
)


class Match(NamedTuple):
    """What a pattern earns."""

    bonuses: Sequence[float]  # after each byte of a pattern
    endings: Sequence[bytes] = ()  # that may come before its last gap, as "'s" does
    family: bytes = b""  # the pattern that it is a form of. A repeat of either is one of both


Edge = tuple[int, int]
Patterns = Mapping[bytes, Match]


@dataclass(frozen=True)
class Automaton:
    """The automaton of several lists. Arrays have an item for each state."""

    next: np.ndarray  # [states, symbols]
    symbol: np.ndarray  # [256]; the bytes that no pattern tells apart share one
    byte: np.ndarray  # [symbols], one of each symbol's bytes
    earned: np.ndarray  # for complete matches, on entering
    ahead: np.ndarray  # the partial score of a match in progress
    root: np.ndarray  # the state that it falls back to in the end
    base: np.ndarray  # the one that it falls back to before that, or else its root
    family: np.ndarray  # for a complete match, the state of the pattern that it is a form of
    patterns: Sequence[Patterns]

    @property
    def lists(self) -> int:
        return len(self.patterns)

    def read(self, states: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the next states and what they earn. Staying, as on a second gap, earns nothing."""
        entered = self.next[states, symbols]
        return entered, self.earned[entered] * (entered != states)


class _Trie:
    """The patterns of all lists, before any failure links."""

    def __init__(self, lists: int) -> None:
        self.edges: dict[int, int] = {}  # by state * 256 + byte
        self.parent, self.byte, self.depth = [0] * 2 * lists, [0, GAP] * lists, [0, 1] * lists
        self.roots, self.partial = 2 * lists, [0.0] * 2 * lists
        self.complete: dict[int, tuple[float, int]] = {}  # the bonus, and the root to go on from
        for inside in range(0, 2 * lists, 2):
            self.edges[inside << 8 | GAP], self.parent[inside + 1] = inside + 1, inside

    def child(self, state: int, byte: int, partial: float) -> int:
        """Find or add the state after `byte`. It holds the highest partial score it is given."""
        child = self.edges.setdefault(state << 8 | byte, len(self.parent))
        if child == len(self.parent):
            self.parent.append(state)
            self.byte.append(byte)
            self.depth.append(self.depth[state] + 1)
            self.partial.append(partial)
        elif partial > self.partial[child]:
            self.partial[child] = partial
        return child

    def add(self, inside: int, text: bytes, bonuses: Sequence[float], split_letters: bool) -> Edge:
        """Add a pattern below the root `inside`, and give the last two states on its way."""
        path = [inside]
        for index, (byte, bonus) in enumerate(zip(text, bonuses, strict=True)):
            path.append(self.child(path[-1], byte, bonus))
            if byte == GAP and index:  # an apostrophe is part of a word only if a letter follows
                self.detour(path[-2], b"' ", path[-1])
        last_lead = next(byte for byte in reversed(text) if byte not in CONTINUATIONS)
        at_word_start = last_lead == GAP or last_lead in LONE_LEADS
        self.complete[path[-1]] = bonuses[-1], inside + at_word_start
        if split_letters and (not text.isascii() or b"ss" in text):
            for start, end, other in other_cases(text):
                self.detour(path[start], other, path[end])
        return path[-2], path[-1]

    def detour(self, state: int, text: bytes, end: int) -> None:
        """Add another way from `state` to `end`, which reads `text`."""
        partial = self.partial[state]
        for byte in text[:-1]:
            state = self.child(state, byte, partial)
        self.edges.setdefault(state << 8 | text[-1], end)


def build_automaton(lists: Sequence[Patterns], split_letters: bool) -> Automaton:
    """Build one automaton for these lists.

    `split_letters` adds arcs for the capitals that tokens can write a byte at a time.
    """
    trie, forms = _Trie(len(lists)), {}
    for index, patterns in enumerate(lists):
        edges = {
            text: trie.add(2 * index, text, match.bonuses, split_letters)
            for text, match in patterns.items()
        }
        # Last, so that a word that is a pattern of its own is no other's ending.
        for (last, complete), match in zip(edges.values(), patterns.values(), strict=True):
            forms[complete] = edges.get(match.family, (last, complete))[1]
            for ending in match.endings:
                trie.detour(last, ending + b" ", complete)
    table, symbol, byte = _trie_moves(trie)
    earned, banked, root, base = _add_failure_links(
        _with_roots(table, byte, len(lists)), trie, symbol
    )
    ahead = np.maximum(np.array(trie.partial, np.float32) - banked, 0)
    family = np.arange(len(root))
    family[list(forms)] = list(forms.values())
    return Automaton(table, symbol, byte, earned, ahead, root, base, family, lists)


def _trie_moves(trie: _Trie) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the trie's edges as a table with -1 for none, and the alphabet."""
    keys, last = np.fromiter(trie.edges, np.int64), np.array(trie.byte)
    symbol, byte = _alphabet(keys & 255)
    table = np.full((len(last), len(byte)), -1, np.int32)
    table[keys >> 8, symbol[keys & 255]] = np.fromiter(trie.edges.values(), np.int32)
    for idle, after in ((GAP, GAP), (APOSTROPHE, GAP), (APOSTROPHE, APOSTROPHE)):
        table[last == after, symbol[idle]] = np.flatnonzero(last == after)
    return table, symbol, byte


def _add_failure_links(table: np.ndarray, trie: _Trie, symbol: np.ndarray) -> list[np.ndarray]:
    """Fill the table's gaps level by level, as Aho and Corasick (1975) do.

    It gives what each state earns on entering, what the way to it earned, its root and its base.
    """
    parent, last, depth = np.array(trie.parent), np.array(trie.byte), np.array(trie.depth)
    bonus, resume = np.zeros(len(parent), np.float32), np.full(len(parent), -1)
    for state, ending in trie.complete.items():
        bonus[state], resume[state] = ending
    root = np.arange(len(parent), dtype=np.int32)
    base = root.copy()
    fallback, banked, earned = root & ~1, np.zeros_like(bonus), np.zeros_like(bonus)
    order = depth[trie.roots :].argsort(kind="stable") + trie.roots
    for level in np.split(order, np.flatnonzero(np.diff(depth[order])) + 1):
        above, ends = parent[level], resume[level] >= 0
        shorter = np.where(depth[above] == 0, above, table[fallback[above], symbol[last[level]]])
        inner = earned[shorter] * (shorter != fallback[above])
        # A complete match uses up its text, and replaces the matches inside it.
        earned[level] = np.where(ends, bonus[level] - banked[above], inner)
        banked[level] = banked[above] + earned[level]
        fallback[level] = np.where(ends, resume[level], shorter)
        table[level] = np.where(table[level] >= 0, table[level], table[fallback[level]])
        root[level], further = root[fallback[level]], base[fallback[level]]
        base[level] = np.where(further < trie.roots, fallback[level], further)
    return [earned, banked, root, base]


def _alphabet(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each byte's symbol, and a byte of each symbol. The `used` ones stay apart."""
    kinds = np.full(256, 256)
    kinds[list(LONE_LEADS)], kinds[CONTINUATIONS] = 257, 258
    kinds[used], kinds[APOSTROPHE] = used, APOSTROPHE
    _, byte, symbol = np.unique(kinds, return_index=True, return_inverse=True)
    return symbol, byte


def _with_roots(table: np.ndarray, byte: np.ndarray, lists: int) -> np.ndarray:
    """Fill the roots' rows. A word starts after an elision's apostrophe, and after a character
    that is a word of its own, but not within that character's bytes."""
    inside = np.arange(0, 2 * lists, 2)
    default = inside[:, None] + np.isin(byte, [*LONE_LEADS, APOSTROPHE])
    table[inside] = np.where(table[inside] >= 0, table[inside], default)
    default = np.where(np.isin(byte, CONTINUATIONS), inside[:, None] + 1, table[inside])
    table[inside + 1] = np.where(table[inside + 1] >= 0, table[inside + 1], default)
    return table
