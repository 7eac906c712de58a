"""The models that this process has loaded, kept for the next points of a sweep."""

import gc
import logging
from collections.abc import Mapping
from typing import Any

import psutil
import torch

from asrdecode.models.base import Checkpoint, Model
from asrdecode.models.loading import load_model

log = logging.getLogger("asrdecode")

_IDLE_SHARE = 0.25  # of a device's memory, which models may hold while another is in use
_models: dict[str, Model] = {}  # the last used comes last


def model_for(checkpoint: Checkpoint, options: Mapping[str, Any]) -> Model:
    key = repr((checkpoint.name, checkpoint.identity(), sorted(options.items())))
    model = _models.pop(key, None)
    while sum(map(_weight_bytes, _models.values())) > _IDLE_SHARE * _memory(checkpoint.device):
        del _models[next(iter(_models))]
        gc.collect()
    if model is None:
        log.info(f"loading {checkpoint.name}")
        model = load_model(checkpoint.name, **options)
    _models[key] = model
    return model


def _weight_bytes(model: Model) -> int:
    networks = (part for part in vars(model).values() if isinstance(part, torch.nn.Module))
    return sum(weights.nbytes for weights in {x for each in networks for x in each.parameters()})


def _memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total
