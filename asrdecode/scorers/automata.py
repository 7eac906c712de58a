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
_STATES_AT_ONCE = 64  # each of which may allow the whole vocabulary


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


class TextAutomaton(Scorer[Tensor]):
    """Masks each token that would leave the automaton, and the end of a text that is not complete.

    `moves`, `[states, 256]`, has the state after each byte of a text in lower case, in which a
    space stands for any punctuation. `first` is the start of all rows, or that of each.
    """

    def __init__(
        self, moves: np.ndarray, complete: np.ndarray, first: np.ndarray, setup: Setup
    ) -> None:
        super().__init__(1.0)
        spellings, device = spellings_of(setup.vocabulary), setup.device
        source, spelling, target = _arcs(moves, spellings)
        shape = len(moves), int(spellings.of_token.max()) + 1
        self.arcs = Arcs(source, spelling, shape, device)
        self.target = self.arcs.column(target, OFF)
        self.spelling = torch.as_tensor(spellings.of_token, device=device)
        self.complete = torch.as_tensor(complete, device=device)
        self.first = torch.as_tensor(first, device=device)
        # A search that can wait on blanks would rather stall than pay for an unlikely token.
        self.keyed = setup.head.frame_synchronous

    def start(self, batch: Batch) -> Tensor:
        return self.first.expand(len(batch)).clone()

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        barred = log_probs.new_full((len(state), self.arcs.vocab + 1), -math.inf)
        barred.scatter_(1, self.arcs.token[self.arcs.leaving(state)], 0)
        return barred.index_select(1, self.spelling)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor | None = None) -> Tensor:
        return self.target[self.arcs.find(state, self.spelling[tokens])]

    def close(self, state: Tensor) -> Tensor:
        return self.complete[state].float().log()

    def key(self, state: Tensor) -> Tensor | None:
        return state if self.keyed else None


def _arcs(moves: np.ndarray, spellings: Spellings) -> np.ndarray:
    """List each state, spelling and next state, `[3, arcs]`, by walking both side by side."""
    arcs, count, keys = [np.zeros((3, 0), np.int64)], 0, spellings.keys
    for first in range(1, len(moves), _STATES_AT_ONCE):
        source = state = np.arange(first, min(first + _STATES_AT_ONCE, len(moves)))
        node = np.zeros_like(state)
        while len(state):
            starts, ends = np.searchsorted(keys, [256 * node, 256 * (node + 1)])
            pair, edge = spans(starts, ends - starts)
            state = moves[state[pair], keys[edge] % 256]
            alive = state != OFF
            source, state, node = source[pair][alive], state[alive], edge[alive] + 1
            spelling = spellings.spelling[node]
            arcs.append(np.stack([source, spelling, state])[:, spelling >= 0])
            if (count := count + arcs[-1].shape[1]) > MOST_ARCS:
                raise TooManyArcs
    return np.concatenate(arcs, 1)
