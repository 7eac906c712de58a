"""A scorer that holds a text to an automaton over its folded bytes, whatever the tokens."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.arcs import Arcs, spans
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.text.plain_words import fold

OFF = 0  # the state of a text that has left the automaton
GAP = ord(" ")
MOST_ARCS = 20_000_000
_BRANCHES_AT_ONCE = 50_000  # in the squares of the states' numbers of moves


class TooManyArcs(Exception):
    """An automaton has more than `MOST_ARCS` moves for this vocabulary."""


class Spellings(NamedTuple):
    """A trie of the tokens' folded texts. Tokens that fold alike share a spelling."""

    of_token: np.ndarray  # [vocab]
    keys: np.ndarray  # [nodes - 1], parent * 256 + byte of each node but the root, sorted
    spelling: np.ndarray  # [nodes], the one that ends here, or -1


@lru_cache(maxsize=4)
def spellings_of(vocabulary: Vocabulary) -> Spellings:
    """Build the trie of a vocabulary's folded texts."""
    folded = (fold(piece.decode(errors="surrogateescape")) for piece in vocabulary.pieces)
    texts = [re.sub(" +", " ", text).encode(errors="surrogateescape") for text in folded]
    numbers = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    prefixes = {text[:end] for text in numbers for end in range(len(text) + 1)}
    shortest_first = sorted(prefixes, key=lambda text: (len(text), text))
    nodes = {text: index for index, text in enumerate(shortest_first)}
    keys = [nodes[text[:-1]] * 256 + text[-1] for text in nodes if text]
    spelling = [numbers.get(text, -1) if text else -1 for text in nodes]
    of_token = [numbers[text] for text in texts]
    return Spellings(np.array(of_token), np.array(keys), np.array(spelling))


class ByteAutomaton(NamedTuple):
    """A deterministic automaton over a text in lower case, with a space for any punctuation."""

    column: np.ndarray  # [256], of each byte
    moves: np.ndarray  # [states, columns], the next state
    final: np.ndarray  # [states], the gain of a text that ends here, or -inf if none may
    first: np.ndarray  # the start of all rows, or that of each
    gains: np.ndarray | None = None  # [states, columns], of each move, and never above 0


class TextAutomaton(Scorer[Tensor]):
    """Masks each token that would leave an automaton, and the end of a text that is not complete.

    A token that stays inside gains what its bytes do.
    """

    def __init__(self, automaton: ByteAutomaton, setup: Setup) -> None:
        super().__init__(1.0)
        spellings, device = spellings_of(setup.vocabulary), setup.device
        source, spelling, target, gain = _arcs(automaton, spellings)
        shape = len(automaton.moves), int(spellings.of_token.max()) + 1
        self.arcs = Arcs(source, spelling, shape, device)
        self.target = self.arcs.column(target.astype(np.int64), OFF)
        self.gain = self.arcs.column(gain, -math.inf)
        self.spelling = torch.as_tensor(spellings.of_token, device=device)
        self.final = torch.as_tensor(automaton.final, dtype=torch.float32, device=device)
        self.first = torch.as_tensor(automaton.first, device=device)
        # A search that can wait on blanks would rather stall than pay for an unlikely token.
        self.keyed = setup.head.frame_synchronous

    def start(self, batch: Batch) -> Tensor:
        return self.first.expand(len(batch)).clone()

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        gains = log_probs.new_full((len(state), self.arcs.vocab + 1), -math.inf)
        arcs = self.arcs.leaving(state)
        gains.scatter_(1, self.arcs.token[arcs], self.gain[arcs].to(gains.dtype))
        return gains.index_select(1, self.spelling)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor | None = None) -> Tensor:
        return self.target[self.arcs.find(state, self.spelling[tokens])]

    def close(self, state: Tensor) -> Tensor:
        return self.final[state]

    def key(self, state: Tensor) -> Tensor | None:
        return state if self.keyed else None


def _arcs(automaton: ByteAutomaton, spellings: Spellings) -> list[np.ndarray]:
    """List each arc's state, spelling, next state and gain, by walking both side by side."""
    keys, moves = spellings.keys, automaton.moves
    arcs, count = [(*np.zeros((3, 0), np.int32), np.zeros(0, np.float32))], 0
    # A state with one way on, as most in a list of names are, allows few tokens.
    batches = ((moves[1:] != OFF).sum(1) ** 2).cumsum() // _BRANCHES_AT_ONCE
    for states in np.split(np.arange(1, len(moves)), np.flatnonzero(np.diff(batches)) + 1):
        source = state = states.astype(np.int32)
        node, gain = np.zeros_like(states), np.zeros(len(states), np.float32)
        while len(state):
            starts, ends = np.searchsorted(keys, [256 * node, 256 * (node + 1)])
            pair, edge = spans(starts, ends - starts)
            move = state[pair], automaton.column[keys[edge] % 256]
            alive = moves[move] != OFF
            pair, node, move = pair[alive], edge[alive] + 1, (move[0][alive], move[1][alive])
            source, state, gain = source[pair], moves[move], gain[pair]
            if automaton.gains is not None:
                gain = gain + automaton.gains[move]
            is_token = (spelling := spellings.spelling[node]) >= 0
            arcs.append(tuple(field[is_token] for field in (source, spelling, state, gain)))
            if (count := count + int(is_token.sum())) > MOST_ARCS:
                raise TooManyArcs
    return [np.concatenate(field) for field in zip(*arcs, strict=True)]
