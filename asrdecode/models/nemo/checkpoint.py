"""Which kind of model a NeMo checkpoint holds, and building its network with NeMo."""

import copy
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from torch import Tensor
from transformers.initialization import no_init_weights

from asrdecode.core.errors import InputError, check_choice, needs_extra
from asrdecode.core.hashing import content_hash
from asrdecode.models.nemo.archive import find_in_folder, read_config
from asrdecode.models.nemo.tokenizer import NemoTokenizer, tokenizer_nodes
from asrdecode.models.pretrained import Checkpoint

NGC_NAME = re.compile(r"(stt|asr)_\w+|QuartzNet[\w-]+")  # in NVIDIA's catalogue, which NeMo lists


@dataclass(frozen=True)
class NemoCheckpoint(Checkpoint):
    path: Path

    def family(self, head: str | None = None) -> str:
        config, heads = self.config, []
        if "transf_decoder" in config and "prompt_format" in config:
            heads.append("canary")
        if "joint" in config:
            heads.append("transducer")
        decoder = config.get("decoder") or {}
        decoder_class = str(decoder.get("_target_") or decoder.get("cls"))
        if "aux_ctc" in config or decoder_class.endswith((".ConvASRDecoder", ".LSTMDecoder")):
            heads.append("ctc")
        if not heads:
            raise InputError(
                f"{self.name} is a {config.get('target')}; of NeMo's models, CTC, RNN-T, TDT, "
                "their hybrids and Canary load"
            )
        if head is not None:
            check_choice(f"model.head of {self.name}", head, heads)
        return f"nemo_{head or heads[0]}"

    def identity(self) -> str:
        return super().identity() if self.revision else content_hash(self.path)

    def build(self, tokenizer: NemoTokenizer, weights: Mapping[str, Tensor]) -> Any:
        """Build the network by NeMo's class for the config's parts, so no subclass is needed."""
        config = copy.deepcopy(self.config)
        for key in "target", "train_ds", "validation_ds", "test_ds":
            config.pop(key, None)
        config["restore_timestamps_model"] = False
        _drop_lms(config)
        with quiet_nemo(), tempfile.TemporaryDirectory() as folder:
            from omegaconf import OmegaConf

            for number, (language, node) in enumerate(tokenizer_nodes(config).items()):
                file = Path(folder, f"{number}.model")
                file.write_bytes(tokenizer.parts[language].processor.serialized_model_proto())
                # NeMo wants the other two files to exist, but does not read them.
                keys = "model_path", "vocab_path", "spe_tokenizer_vocab"
                node.update(dict.fromkeys(keys, str(file)), dir=folder)
            network_class = getattr(import_module("nemo.collections.asr.models"), _class(config))
            with no_init_weights():  # random values take longer to draw than the real to read
                network = network_class(OmegaConf.create(config))
        report = network.load_state_dict(weights, strict=False)
        if report.missing_keys:
            raise ValueError(f"it has no weights for {', '.join(report.missing_keys[:3])}")
        if unused := report.unexpected_keys:
            raise ValueError(f"{_class(config)} has no place for {', '.join(unused[:3])}")
        network.to(self.device).eval().requires_grad_(False)
        for part in network.children():
            if part is not network.preprocessor:  # features need float32
                part.to(self.dtype)
        return network


def _drop_lms(config: Mapping[str, Any]) -> None:
    """Remove the LMs of NeMo's search, whose paths are on the machine that saved the model."""
    for head in config, config.get("aux_ctc") or {}:
        for search in (head.get("decoding") or {}).values():
            if isinstance(search, dict):
                search.pop("boosting_tree", None)
                search.update(dict.fromkeys(search.keys() & {"ngram_lm_model", "kenlm_path"}))


def _class(config: Mapping[str, Any]) -> str:
    if "transf_decoder" in config:
        return "EncDecMultiTaskModel"
    subwords = "BPE" if config.get("tokenizer") else ""
    if "aux_ctc" in config:
        return f"EncDecHybridRNNTCTC{subwords}Model"
    return f"EncDecRNNT{subwords}Model" if "joint" in config else f"EncDecCTCModel{subwords}"


def open_nemo(
    name: str, path: Path, revision: str | None, device: torch.device, dtype: torch.dtype
) -> NemoCheckpoint:
    config = read_config(path)
    _require_nemo(name)
    return NemoCheckpoint(name, config, revision, device, dtype, path)


def download_from_hub(name: str, revision: str | None = None) -> Path | None:
    """Fetch a repository's .nemo file, into a folder that is named after its commit."""
    folder = Path(snapshot_download(name, revision=revision, allow_patterns="*.nemo"))
    usual = folder / f"{name.rpartition('/')[2]}.nemo"
    return usual if usual.exists() else find_in_folder(folder)


def download_from_ngc(name: str) -> Path:
    _require_nemo(name)
    with quiet_nemo():
        models = import_module("nemo.collections.asr.models")
        return Path(models.ASRModel.from_pretrained(name, return_model_file=True))


def _require_nemo(name: str) -> None:
    if not find_spec("nemo"):
        raise InputError(
            f"{name} is a NeMo checkpoint, which {needs_extra('nemo')} (it adds nemo_toolkit[asr])"
        )


@contextmanager
def quiet_nemo() -> Iterator[None]:
    """Silence NeMo, which logs to stdout, where transcripts go, and takes over warnings."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)  # it logs as errors what it then recovers from
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
