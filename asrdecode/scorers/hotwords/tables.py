"""The automaton's moves for whole tokens, as tensors.

From most states most tokens do just what they do from that state's root. So each root has a dense
row, and another state has arcs only for the tokens that differ. Two things would still give each
phrase thousands of arcs:

- Half of all tokens open a word, and differ at the end of every phrase. So their gap is read first,
  as a move of its own, and their arcs leave from the state after it.
- In "john s", any phrase that starts with "s" may be starting too. So a state has arcs only where
  it differs from its base, here "s", and backs off to that one's arcs as an n-gram model does.
"""

import numpy as np
import torch
from torch import Tensor

from asrdecode.scorers.arcs import Arcs, spans
from asrdecode.scorers.hotwords.automaton import Automaton
from asrdecode.scorers.hotwords.pieces import GAP_ONLY, INNER, OPENING, Pieces
from asrdecode.text.folded_bytes import GAP

_STATES_AT_ONCE = 1 << 15  # bounds the memory for comparing them


class Tables:
    """The moves of whole tokens through an automaton.

    A move's `worth` is what it earns plus the partial score of the state that it leads to.
    """

    def __init__(self, automaton: Automaton, pieces: Pieces, device: torch.device) -> None:
        self.device, tensor = device, self._tensor
        self.patterns = automaton.patterns
        states = np.arange(len(automaton.root))
        after_gap, gap_earned = automaton.read(states, automaton.symbol[GAP])
        self.ahead, self.root = tensor(automaton.ahead), tensor(automaton.root)
        self.after_gap, self.gap_earned = tensor(after_gap), tensor(gap_earned)
        self.family = tensor(automaton.family)
        self.kind = tensor(pieces.kind)  # [vocab]
        self.has_body = tensor(pieces.kind <= OPENING)
        self.has_gap = tensor(np.isin(pieces.kind, (OPENING, GAP_ONLY)))
        self.unspaced = tensor(pieces.unspaced)
        # [3, vocab + 1]; the last column takes what is scattered for no arc
        self.is_kind = tensor(np.eye(4, dtype=np.float32)[:3, np.append(pieces.kind, 3)])

        # [states, levels]: the states whose arcs count, of which a later one overrides an earlier
        backs_off = (automaton.base != automaton.root).any()
        levels = np.stack([automaton.base, states] if backs_off else [states], 1)
        self.rows = tensor(np.stack([2 * levels, 2 * levels[after_gap] + 1], 2))
        self.earns_in_tokens = False  # or only at gaps
        self._add_root_rows(automaton, pieces)
        self._add_arcs(automaton, pieces, after_gap)

    def _tensor(self, values: np.ndarray) -> Tensor:
        integer = values.dtype.kind == "i"
        return torch.as_tensor(values.astype(np.int64) if integer else values, device=self.device)

    def _add_root_rows(self, automaton: Automaton, pieces: Pieces) -> None:
        """Store what every token does from each root, `[roots, vocab]`."""
        roots, count = np.arange(2 * automaton.lists), len(pieces.length)
        target, earned, match = pieces.walk(
            automaton, roots.repeat(count), np.tile(range(count), len(roots))
        )
        move = (roots[:, None] | (pieces.kind == OPENING)) * count + pieces.body
        worth = earned[move] + automaton.ahead[target[move]]
        self.root_target, self.root_earned = self._tensor(target[move]), self._tensor(earned[move])
        self.earns_in_tokens |= bool(earned[move].any())
        self.root_match = torch.as_tensor(match[move], device=self.device)
        self.root_worth = self._tensor(np.pad(worth, ((0, 0), (0, 1))))

    def _add_arcs(self, automaton: Automaton, pieces: Pieces, after_gap: np.ndarray) -> None:
        """Store the moves that differ from the base's.

        State `s` has row `2s` for inner tokens, and row `2s + 1` for opening ones.
        """
        states = np.arange(2 * automaton.lists, len(after_gap), dtype=np.int32)
        parts = np.array_split(states, len(states) // _STATES_AT_ONCE + 1)
        source, body = np.concatenate([_differences(automaton, pieces, part) for part in parts], 1)
        target, earned, match = pieces.walk(automaton, source, body)
        inner, inner_token = pieces.tokens(body, INNER)
        starts = np.flatnonzero(after_gap[source] == source)
        opening, opening_token = pieces.tokens(body[starts], OPENING)
        move = np.concatenate([inner, starts[opening]])
        token = np.concatenate([inner_token, opening_token])
        shape = 2 * len(after_gap), len(pieces.kind)
        self.arcs = Arcs(2 * source[move] + pieces.kind[token], token, shape, self.device)
        self.arc_target = self.arcs.column(target[move].astype(np.int64), 0)
        self.arc_earned = self.arcs.column(earned[move], 0)
        self.earns_in_tokens |= bool(earned[move].any())
        self.arc_match = self.arcs.column(match[move], 0)
        self.arc_worth = self.arcs.column((earned + automaton.ahead[target])[move], 0)

    def list_of(self, states: Tensor) -> int:
        """Give the index of the list that one utterance's states are in."""
        return int(self.root[states[0]]) // 2

    def states_of(self, index: int) -> Tensor:
        """List the states of the list with this index."""
        return (self.root // 2 == index).nonzero()[:, 0]

    def overlay(self, dense: Tensor, arcs: Tensor) -> None:
        """Write the worth of `arcs`, `[rows, levels, 2, width]`, over rows of the vocabulary."""
        tokens, values = self.arcs.token[arcs], self.arc_worth[arcs]
        for level in range(arcs.shape[1]):
            dense.scatter_(1, tokens[:, level].flatten(1), values[:, level].flatten(1))

    def follow(self, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the state that a token's body is read from, its arc, and the state after it."""
        has_gap = self.has_gap[tokens]
        source = torch.where(has_gap, self.after_gap[states], states)
        by_level = self.arcs.find(self.rows[source, :, 0] + has_gap[:, None], tokens[:, None])
        arc = torch.where(by_level[:, -1] == self.arcs.none, by_level[:, 0], by_level[:, -1])
        by_root = self.root_target[self.root[source], tokens]
        target = torch.where(arc == self.arcs.none, by_root, self.arc_target[arc])
        return source, arc, torch.where(self.has_body[tokens], target, source)

    def earns(self, source: Tensor, arc: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Give what a token's body earns, and the state of the phrase that it completes."""
        by_root, root = arc == self.arcs.none, self.root[source]
        return (
            torch.where(by_root, self.root_earned[root, tokens], self.arc_earned[arc]),
            torch.where(by_root, self.root_match[root, tokens], self.arc_match[arc]),
        )


def _differences(automaton: Automaton, pieces: Pieces, source: np.ndarray) -> np.ndarray:
    """List the (state, body) pairs that do not go as they do from the state's base.

    Both walks read every prefix of a body side by side, for as long as they are apart.
    """
    state, base, prefix, read = source, automaton.base[source], np.zeros_like(source), 0
    sources, bodies = [source[:0]], [source[:0]]
    while len(source):
        pair, symbol = np.nonzero(automaton.next[state] != automaton.next[base])
        prefix = pieces.extend(prefix[pair], automaton.byte[symbol])
        exists, read = prefix >= 0, read + 1
        pair, symbol, prefix = pair[exists], symbol[exists], prefix[exists]
        state, earned = automaton.read(state[pair], symbol)
        base, base_earned = automaton.read(base[pair], symbol)

        # Once the walks have earned differently, so do all the bodies that start this way.
        settled, first = earned != base_earned, pieces.first[prefix]
        count = np.where(settled, pieces.end[prefix] - first, pieces.length[first] == read)
        owner, body = spans(first, count)
        sources.append(source[pair][owner])
        bodies.append(body)
        source, prefix = source[pair][~settled], prefix[~settled]
        state, base = state[~settled], base[~settled]
    return np.array([np.concatenate(sources), np.concatenate(bodies)], np.int32)
