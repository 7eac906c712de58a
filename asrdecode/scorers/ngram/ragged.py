"""Ranges of different lengths, one for each row."""

import torch
from torch import Tensor

from asrdecode.core.devices import can_sync_with_host


def spread(first: Tensor, last: Tensor, widest: int) -> tuple[Tensor, Tensor]:
    """List every `(row, index)` with `first[row] <= index < last[row]`, as two flat tensors.

    A CPU lists just those. A GPU pads each row to `widest` with index 0, so shapes never change.
    """
    if can_sync_with_host(first.device):
        counts = last - first
        rows = torch.repeat_interleave(counts)
        return rows, torch.arange(len(rows)) + (last - counts.cumsum(0))[rows]
    indices = first[:, None] + torch.arange(widest, device=first.device)
    rows = torch.arange(len(first), device=first.device)[:, None].expand_as(indices)
    return rows.flatten(), (indices * (indices < last[:, None])).flatten()
