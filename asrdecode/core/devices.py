"""What differs between searching on a CPU and on a GPU."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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


def now(device: torch.device) -> float:
    """The time once the device has finished its work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
