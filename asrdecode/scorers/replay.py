"""A scorer that makes each transcript begin with given tokens."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Scorer, Setup

_FREE = -1


class PrefixConstraint(Scorer[Tensor]):
    """Row `i` of a batch must begin with `prefixes[i]`. A state is a place in `script`."""

    def __init__(self, prefixes: Sequence[Sequence[int]], setup: Setup) -> None:
        super().__init__(1.0)
        script: list[int] = []
        first = []
        for prefix in prefixes:
            first.append(len(script))
            script += [*prefix, _FREE]
        self.script = torch.tensor(script, device=setup.device)
        self.first = torch.tensor(first, device=setup.device)
        self.tokens = torch.arange(len(setup.vocabulary), device=setup.device)
        # A search that can wait on blanks would rather stall than pay for an unlikely token.
        self.keyed = setup.kind != "attention"

    def start(self, batch: Batch) -> Tensor:
        return self.first

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        due = self.script[state, None]
        return torch.where((due == _FREE) | (due == self.tokens), 0.0, -math.inf)

    def advance(self, state: Tensor, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return state + (self.script[state] != _FREE)

    def close(self, state: Tensor) -> Tensor:
        return torch.where(self.script[state] == _FREE, 0.0, -math.inf)

    def key(self, state: Tensor) -> Tensor | None:
        return state if self.keyed else None
