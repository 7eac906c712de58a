"""The models that this process has loaded, kept for the next points of a sweep."""

import gc
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import psutil
import torch

from asrdecode.models.base import Checkpoint, Model
from asrdecode.models.cache import identify
from asrdecode.models.registry import load_model

log = logging.getLogger("asrdecode")

_IDLE_SHARE = 0.25  # of a device's memory, which models may hold while another is in use


@dataclass
class Loaded:
    model: Model

    @cached_property
    def encoder(self) -> bytes:
        """Its identity in the encoder cache, which takes a pass of the encoder to find."""
        return identify(self.model)


_models: dict[str, Loaded] = {}  # the last used comes last


def load_once(checkpoint: Checkpoint, options: Mapping[str, Any]) -> Loaded:
    key = repr((checkpoint.name, checkpoint.identity(), sorted(options.items())))
    loaded = _models.pop(key, None)
    while sum(map(_weight_bytes, _models.values())) > _IDLE_SHARE * _memory(checkpoint.device):
        del _models[next(iter(_models))]
        gc.collect()
    if loaded is None:
        log.info(f"loading {checkpoint.name}")
        loaded = Loaded(load_model(checkpoint.name, **options))
    _models[key] = loaded
    return loaded


def _weight_bytes(loaded: Loaded) -> int:
    networks = (part for part in vars(loaded.model).values() if isinstance(part, torch.nn.Module))
    return sum(weights.nbytes for weights in {x for each in networks for x in each.parameters()})


def _memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total
