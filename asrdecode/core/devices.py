"""What differs between searching on a CPU and on a GPU."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

_as_on_a_gpu = ContextVar("as_on_a_gpu", default=False)


def can_sync_with_host(device: torch.device) -> bool:
    """Whether a step may read its tensors' values, to skip work. On a GPU each read stalls it."""
    return device.type == "cpu" and not _as_on_a_gpu.get()


@contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Make a CPU do the work that a GPU would, to test it or to count it."""
    token = _as_on_a_gpu.set(True)
    try:
        yield
    finally:
        _as_on_a_gpu.reset(token)


@contextmanager
def tf32_only_if_asked() -> Iterator[None]:
    """Let cuDNN round float32 to TF32 only if matrix products do, which is never the default.

    PyTorch's own default has convolutions and LSTMs round. The caller's settings come back after.
    """
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.allow_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
    try:
        yield
    finally:
        cudnn.allow_tf32 = before[0] == "tf32"  # PyTorch wants its two interfaces to agree
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


def now(device: torch.device) -> float:
    """The time once the device has finished its work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
