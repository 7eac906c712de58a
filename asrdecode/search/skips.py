"""The frames that a CTC beam search may pass over: those that are sure to repeat the last one."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class Skips(NamedTuple):
    onward: Tensor  # [batch, time + 1], the frame to read after each
    score: Tensor  # [batch], of the best tokens on the frames that are never read


def plan_skips(log_probs: Tensor, lengths: Tensor, probability: float) -> Skips:
    """`log_probs` is `[batch, time, vocab]`."""
    best, token = log_probs.max(2)
    frames = torch.arange(time := best.shape[1], device=best.device)
    sure = (best > math.log(probability)) & (frames < lengths[:, None])
    skipped = pad(sure[:, 1:] & sure[:, :-1] & (token[:, 1:] == token[:, :-1]), (1, 0))
    first_read = torch.where(skipped, time, frames).flip(1).cummin(1).values.flip(1)
    return Skips(pad(first_read[:, 1:], (0, 2), value=time), best.masked_fill(~skipped, 0).sum(1))
