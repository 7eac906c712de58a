"""Tensor operations on scores that scorers and searches share."""

import math

import torch
from torch import Tensor

NEG_INF = -math.inf  # the score of an empty slot or a masked token


def mask_undefined(scores: Tensor) -> Tensor:
    """Turn NaN and +inf into -inf, in place, since top-k would put them first.

    They come from a masked token under a negative weight, or a gain made from a probability of 0.
    """
    return scores.nan_to_num_(NEG_INF, NEG_INF, NEG_INF)


def mix(hashes: Tensor, values: Tensor) -> Tensor:
    """Extend running 64-bit hashes. The products are meant to wrap around."""
    mixed = (hashes + values + 1) * 0x2545F4914F6CDD1D
    return mixed ^ (mixed >> 29)


def top_columns(scores: Tensor, count: int, block: int = 64) -> tuple[Tensor, Tensor]:
    """Give `scores.topk(count)` for `[rows, columns]`, faster where there are many columns.

    The best columns lie in the blocks with the best maxima, and a maximum is vectorised where
    top-k and argmax are not. With a `count` of 1 it is the first of equals, as from argmax.
    """

    def top(values: Tensor) -> tuple[Tensor, Tensor]:
        return values.max(1, keepdim=True) if count == 1 else values.topk(count)

    rows, columns = scores.shape
    if columns < 8 * count * block:
        return top(scores)
    whole = columns - columns % block
    blocks = top(scores[:, :whole].unflatten(1, (-1, block)).amax(2))[1]
    offsets = torch.arange(block, device=scores.device)
    rest = torch.arange(whole, columns, device=scores.device).expand(rows, -1)
    shortlist = torch.cat([(blocks[:, :, None] * block + offsets).flatten(1), rest], 1)
    best, places = top(scores.gather(1, shortlist))
    return best, shortlist.gather(1, places)


def ranked(scores: Tensor) -> Tensor:
    """Order the candidates from best to worst; of equals, the earlier comes first."""
    return scores.argsort(dim=1, descending=True, stable=True)
