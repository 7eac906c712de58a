"""`scorers/ngram/word_scorer.WordNgram`, for one hypothesis.

Its state is a row of numbers: the lexicon's node, the word's letters, its look-ahead, and then the
context. A token gains the scores of the words that it ends, and the change in the look-ahead.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from asrdecode.runtime.compiled.kernels import copy, first_from, inlined, kernel
from asrdecode.runtime.compiled.ngram import (
    NO_NGRAMS,
    Ngrams,
    ceilings,
    most_backed_off,
    ngrams_of,
    step,
)
from asrdecode.scorers.ngram.arpa import UNKNOWN
from asrdecode.scorers.ngram.lexicon import BETWEEN, LOST
from asrdecode.scorers.ngram.table import ABSENT, ROOT
from asrdecode.scorers.ngram.word_scorer import Place, WordNgram, WordState

NODE, LETTERS, AHEAD, CONTEXT = range(4)


class WordLm(NamedTuple):
    """The fields of `WordNgram`, of its weights and of its lexicon."""

    ngrams: Ngrams
    word: np.ndarray
    arc_runs: np.ndarray
    arc_nodes: np.ndarray
    first_arc: np.ndarray
    letters: np.ndarray
    span: np.ndarray
    runs: np.ndarray
    cumulative: np.ndarray
    bounds: np.ndarray  # on each token's gain, [2, vocab]: inside a word, and between two
    unknown: int
    insertion_bonus: float
    unknown_penalty: float
    unknown_shift: float


NO_WORD_LM = WordLm._make(
    (NO_NGRAMS, *np.zeros((5, 0), np.int64), *np.zeros((2, 0, 0), np.int64), np.zeros(0))
    + (np.zeros((0, 0), np.float32), 0, 0.0, 0.0, 0.0)
)


@lru_cache(maxsize=2)
def word_lm_of(scorer: WordNgram) -> WordLm:
    """View a scorer's tables as arrays, and bound each token's gain.

    Only a word's start can gain. From there on its look-ahead falls, and so does its end.
    """
    table, weights, lexicon = scorer.table, scorer.weights, scorer.lexicon
    ngrams, cumulative, unknown = ngrams_of(table), table.cumulative.numpy(), table.ids[UNKNOWN]
    known = math.log(np.diff(cumulative[ngrams.first_child]).max()) + most_backed_off(table)
    most = weights.insertion_bonus + max(known, ceilings(table)[unknown] + scorer.unknown_shift)
    written = lexicon.runs.numpy() > 0
    starts = np.stack([written[:, 1:].sum(1), written.sum(1)])
    fields = (getattr(lexicon, name).contiguous().numpy() for name in WordLm._fields[1:8])
    numbers = unknown, weights.insertion_bonus, weights.unknown_penalty, scorer.unknown_shift
    bounds = (starts * max(most, 0)).astype(np.float32)
    return WordLm._make((ngrams, *fields, cumulative, bounds, *numbers))


def as_rows(state: WordState) -> list[Tensor]:
    """List a state's columns. The look-ahead is left to `enter`."""
    context, node, letters = state.place
    return [node[:, None], letters[:, None], node[:, None] * 0, context]


def from_rows(scorer: WordNgram, rows: Tensor) -> WordState:
    ints = rows.long()
    return scorer.state(Place(ints[:, CONTEXT:], ints[:, NODE], ints[:, LETTERS]))


@inlined
def _end_word(lm: WordLm, state: np.ndarray) -> float:
    """End the word being written, if any, and give its score."""
    if state[NODE] == BETWEEN:
        return 0.0
    word = lm.word[int(state[NODE])]
    score = step(lm.ngrams, state[CONTEXT:], word) + lm.insertion_bonus
    if word == lm.unknown:
        score += lm.unknown_shift - lm.unknown_penalty * state[LETTERS]
    state[NODE], state[LETTERS] = BETWEEN, 0
    return score


@inlined
def _write(lm: WordLm, state: np.ndarray, run: int) -> None:
    """Add a run of letters to the word being written."""
    node = int(state[NODE])
    end = lm.first_arc[node + 1]
    arc = first_from(lm.arc_runs, lm.first_arc[node], end, run)
    state[NODE] = lm.arc_nodes[arc] if arc < end and lm.arc_runs[arc] == run else LOST
    state[LETTERS] += lm.letters[run]


@inlined
def _look_ahead(lm: WordLm, state: np.ndarray) -> float:
    """Give the score of all the words that the one being written may become."""
    node, grams = int(state[NODE]), lm.ngrams
    if node == BETWEEN:
        return 0.0
    first, last, best, cost = lm.span[0, node], lm.span[1, node], -math.inf, 0.0
    for column in range(len(state) - 1, CONTEXT - 1, -1):
        parent, low, high = int(state[column]), 1 + first, 1 + last
        if parent == ABSENT:
            continue
        if parent != ROOT and node != LOST:
            key, end = parent * grams.words, grams.first_child[parent + 1]
            low = first_from(grams.keys, grams.first_child[parent], end, key + first)
            high = first_from(grams.keys, low, end, key + last)
        if high > low:
            best = max(best, math.log(np.float32(lm.cumulative[high] - lm.cumulative[low])) + cost)
        cost += grams.backoffs[parent]
    unknown = cost + grams.log_probs[1 + lm.unknown] + lm.unknown_shift
    return max(best, unknown - lm.unknown_penalty * state[LETTERS]) + lm.insertion_bonus


@kernel
def enter(lm: WordLm, state: np.ndarray) -> None:
    """Fill in the look-ahead of a state that has come from tensors."""
    state[AHEAD] = _look_ahead(lm, state)


@kernel
def add_bounds(
    lm: WordLm, state: np.ndarray, weight: float, bounds: np.ndarray, scratch: np.ndarray
) -> None:
    """Add a bound on each token's weighted gain to `bounds`.

    An unknown word's end may gain too, in an LM whose longer n-grams have <unk>.
    """
    more, most = 0.0, lm.bounds[int(state[NODE] == BETWEEN)]
    if state[NODE] != BETWEEN:
        copy(state, scratch)
        scratch[NODE] = LOST
        more = max(_end_word(lm, scratch) - state[AHEAD], 0)
    for token in range(len(bounds)):
        bounds[token] += np.float32(weight) * (most[token] + np.float32(more))


@kernel
def advance(lm: WordLm, state: np.ndarray, token: int, new: np.ndarray) -> float:
    """Write the state after `token` into `new`, and give the token's gain."""
    copy(state, new)
    score = 0.0
    for index, run in enumerate(lm.runs[token]):
        if run < 0:
            break
        if index:
            score += _end_word(lm, new)
        if run:
            _write(lm, new, run)
    new[AHEAD] = _look_ahead(lm, new)
    return score + new[AHEAD] - state[AHEAD]


@kernel
def close(lm: WordLm, state: np.ndarray, scratch: np.ndarray) -> float:
    """Give the gain for ending the word and the sentence."""
    copy(state, scratch)
    score = _end_word(lm, scratch)
    return score + step(lm.ngrams, scratch[CONTEXT:], lm.ngrams.end) - state[AHEAD]
