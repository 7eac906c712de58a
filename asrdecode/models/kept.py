"""Keeping loaded models in memory, for a sweep's later points."""

import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from asrdecode.core.errors import log
from asrdecode.models.base import Model, weights_of
from asrdecode.models.cache import identify
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.registry import load_opened

_IDLE_SHARE = 0.25  # of a device's memory, which models may hold while another is in use


@dataclass
class Loaded:
    model: Model

    @cached_property
    def cache_key(self) -> bytes:
        """The model's key in the encoder cache, which takes a pass of the encoder to find."""
        return identify(self.model)


_models: dict[str, Loaded] = {}  # the last used comes last


def load_once(name: str, key: object, load: Callable[[], Model]) -> Loaded:
    """Load a model unless it is kept, and drop those unused the longest to make room."""
    loaded = _models.pop(repr(key), None)
    while sum(map(_share_of_memory, _models.values())) > _IDLE_SHARE:
        del _models[next(iter(_models))]
        gc.collect()
    if loaded is None:
        log.info(f"loading {name}")
        loaded = Loaded(load())
    _models[repr(key)] = loaded
    return loaded


def load_checkpoint_once(opened: Checkpoint, dtype: str, options: Mapping[str, Any]) -> Loaded:
    """Load an opened checkpoint with its adapter's `options`, unless it is kept."""
    key = opened.name, opened.identity(), opened.device, dtype, dict(options)
    return load_once(opened.name, key, lambda: load_opened(opened, dtype, **options))


def _share_of_memory(loaded: Loaded) -> float:
    import psutil  # decoding with one model does not need it

    total, device = psutil.virtual_memory().total, loaded.model.device
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
    return sum(weight.nbytes for weight in weights_of(loaded.model)) / total
