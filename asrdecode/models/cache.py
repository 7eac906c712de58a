"""A model that looks its frames up before it computes them."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.devices import now, tf32_only_if_asked
from asrdecode.core.errors import check_number
from asrdecode.core.hashing import value_hash
from asrdecode.core.heads import Encoded
from asrdecode.core.ownership import cache_folder
from asrdecode.models.base import Model, ModelWrapper
from asrdecode.models.cache_store import Store

_PROBE_SECONDS = 2
_is_bypassed = ContextVar("is_bypassed", default=False)


def cached(model: Model, folder: str | Path | None = None, *, max_gb: float = 20) -> Model:
    """Give a model that keeps its encoder's output on disk, and so encodes each clip only once.

    It shares the weights of `model`. Call it again after any change to them.

    Args:
        model: The model to wrap.
        folder: Where the frames are kept. The default is asrdecode/frames in the user's cache
            folder.
        max_gb: The size in gigabytes past which the entries that were unused the longest make room.

    Examples:
        >>> stored = asrdecode.cached(model, "frames", max_gb=1)
        >>> for search in asrdecode.Greedy(), asrdecode.Beam():
        ...     result = asrdecode.Recognizer(stored, search).transcribe("call.wav")
    """
    check_number("cache_gb", max_gb, 0)
    model = model.model if isinstance(model, CachedModel) else model
    return CachedModel(model, identify(model), folder, max_gb)


@contextmanager
def uncached() -> Iterator[None]:
    """Keep every cache from being read or written within, as while a model has other weights."""
    token = _is_bypassed.set(True)
    try:
        yield
    finally:
        _is_bypassed.reset(token)


class CachedModel(ModelWrapper):
    """A model that stores each clip's frames as one entry, under a `key` from `identify`."""

    def __init__(self, model: Model, key: bytes, folder: str | Path | None, max_gb: float) -> None:
        super().__init__(model)
        if folder is None:
            folder = cache_folder() / "frames"
        self.store, self.key = Store(Path(str(folder)).expanduser(), int(max_gb * 1e9)), key
        self.hits, self.overhead_s, self._max_gb = 0, 0.0, max_gb

    def beside(self, other: Model, key: bytes) -> Model:
        """Cache another model in the same place."""
        return CachedModel(other, key, self.store.folder, self._max_gb)

    def __repr__(self) -> str:
        return repr(self.model)

    def identity(self) -> str:
        return self.model.identity()

    def take_usage(self) -> tuple[int, float]:
        """Give the hits since the last call, and the seconds that went to the cache itself."""
        usage, self.hits, self.overhead_s = (self.hits, self.overhead_s), 0, 0.0
        return usage

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        if _is_bypassed.get():
            return self.model.encode(waves)
        device, began, encode_s = self.device, now(self.device), 0.0
        keys = [hashlib.sha256(self.key + _bytes(wave)).hexdigest() for wave in waves]
        stored = {row: content for row, key in enumerate(keys) if (content := self.store.get(key))}
        entries = {row: safetensors.torch.load(content) for row, content in stored.items()}
        if missing := [row for row in range(len(waves)) if row not in entries]:
            encode_began = now(device)
            encoded = Encoded(*self.model.encode([waves[row] for row in missing]))
            encode_s = now(device) - encode_began
            for row, entry in zip(missing, self._entries(encoded), strict=True):
                entries[row] = entry
                self.store.put(keys[row], safetensors.torch.save(entry))
        ordered = [entries[row] for row in range(len(waves))]
        frames = pad_sequence([entry["frames"] for entry in ordered], batch_first=True).to(device)
        lengths = torch.stack([entry["length"] for entry in ordered]).to(device)
        self.hits += len(stored)
        self.overhead_s += now(device) - began - encode_s
        return Encoded(frames, lengths)

    def _entries(self, encoded: Encoded) -> list[dict[str, Tensor]]:
        """Cut a batch into entries. They keep any spare padding, which decides later rounding."""
        frames, lengths = encoded.frames.cpu(), encoded.lengths.cpu()
        spare = frames.shape[1] - (0 if self.model.reads_padding else int(lengths.max()))
        return [
            {"frames": clip[: length + spare].contiguous(), "length": length.clone()}
            for clip, length in zip(frames, lengths, strict=True)
        ]


@torch.inference_mode()
@tf32_only_if_asked()
def identify(model: Model) -> bytes:
    """Give a model's key: a digest of all that can be named, and of a fixed sound's frames.

    Those frames change with the front end, the kernels and any edit to the weights or the adapter.
    """
    if getattr(model.read_clip, "__func__", None) is not Model.read_clip:  # its input is no sound
        return model.identity().encode()
    noise = torch.Generator().manual_seed(0)
    probe = 0.1 * torch.randn(_PROBE_SECONDS * model.sample_rate, generator=noise)
    frames = hashlib.sha256(_bytes(model.encode([probe])[0])).hexdigest()
    lookahead = model.cached_encoder and model.cached_encoder.lookaheads[0]
    versions = [version(name) for name in ("asrdecode", "torch", "transformers")]
    named = model.identity(), type(model).__qualname__, model.precision, lookahead, versions
    return value_hash([*named, frames]).encode()


def _bytes(tensor: Tensor) -> bytes:
    return tensor.cpu().float().numpy().tobytes()
