"""Token times from cross-attention, by dynamic time warping."""

from itertools import pairwise

import torch
from torch import Tensor

_ONSET_SHARE = 0.2  # with less, Whisper's first word still starts in the silence before it


def align_by_attention(weights: Tensor) -> list[tuple[int, int]]:
    """Give each token's first frame and the frame after its last.

    `weights` is `[heads, tokens + 1, frames]`; the last row belongs to the end of text.
    """
    # Unit columns, so that a frame which every token looks at counts for no more than another.
    weights = weights.mean(0)
    affinity = weights / weights.norm(dim=0).clamp(min=1e-9)
    starts = _warp(affinity.double())
    frames = weights.shape[1]
    spans = []
    for row, (start, end) in zip(weights, pairwise(starts), strict=False):
        end = min(max(end, start + 1), frames)
        spans.append((start + _onset(row[start:end]), end))
    return spans


def _onset(weights: Tensor) -> int:
    """Count the frames of a token's stretch that pass before it is spoken.

    Warping gives every frame to some token, so a pause goes to the token after it. Attention is
    thin over the pause and peaks on the speech; squaring lets the peak outweigh a long pause.
    """
    so_far = weights.square().cumsum(0)
    return int((so_far < _ONSET_SHARE * so_far[-1]).sum())


def _warp(affinity: Tensor) -> list[int]:
    """Give the frame at which each row takes over, on the monotonic path of most affinity."""
    # before[r, f] sums row r over the frames before f.
    before = torch.nn.functional.pad(affinity.cumsum(1), (1, 0))
    best = torch.zeros_like(before[0])  # of the rows so far, handing over at each frame
    took_over = []
    for row in before:
        entry, start = (best - row).cummax(0)
        best = entry + row
        took_over.append(start.tolist())
    frames = affinity.shape[1]
    frame, starts = frames, []
    for start_for in reversed(took_over):
        frame = start_for[frame]
        starts.append(min(frame, frames - 1))
    return starts[::-1]


def upper_heads(layers: int, heads: int) -> list[tuple[int, int]]:
    """List all heads of the upper half of the layers, for a checkpoint that names none."""
    return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
