"""The frames that a CTC beam search may pass over: sure blanks, and a sure label's repeats."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class Skips(NamedTuple):
    """What follows each frame that is read: any repeats of its label, and then any blanks."""

    repeats_end: Tensor  # [batch, time + 1], where those repeats end
    blanks_end: Tensor  # [batch, time + 1], where the blanks end: the next frame to read
    score: Tensor  # [batch], of the best tokens on the frames that are never read


def plan_skips(log_probs: Tensor, lengths: Tensor, blank: int, probability: float) -> Skips:
    """Find the frames that give more than `probability` to blank or to a repeated label.

    `log_probs` is `[batch, time, vocab]`. The first frame is always read.
    """
    best, token = log_probs.max(2)
    time = best.shape[1]
    frames = torch.arange(time, device=best.device)
    sure = (best > math.log(probability)) & (frames < lengths[:, None])
    blanks = sure & (token == blank) & (frames > 0)
    repeats = pad(sure[:, 1:] & sure[:, :-1] & (token[:, 1:] == token[:, :-1]), (1, 0)) & ~blanks

    def next_frame(passed: Tensor) -> Tensor:
        first = torch.where(passed, time, frames).flip(1).cummin(1).values.flip(1)
        return pad(first[:, 1:], (0, 2), value=time)

    skipped = blanks | repeats
    return Skips(next_frame(repeats), next_frame(skipped), best.masked_fill(~skipped, 0).sum(1))
