"""A back-off n-gram model as three tensors, queried for many contexts at once.

N-grams are the nodes of a trie, and node 0 is the empty one. A node's key is
`parent * len(words) + last word`. Nodes are numbered in the order of their keys, so one binary
search finds a child, and the children of a node lie together, in the order of their words.

A context is `[..., order]`: column `k` holds the node of the last `k` words, or ABSENT.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from asrdecode.scorers.ngram.arpa import END, START, UNKNOWN
from asrdecode.scorers.ngram.ragged import spread

ROOT, ROOT_KEY = 0, -1
ABSENT = -2  # as a parent, it makes keys below all that exist
NO_UNKNOWN = -100 * math.log(10)  # what KenLM gives <unk> in a file without it


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """An n-gram LM. Values are natural logarithms."""

    words: tuple[str, ...]
    """Sorted by spelling, so the words that begin alike are a range."""
    counts: tuple[int, ...]
    """The nodes of each order."""
    widest: tuple[int, ...]
    """For each column of a context, the most children that a node has."""
    keys: Tensor  # [nodes]
    log_probs: Tensor  # [nodes]
    backoffs: Tensor  # [nodes below the highest order]

    def to(self, device: torch.device) -> "Table":
        if device == self.keys.device:
            return self
        keys, log_probs, backoffs = (
            tensor.to(device) for tensor in (self.keys, self.log_probs, self.backoffs)
        )
        return replace(self, keys=keys, log_probs=log_probs, backoffs=backoffs)

    @property
    def order(self) -> int:
        return len(self.counts)

    @property
    def unigrams(self) -> Tensor:
        return self.log_probs[1 : 1 + len(self.words)]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def real_words(self) -> dict[str, int]:
        return {
            word: index for word, index in self.ids.items() if word not in (START, END, UNKNOWN)
        }

    @cached_property
    def unknown_shift(self) -> float:
        """What makes <unk> as likely as a rare word.

        Files cannot be compared by their own value: IRSTLM's is the mass of all unknown words,
        KenLM's is that of one, and SRILM's is often missing.
        """
        log_probs = self.unigrams[list(self.real_words.values())]
        rare = log_probs.kthvalue(1 + len(log_probs) // 10).values
        return float(rare - self.unigrams[self.ids[UNKNOWN]])

    def empty(self, rows: int) -> Tensor:
        """Give the context of no words at all."""
        return pad(self.keys.new_full((rows, self.order - 1), ABSENT), (1, 0), value=ROOT)

    def start(self, rows: int) -> Tensor:
        """Give the context at the start of a sentence."""
        return self.step(self.empty(rows), self.keys.new_full((rows,), self.ids[START]))[1]

    def step(
        self, context: Tensor, words: Tensor, costs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Give the log-probabilities of `words`, `[rows]`, and the context after them.

        `costs` is `backed_off(context)`, if that is at hand.
        """
        costs = self.backed_off(context) if costs is None else costs
        keys = torch.add(words[:, None], context, alpha=len(self.words))
        nodes = torch.searchsorted(self.keys[:-1], keys)
        ngrams = nodes.masked_fill(self.keys.take(nodes) != keys, ABSENT)
        longest = ngrams.argmax(1, keepdim=True)
        log_probs = (self.log_probs.take(nodes) + costs).gather(1, longest)
        return log_probs[:, 0], pad(ngrams, (1, -1), value=ROOT)

    def context_key(self, context: Tensor) -> Tensor:
        """Give an integer for each context, `[rows]`: its longest n-gram, which fixes the rest."""
        return context.amax(1)

    def log_prob(self, context: Tensor, word: str) -> Tensor:
        return self.step(context, torch.full_like(context[:, 0], self.ids[word]))[0]

    def backed_off(self, context: Tensor) -> Tensor:
        """Give the cost of backing off to each column: the weights of all the longer ones."""
        so_far = self.backoffs.take(context.clamp(min=ROOT)).cumsum(-1)
        return so_far[..., -1:] - so_far

    def all_words(self, context: Tensor) -> Tensor:
        """Give every word's log-probability, `[rows, words + 1]`. The last column is scratch."""
        size, costs = len(self.words), self.backed_off(context)
        first = torch.searchsorted(self.keys, context * size)
        last = torch.searchsorted(self.keys, (context + 1) * size)
        log_probs = pad(self.unigrams, (0, 1)) + costs[:, :1]
        for column in range(1, self.order):  # longer n-grams overwrite shorter ones
            rows, nodes = spread(first[:, column], last[:, column], self.widest[column])
            words = (self.keys[nodes] % size).masked_fill(nodes == ROOT, size)
            log_probs[rows, words] = self.log_probs[nodes] + costs[rows, column]
        return log_probs

    @cached_property
    def cumulative(self) -> Tensor:
        """The summed probability of the nodes before each; differences need double precision."""
        return pad(self.log_probs.double().exp_().cumsum_(0), (1, 0))

    def any_word(self, context: Tensor, costs: Tensor, spans: Tensor) -> Tensor:
        """Estimate the log-probability that the next word is in each of `spans`, `[2, n]`.

        A span is a first word and the one past its last. `context` and its `backed_off` costs are
        `[order, n]`. Each order sums its own n-grams and the best counts, which is exact for a
        single word of an interpolated model.
        """
        spans = spans[:, None]
        keys = torch.add(spans, context[1:], alpha=len(self.words)).contiguous()
        low, high = self.cumulative.take(
            torch.cat([spans + 1, torch.searchsorted(self.keys, keys)], 1)
        )
        return (high - low).float().mul_(costs.exp()).amax(0).log_()
