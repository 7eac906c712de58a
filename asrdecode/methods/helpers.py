"""The second model that a method names."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import yaml

from asrdecode.core.errors import InputError
from asrdecode.models.base import Model
from asrdecode.models.registry import load_model


def check_model_name(key: str, given: object) -> None:
    if not isinstance(given, str | Path | Model):
        raise InputError(f"{key} must name a model, such as whisper_tiny, not {given!r}")


def second_model(given: str | Path | Model, beside: Model) -> Model:
    """A name is one that `model=` takes, or a checkpoint. It runs where the first model does."""
    if isinstance(given, Model):
        return given
    presets = {
        x.name.removesuffix(".yaml"): x for x in (files("asrdecode.conf") / "model").iterdir()
    }
    name = str(given)
    if name in presets and not Path(name).exists():
        name = yaml.safe_load(presets[name].read_text(encoding="utf-8")).get("checkpoint", "???")
        if name == "???":
            raise InputError(f"model={given} has no checkpoint of its own; name the checkpoint")
    changed = max((x.stat().st_mtime_ns for x in Path(name).glob("*")), default=0)
    return _load(name, str(beside.device), beside.precision, changed)


@lru_cache(maxsize=1)
def _load(name: str, device: str, dtype: str, changed: int) -> Model:
    return load_model(name, device=device, dtype=dtype)
