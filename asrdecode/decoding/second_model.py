"""The second models that a recogniser's parts name, and the books of all further encoding."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path

import torch
import yaml
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.models import registry
from asrdecode.models.base import Model, ModelWrapper
from asrdecode.models.cache import CachedModel
from asrdecode.models.kept import load_checkpoint_once, load_once


def check_model_name(key: str, model: object) -> None:
    if not isinstance(model, str | Path | Model):
        raise InputError(f"{key} must name a model, such as whisper_tiny, not {model!r}")


def checkpoint_of(name: str | Path) -> str:
    """Give the checkpoint of a name that `model=` takes. Any other name is a checkpoint itself."""
    presets = (files("asrdecode.conf") / "model").iterdir()
    preset = next((file for file in presets if file.name == f"{name}.yaml"), None)
    if not preset or Path(name).exists():
        return str(name)
    checkpoint = yaml.safe_load(preset.read_text(encoding="utf-8")).get("checkpoint", "???")
    if checkpoint == "???":
        raise InputError(f"model={name} has no checkpoint of its own; name the checkpoint")
    return checkpoint


def identity_of(name: str | Path, device: str, dtype: str) -> tuple[str, str]:
    """Give what changes whenever a named model does, without reading its weights."""
    checkpoint = checkpoint_of(name)
    if target := registry.registered(checkpoint):
        return target, device
    opened = registry.open_checkpoint(checkpoint, device, dtype)
    return opened.identity(), opened.device.type


class Encoders:
    """Loads one recogniser's second models, and books the encoding that goes on while it searches.

    That is theirs, and the first model's for a retry.
    """

    def __init__(self, first: Model) -> None:
        self.first, self.seconds = first, 0.0
        self.second_models: dict[object, SecondModel] = {}
        self.caches = [first] if isinstance(first, CachedModel) else []
        self.recent: dict[tuple[Model, bytes], tuple[Tensor, Tensor]] | None = None
        self._is_timing = False

    def load(self, model: str | Path | Model) -> Model:
        """Give a second model, which runs where the first does and has its cache."""
        if not self.first.reads_audio:
            raise InputError(f"a second model needs audio, which {self.first!r} does not read")
        key = model if isinstance(model, Model) else checkpoint_of(model)
        if key not in self.second_models:
            plain, cached = (key, key) if isinstance(key, Model) else self._load_checkpoint(key)
            self.second_models[key] = self.enrolled(plain, cached)
        return self.second_models[key]

    def _load_checkpoint(self, checkpoint: str) -> tuple[Model, Model]:
        device, dtype = str(self.first.device), self.first.precision
        if target := registry.registered(checkpoint):
            load = partial(registry.load_model, checkpoint, device=device, dtype=dtype)
            loaded = load_once(checkpoint, (target, device, dtype), load)
        else:
            opened = registry.open_checkpoint(checkpoint, device, dtype)
            loaded = load_checkpoint_once(opened, dtype, {})
        if isinstance(self.first, CachedModel):
            return loaded.model, self.first.beside(loaded.model, loaded.cache_key)
        return loaded.model, loaded.model

    def enrolled(self, plain: Model, cached: Model) -> "SecondModel":
        if isinstance(cached, CachedModel) and cached not in self.caches:
            self.caches.append(cached)
        return SecondModel(cached, plain, self)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Book the time within as encoding."""
        if self._is_timing:
            yield
            return
        began, self._is_timing = now(self.first.device), True
        try:
            yield
        finally:
            self.seconds += now(self.first.device) - began
            self._is_timing = False

    @contextmanager
    def one_batch(self) -> Iterator[None]:
        """Keep the second models' frames within, so that a clip's retries share them."""
        self.recent = {}
        try:
            yield
        finally:
            self.recent = None

    def take_cache_usage(self) -> tuple[int, float]:
        """Give all caches' hits since the last call, and the seconds that they took themselves."""
        usages = [cache.take_usage() for cache in self.caches]
        return sum(hits for hits, _ in usages), sum(seconds for _, seconds in usages)


class SecondModel(ModelWrapper):
    """A model whose encoding is on another recogniser's books. `plain` is it without a cache."""

    def __init__(self, model: Model, plain: Model, encoders: Encoders) -> None:
        super().__init__(model)
        self.plain, self.encoders = plain, encoders

    def __repr__(self) -> str:
        return repr(self.model)

    def identity(self) -> str:
        return self.model.identity()

    def as_draft(self) -> Model:
        draft = self.plain.as_draft()
        if draft is self.plain:
            return self
        # Its frames are in a form of its own, which the cache cannot cut into clips.
        return self.encoders.enrolled(draft, draft)

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        with self.encoders.timed():
            if (recent := self.encoders.recent) is None:
                return self.model.encode(waves)
            keys = [(self.model, hashlib.sha256(wave.numpy().data).digest()) for wave in waves]
            if new := {
                key: wave for key, wave in zip(keys, waves, strict=True) if key not in recent
            }:
                frames, lengths = self.model.encode([*new.values()])
                recent.update(zip(new, zip(frames, lengths, strict=True), strict=True))
            rows, counts = zip(*map(recent.__getitem__, keys), strict=True)
            return Encoded(pad_sequence(list(rows), batch_first=True), torch.stack(counts))
