"""A bonus for each token."""

import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Scorer


class LengthBonus(Scorer[Tensor]):
    """Adds `weight` for each token. Above 0 it works against deletions, below 0 insertions."""

    def start(self, batch: Batch) -> Tensor:
        return torch.ones(len(batch), 1, device=batch.device)

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return state
