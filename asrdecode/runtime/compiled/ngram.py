"""`scorers/ngram/table.Table`, and the LM over tokens, for one hypothesis.

A context is a row of numbers, as in the table. It is all the state that a token LM has.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from asrdecode.runtime.compiled.kernels import copy, first_from, inlined, kernel
from asrdecode.scorers.ngram.arpa import END
from asrdecode.scorers.ngram.table import ABSENT, ROOT, Table
from asrdecode.scorers.ngram.token_scorer import TokenNgram

_AT_ONCE = 1 << 22  # nodes, which bounds the memory for going through them


class Ngrams(NamedTuple):
    """The fields of a `Table`, with an index of each node's children."""

    keys: np.ndarray
    first_child: np.ndarray  # of each node below the highest order, and of one more
    log_probs: np.ndarray
    backoffs: np.ndarray
    words: int
    end: int


NO_NGRAMS = Ngrams._make((*np.zeros((2, 0), np.int64), *np.zeros((2, 0), np.float32), 0, 0))


@lru_cache(maxsize=2)
def ngrams_of(table: Table) -> Ngrams:
    size = len(table.words)
    first_child = torch.searchsorted(table.keys, torch.arange(len(table.backoffs) + 1) * size)
    fields = table.keys, first_child, table.log_probs, table.backoffs
    return Ngrams._make((*(field.numpy() for field in fields), size, table.ids[END]))


@lru_cache(maxsize=2)
def ceilings(table: Table) -> np.ndarray:
    """Give, for each word, a log-probability that it exceeds in no context."""
    highest = table.unigrams.clone()
    keys, values = table.keys[1:].split(_AT_ONCE), table.log_probs[1:].split(_AT_ONCE)
    for some_keys, log_probs in zip(keys, values, strict=True):
        highest.scatter_reduce_(0, some_keys % len(table.words), log_probs, "amax")
    return highest.numpy() + most_backed_off(table)


def most_backed_off(table: Table) -> float:
    """Give the most that backing off can add, since a back-off weight may be above 0."""
    return (table.order - 1) * float(table.backoffs.max())


@inlined
def step(lm: Ngrams, context: np.ndarray, word: int) -> float:
    """Move the context past `word`, and give the word's log-probability."""
    log_prob, cost = -math.inf, 0.0
    for column in range(len(context) - 1, -1, -1):
        parent, node = int(context[column]), ABSENT
        if parent == ROOT:
            node = 1 + word
        elif parent != ABSENT:
            key, end = parent * lm.words + word, lm.first_child[parent + 1]
            child = first_from(lm.keys, lm.first_child[parent], end, key)
            node = child if child < end and lm.keys[child] == key else ABSENT
        if node != ABSENT and log_prob == -math.inf:
            log_prob = lm.log_probs[node] + cost
        cost += lm.backoffs[max(parent, ROOT)]
        if column + 1 < len(context):
            context[column + 1] = node
    return log_prob


class TokenLm(NamedTuple):
    """The fields of `TokenNgram`."""

    ngrams: Ngrams
    word: np.ndarray
    added: np.ndarray
    bounds: np.ndarray  # on each token's gain


NO_TOKEN_LM = TokenLm(NO_NGRAMS, np.zeros(0, np.int64), *np.zeros((2, 0), np.float32))


@lru_cache(maxsize=2)
def token_lm_of(scorer: TokenNgram) -> TokenLm:
    word, added = scorer.word.numpy(), scorer.added.numpy()
    bounds = np.append(ceilings(scorer.table) + added[:-1], 0).astype(np.float32)
    return TokenLm(ngrams_of(scorer.table), word, added, bounds[word])


@kernel
def advance(lm: TokenLm, context: np.ndarray, token: int, new: np.ndarray) -> float:
    """Write the context after `token` into `new`, and give the token's gain."""
    copy(context, new)
    word = lm.word[token]
    return step(lm.ngrams, new, word) + lm.added[word] if word < lm.ngrams.words else 0.0


@kernel
def close(lm: TokenLm, context: np.ndarray, scratch: np.ndarray) -> float:
    """Give the log-probability of the sentence's end."""
    copy(context, scratch)
    return step(lm.ngrams, scratch, lm.ngrams.end)
