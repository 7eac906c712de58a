"""Internal-LM subtraction for transducers.

A transducer has learnt the language of its training transcripts. Its output for an all-zero frame,
without blank, estimates that LM, and subtracting it makes room for one of another domain.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Scorer


class BothStates(NamedTuple):
    """The states of the external LM and of the internal one."""

    external: Any
    predictor: Any  # a second copy: scorers do not see the search's
    log_probs: Tensor  # [rows, vocab], of the internal LM


def internal_log_probs(network: Any, predicted: Tensor) -> Tensor:
    """Give the internal LM's next-token log-probabilities, with 0 for blank."""
    log_probs = network.joint(torch.zeros_like(predicted), predicted)[0]
    is_blank = torch.arange(log_probs.shape[1], device=log_probs.device) == network.blank
    return log_probs.masked_fill(is_blank, -math.inf).log_softmax(1).masked_fill(is_blank, 0)


def internal_scores(network: Any, transcripts: Sequence[Sequence[int]]) -> list[float]:
    """Give the internal LM's log-probability of each whole transcript."""
    predicted, state = network.start_predictor(len(transcripts))
    total = predicted.new_zeros(len(transcripts), dtype=torch.float32)
    for place in range(max(map(len, transcripts))):
        column = [ids[place] if place < len(ids) else network.blank for ids in transcripts]
        tokens = torch.tensor(column, device=total.device)
        total += internal_log_probs(network, predicted).gather(1, tokens[:, None])[:, 0]
        predicted, state = network.predict(state, tokens)
    return total.tolist()


class LessInternalLM(Scorer[BothStates]):
    """An external LM's gains, less `ilm_weight` times the internal LM's for its `judged` tokens.

    Subtracting for tokens that the external LM skips, such as punctuation, would reward them.
    """

    def __init__(self, external: Any, network: Any) -> None:
        super().__init__(external.weight)
        self.external, self.network = external, network
        self.shares = external.weights.ilm_weight * external.judged

    def start(self, batch: Batch) -> BothStates:
        return self.state(self.external.start(batch), *self.network.start_predictor(len(batch)))

    def gains(self, state: BothStates, log_probs: Tensor) -> Tensor:
        return self.external.gains(state.external, log_probs) - self.shares * state.log_probs

    def advance(self, state: BothStates, tokens: Tensor, log_probs: Tensor) -> BothStates:
        external = self.external.advance(state.external, tokens, log_probs)
        return self.state(external, *self.network.predict(state.predictor, tokens))

    def close(self, state: BothStates) -> Tensor | None:
        return self.external.close(state.external)

    def state(self, external: Any, predicted: Tensor, predictor: Any) -> BothStates:
        return BothStates(external, predictor, internal_log_probs(self.network, predicted))
