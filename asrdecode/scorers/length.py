"""A bonus for each token."""

import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Scorer


class LengthBonus(Scorer[Tensor]):
    """A scorer that adds the same amount for each token, which is also called an insertion bonus.

    Args:
        weight: The bonus. Above 0 it works against deletions, and below 0 against insertions.

    Examples:
        >>> scorers = {"length": asrdecode.LengthBonus(0.5)}
        >>> best = asrdecode.Recognizer(model, scorers=scorers).transcribe("call.wav").nbest[0]
        >>> best.parts["length"] == 0.5 * len(best.tokens)
        True
    """

    def start(self, batch: Batch) -> Tensor:
        return torch.ones(len(batch), 1, device=batch.device)

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return state
