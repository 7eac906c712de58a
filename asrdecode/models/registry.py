"""From a name to a model: a checkpoint's adapter, or a user's own model."""

import inspect
import json
import os
import pkgutil
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CTC_MAPPING_NAMES
from transformers.utils import cached_file, find_adapter_config_file, logging

from asrdecode.core.errors import InputError, blamed_on, check_choice
from asrdecode.core.revisions import note_loaded, pinned
from asrdecode.models.base import Model
from asrdecode.models.layers.int8 import round_linears
from asrdecode.models.layers.linear import EncoderLinear, use_onednn
from asrdecode.models.nemo.archive import CONFIG, WEIGHTS, find_in_folder
from asrdecode.models.nemo.checkpoint import (
    NGC_NAME,
    download_from_hub,
    download_from_ngc,
    open_nemo,
)
from asrdecode.models.pretrained import ADAPTER_CONFIG, Checkpoint, Pretrained

# By the `model_type` in a checkpoint's config.json, or a NeMo model's head. Imported on demand.
ADAPTERS = {
    **dict.fromkeys(MODEL_FOR_CTC_MAPPING_NAMES, "asrdecode.models.ctc.model.Ctc"),
    "canary": "asrdecode.models.fastconformer.canary.Canary",
    "cohere_asr": "asrdecode.models.fastconformer.cohere.Cohere",
    "granite_speech": "asrdecode.models.speech_llm.granite.GraniteSpeech",
    "granite_speech_plus": "asrdecode.models.speech_llm.granite.GraniteSpeech",
    "nemo_canary": "asrdecode.models.nemo.canary.NemoCanary",
    "nemo_ctc": "asrdecode.models.nemo.heads.NemoCtc",
    "nemo_transducer": "asrdecode.models.nemo.heads.NemoTransducer",
    "nemotron_asr_streaming": "asrdecode.models.fastconformer.nemotron.Nemotron",
    "parakeet_ctc": "asrdecode.models.fastconformer.parakeet.ParakeetCtc",
    "parakeet_rnnt": "asrdecode.models.fastconformer.parakeet.ParakeetTransducer",
    "parakeet_tdt": "asrdecode.models.fastconformer.parakeet.ParakeetTransducer",
    "qwen3_asr": "asrdecode.models.speech_llm.qwen3.Qwen3Asr",
    "whisper": "asrdecode.models.whisper.model.Whisper",
}


def load_model(
    checkpoint: str | Path,
    *,
    device: str = "auto",
    dtype: str = "float32",
    speed: str = "exact",
    **options: Any,
) -> Model:
    """Load a model for a `Recognizer`, with the adapter that its checkpoint calls for.

    Args:
        checkpoint: A pretrained name, a folder, which may hold a PEFT adapter, a .nemo file, or
            the name of an entry point in the group `asrdecode.models`.
        device: One of cpu, cuda and cuda:N, or auto for a GPU if there is one.
        dtype: One of float32, float16 and bfloat16, or on a CPU int8.
        speed: With fast, it takes the quickest `dtype` for the device, which may change a word.
        options: Settings of the family's adapter, such as Whisper's `task`. For a hybrid NeMo
            model, `head` picks "transducer" or "ctc". For MMS, `language` picks the adapter. For a
            pretrained name, `revision` is a branch, a tag or a commit.

    Examples:
        >>> asrdecode.load_model("facebook/wav2vec2-base-960h", device="cpu").kind
        'ctc'
    """
    dtype = dtype_for(speed, dtype, device)
    if target := registered(checkpoint):
        factory = pkgutil.resolve_name(target)
        return factory(**placement(factory, device, dtype), **options)
    opened = open_checkpoint(checkpoint, device, dtype, options.pop("revision", None))
    return load_opened(opened, dtype, **options)


def load_opened(opened: Checkpoint, dtype: str, /, **options: Any) -> Model:
    """Read the weights of the very checkpoint that `open_checkpoint` found."""
    adapter = adapter_for(opened, options.pop("head", None))
    accepted = list(inspect.signature(adapter).parameters)[1:]
    for name in options.keys() - accepted:
        raise InputError(f"model.{name} is not an option of {adapter.__name__} checkpoints")
    with _explained(opened.name), quiet():
        model = adapter(opened, **options)
    use_onednn(model.network, layer_class=EncoderLinear)
    if dtype == "int8":
        round_linears(model.network)
        model.precision = dtype
    return model


def dtype_for(speed: str, dtype: str, device: str) -> str:
    """Give the `dtype` that a `speed` stands for."""
    check_choice("speed", speed, ("exact", "fast"))
    if speed == "exact":
        return dtype
    if dtype != "float32":
        raise InputError(f"speed=fast chooses the dtype; leave out that or dtype={dtype}")
    if _device(device).type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return "int8"


def registered(name: object) -> str | None:
    """Give the target of the entry point with this name in the group asrdecode.models, if any."""
    entries = () if "/" in str(name) else entry_points(group="asrdecode.models", name=str(name))
    return next((entry.value.replace(":", ".") for entry in entries), None)


def placement(factory: Callable[..., Any], device: str, dtype: str) -> dict[str, str]:
    """Give the arguments for `device` and `dtype`, as far as a user's model takes them."""
    parameters = inspect.signature(factory).parameters
    takes_all = any(argument.kind is argument.VAR_KEYWORD for argument in parameters.values())
    for name, value, usual in ("device", device, ("auto", "cpu")), ("dtype", dtype, ("float32",)):
        if value not in usual and name not in parameters and not takes_all:
            raise InputError(f"{name}={value}, but {factory.__name__} has no argument {name}")
    wanted = {"device": str(_device(device)), "dtype": dtype}
    return {name: value for name, value in wanted.items() if takes_all or name in parameters}


def open_checkpoint(
    checkpoint: str | Path, device: str, dtype: str, revision: object = None
) -> Checkpoint:
    """Find a checkpoint and read its configuration, but not yet its weights."""
    check_choice("dtype", dtype, ("float32", "float16", "bfloat16", "int8"))
    chosen = _device(device)
    if dtype == "int8" and not (chosen.type == "cpu" and torch.backends.mkldnn.is_available()):
        raise InputError("dtype=int8 needs device=cpu and a PyTorch with oneDNN; try bfloat16")
    name = os.path.expanduser(str(checkpoint))
    loaded_as = torch.float32 if dtype == "int8" else getattr(torch, dtype)
    if not isinstance(revision, str | None):
        raise InputError(f"model.revision must be text; on a command line, write \"'{revision}'\"")
    with _explained(name), quiet():
        return _open(name, revision, chosen, loaded_as)


def _open(name: str, revision: str | None, device: torch.device, dtype: torch.dtype) -> Checkpoint:
    if revision and (Path(name).exists() or NGC_NAME.fullmatch(name)):
        raise InputError(f"model.revision is for a Hugging Face id, which {name} is not")
    if Path(name).exists():
        return _open_path(name, device, dtype)
    if name.startswith(("/", ".")) or name.endswith(".nemo"):
        raise ValueError("no such folder or file")
    if NGC_NAME.fullmatch(name):
        return open_nemo(name, download_from_ngc(name), None, device, dtype)
    opened = _open_on_hub(name, pinned(name, revision), device, dtype)
    note_loaded(name, revision, opened.revision)
    return opened


def _open_path(name: str, device: torch.device, dtype: torch.dtype) -> Checkpoint:
    path = Path(name)
    if path.is_file() and path.name in (CONFIG, WEIGHTS, "config.json", "model.safetensors"):
        raise ValueError("that is one file of a checkpoint; name its folder")
    if (path / ADAPTER_CONFIG).exists() and not (path / "config.json").exists():
        return _open_adapter(name, path / ADAPTER_CONFIG, None, device, dtype)
    if not (path / "config.json").exists() or (path / CONFIG).exists():
        nemo = path if path.is_file() else find_in_folder(path)
        if nemo is None:
            raise ValueError(f"the folder has no config.json, {CONFIG} or .nemo file")
        return open_nemo(name, nemo, None, device, dtype)
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    return Checkpoint(name, config, None, device, dtype)


def _open_adapter(name: str, file: Path, commit: str | None, *place: Any) -> Checkpoint:
    """Open a PEFT adapter, whose configuration is that of its base model."""
    base = _base_of(file)
    with blamed_on(f"cannot load {base!r}, the base_model_name_or_path of {file}"):
        opened = _open(str(base), None, *place)
    return replace(opened, name=name, revision=commit, base=opened)


def _base_of(adapter_config: Path) -> str | None:
    return json.loads(adapter_config.read_bytes()).get("base_model_name_or_path")


def hub_commit(name: str, revision: str | None) -> str:
    """Give a revision's commit. It is read from a path, since the hub's cache names a folder so."""
    return Path(str(cached_file(name, "config.json", revision=revision))).parent.name


def _open_on_hub(name: str, revision: str | None, *place: Any) -> Checkpoint:
    """Open a repository, in transformers' format if it can be, or else as a .nemo file.

    As in transformers, an adapter goes on the base that it names, which may be its own repository.
    """
    if (file := find_adapter_config_file(name, revision=revision)) and _base_of(Path(file)) != name:
        return _open_adapter(name, Path(file), Path(file).parent.name, *place)
    try:
        commit = hub_commit(name, revision)
        config = AutoConfig.from_pretrained(name, revision=commit, trust_remote_code=False)
    except (OSError, ValueError):
        if not (nemo := download_from_hub(name, revision)):
            raise
    else:
        if config.model_type in ADAPTERS or not (nemo := download_from_hub(name, revision)):
            return Checkpoint(name, config, commit, *place)
    return open_nemo(name, nemo, nemo.parent.name, *place)


def adapter_for(checkpoint: Checkpoint, head: str | None = None) -> type[Pretrained]:
    family = checkpoint.family(head)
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
    if name != "cpu" and int(match[1] or 0) >= (gpus := torch.cuda.device_count()):
        raise InputError(f"device={name}, but PyTorch finds {gpus or 'no'} GPU; use device=cpu")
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


def _explained(name: str) -> AbstractContextManager[None]:
    forms = "model.checkpoint takes a Hugging Face id, a folder or a .nemo file"
    return blamed_on(f"cannot load the model {name!r} ({forms})")
