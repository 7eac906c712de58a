"""From a checkpoint's name to its adapter."""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig
from transformers.utils import cached_file, logging

from asrdecode.errors import InputError, check_choice
from asrdecode.models.base import Checkpoint, Model

# By the `model_type` in a checkpoint's config.json. Imported on demand.
ADAPTERS = {
    "canary": "asrdecode.models.canary.Canary",
    "cohere_asr": "asrdecode.models.cohere.Cohere",
    "parakeet_ctc": "asrdecode.models.parakeet.ParakeetCtc",
    "parakeet_rnnt": "asrdecode.models.parakeet.ParakeetTransducer",
    "parakeet_tdt": "asrdecode.models.parakeet.ParakeetTransducer",
    "wav2vec2": "asrdecode.models.wav2vec2.Wav2Vec2",
    "whisper": "asrdecode.models.whisper.Whisper",
}


def load_model(
    checkpoint: str | Path, *, device: str = "auto", dtype: str = "float32", **options: Any
) -> Model:
    """Load a Hugging Face hub id or a folder. `options` go to the family's adapter."""
    opened = open_checkpoint(checkpoint, device, dtype)
    adapter = adapter_for(opened)
    accepted = list(inspect.signature(adapter).parameters)[1:]
    for name in options.keys() - accepted:
        raise InputError(f"model.{name} is not an option of {adapter.__name__} checkpoints")
    with _explained(opened.name), quiet():
        return adapter(opened, **options)


def open_checkpoint(checkpoint: str | Path, device: str, dtype: str) -> Checkpoint:
    check_choice("dtype", dtype, ("float32", "float16", "bfloat16"))
    chosen = _device(device)
    name = (
        str(Path(checkpoint).expanduser()) if str(checkpoint).startswith("~") else str(checkpoint)
    )
    with _explained(name), quiet():
        if Path(name).is_file() or name.startswith(("/", ".")) and not Path(name).is_dir():
            raise ValueError("no such folder")
        config_file = Path(str(cached_file(name, "config.json")))
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    # The hub's cache names a snapshot's folder after its commit.
    revision = None if Path(name).is_dir() else config_file.parent.name
    return Checkpoint(name, config, revision, chosen, getattr(torch, dtype))


def adapter_for(checkpoint: Checkpoint) -> type[Model]:
    family = checkpoint.config.model_type
    if family not in ADAPTERS:
        raise InputError(
            f"{checkpoint.name} is a {family} model; there are adapters for {', '.join(ADAPTERS)}"
        )
    return pkgutil.resolve_name(ADAPTERS[family])


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    match = re.fullmatch(r"cpu|cuda(?::(0|[1-9]\d*))?", str(name))
    if not match:
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if name != "cpu" and int(match[1] or 0) >= (found := torch.cuda.device_count()):
        raise InputError(f"device={name}, but PyTorch finds {found or 'no'} GPU; use device=cpu")
    return torch.device(name)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' bars and warnings; `Checkpoint.load` checks what its report would say."""
    # A hook, because `disable_progress_bar` would hide the hub's download bars too.
    hook = logging.set_tqdm_hook(lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs))
    verbosity = logging.get_verbosity()
    if verbosity == logging.WARNING:  # whoever asked for more still gets it
        logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub, JSON, safetensors and tokenizers each have their own
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"cannot load the model {name!r} (model.checkpoint takes a Hugging Face id or a "
            f"folder in transformers' format): {cause}"
        ) from error
