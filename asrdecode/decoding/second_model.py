"""The second model that a part names."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import yaml

from asrdecode.core.errors import InputError
from asrdecode.models.base import Model
from asrdecode.models.registry import load_model


def check_model_name(key: str, model: object) -> None:
    if not isinstance(model, str | Path | Model):
        raise InputError(f"{key} must name a model, such as whisper_tiny, not {model!r}")


def second_model(model: str | Path | Model, beside: Model) -> Model:
    """Load a model by a name that `model=` takes or by a checkpoint, to run beside the first."""
    if isinstance(model, Model):
        return model
    name = str(model)
    presets = (files("asrdecode.conf") / "model").iterdir()
    preset = next((file for file in presets if file.name == f"{name}.yaml"), None)
    if preset and not Path(name).exists():
        name = yaml.safe_load(preset.read_text(encoding="utf-8")).get("checkpoint", "???")
        if name == "???":
            raise InputError(f"model={model} has no checkpoint of its own; name the checkpoint")
    changed = max((file.stat().st_mtime_ns for file in Path(name).glob("*")), default=0)
    return _load(name, str(beside.device), beside.precision, changed)


@lru_cache(maxsize=1)
def _load(name: str, device: str, dtype: str, changed: int) -> Model:
    return load_model(name, device=device, dtype=dtype)
