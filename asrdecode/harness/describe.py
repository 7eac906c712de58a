"""A recogniser's settings as plain values, for a run's provenance."""

import os
from dataclasses import asdict
from types import NoneType
from typing import Any

import torch

from asrdecode.data.stress import Stress
from asrdecode.models.base import Model
from asrdecode.recognizer import Recognizer
from asrdecode.streamer import Streamer


def describe(recognizer: Recognizer, streamer: Streamer | None, stress: Stress) -> dict[str, Any]:
    model, search = recognizer.model, recognizer.search
    second_models = recognizer.pipeline.searcher.encoders.second_models.values()
    return {
        **_checkpoint(model),
        "device": str(model.device),
        "gpu": torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else None,
        "dtype": model.precision,
        "tf32": _tf32() if model.device.type == "cuda" else None,
        "threads": torch.get_num_threads(),
        "seed": getattr(search, "seed", None),
        "search": {**(_settings(search) or {}), "name": type(search).__name__.lower()},
        "guard": _settings(recognizer.guard),
        "fallback": _settings(recognizer.fallback),
        "long_audio": _settings(recognizer.long_audio),
        "confidence": _settings(recognizer.confidence),
        **({"passes": [*map(_settings, recognizer.passes)]} if recognizer.passes else {}),
        **({"retries": [*map(_settings, recognizer.retries)]} if recognizer.retries else {}),
        **({"grammar": _settings(recognizer.grammar)} if recognizer.grammar else {}),
        **({"second_models": [*map(_checkpoint, second_models)]} if second_models else {}),
        **({"group_by": grouping.key} if (grouping := recognizer.pipeline.grouping) else {}),
        "weights": {name: float(scorer.weight) for name, scorer in recognizer.scorers.items()},
        "stress": {**asdict(stress), "noise": stress.noise and os.path.abspath(stress.noise)},
        **({"stream": asdict(streamer.settings)} if streamer else {}),
    }


def _checkpoint(model: Model) -> dict[str, str | None]:
    return {"checkpoint": model.name, "checkpoint_revision": model.revision}


def _tf32() -> dict[str, bool]:
    """Whether products and convolutions round to TF32. PyTorch's defaults for them differ."""
    kinds = {"matmul": torch.backends.cuda.matmul, "conv": torch.backends.cudnn.conv}  # type: ignore[attr-defined]
    return {name: backend.fp32_precision == "tf32" for name, backend in kinds.items()}


def _settings(part: object) -> dict[str, Any] | None:
    """Give a part's class, and those of its public attributes that are plain values."""
    if part is None:
        return None
    settings: dict[str, Any] = {"name": type(part).__name__}
    for key, value in vars(part).items():
        items = value if isinstance(value, tuple) else (value,)
        if key[0] != "_" and all(type(item) in (bool, int, float, str, NoneType) for item in items):
            settings[key] = list(value) if isinstance(value, tuple) else value
    return settings
