"""Arcs from (state, token), stored sparsely and read without looking at the data."""

import numpy as np
import torch
from torch import Tensor


def spans(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List all items of many ranges: which range each is in, and the item."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (first - (counts.cumsum() - counts))[owner]


class Arcs:
    """An index of arcs. Its answers point into the tensors that `column` makes.

    Where there is no arc the answer is `none`, whose token is one past the vocabulary.
    """

    def __init__(
        self, states: np.ndarray, tokens: np.ndarray, shape: tuple[int, int], device: torch.device
    ) -> None:
        state_count, self.vocab = shape
        self.device, self.none = device, len(states)
        keys = states.astype(np.int64) * self.vocab + tokens
        self._order: np.ndarray = keys.argsort()
        counts = np.bincount(states, minlength=state_count)
        self.count = torch.as_tensor(counts, device=device)
        self.first = torch.as_tensor(counts.cumsum() - counts, device=device)
        self.offsets = torch.arange(max(int(counts.max()), 1), device=device)
        self.key = self.column(keys, state_count * self.vocab)
        self.token = self.column(tokens.astype(np.int64), self.vocab)

    def column(self, values: np.ndarray, for_none: float) -> Tensor:
        """Store a value for each arc. They come in the same order as the arcs did."""
        ordered = np.append(values[self._order], np.array(for_none, values.dtype))
        return torch.as_tensor(ordered, device=self.device)

    def leaving(self, states: Tensor) -> Tensor:
        """List all arcs of each state, padded with `none`: `[*states.shape, width]`."""
        arcs = self.first[states][..., None] + self.offsets
        return arcs.masked_fill(self.offsets >= self.count[states][..., None], self.none)

    def find(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Find each state's arc for its token, or `none`."""
        keys = states * self.vocab + tokens
        arcs = torch.searchsorted(self.key, keys)
        return arcs.masked_fill(self.key[arcs] != keys, self.none)
