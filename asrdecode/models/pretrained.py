"""What the adapters of published checkpoints share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.integrations import PeftAdapterMixin
from transformers.utils import cached_file

from asrdecode.core.errors import InputError, import_extra
from asrdecode.core.hashing import content_hash
from asrdecode.models.base import Model
from asrdecode.text.languages import codes_for

ADAPTER_CONFIG = "adapter_config.json"
_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "tokenizer.model", "spiece.model")


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose configuration has been read, but not yet its weights."""

    name: str
    config: Any
    revision: str | None
    device: torch.device
    dtype: torch.dtype
    base: "Checkpoint | None" = field(default=None, kw_only=True)  # of a PEFT adapter

    def family(self, head: str | None = None) -> str:
        """Give its key in `ADAPTERS`. `head` chooses between a hybrid's."""
        if head is not None:
            raise InputError(f"model.head is for NeMo's hybrids, and {self.name} has one head")
        return self.config.model_type

    def identity(self) -> str:
        """Give a text that changes whenever the checkpoint's files do."""
        version = f"{self.name}@{self.revision}" if self.revision else content_hash(Path(self.name))
        return f"{version} on {self.base.identity()}" if self.base else version

    def read(self, part: Any, **options: Any) -> Any:
        """Read a feature extractor or a processor, from the base model if an adapter lacks it."""
        try:
            return part.from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False, **options
            )
        except (OSError, ValueError):
            if self.base:
                return self.base.read(part, **options)
            raise

    def read_tokenizer(self, part: Any, **options: Any) -> Any:
        """Read a tokenizer. Without its files, transformers may silently make an empty one."""
        if any(self._has(name) for name in _TOKENIZER_FILES):
            return self.read(part, **options)
        if self.base:
            return self.base.read_tokenizer(part, **options)
        raise InputError(
            f"{self.name} has no tokenizer files, as a folder that a trainer saved may not. Add "
            "those of the model that was fine-tuned: "
            f"AutoProcessor.from_pretrained(THAT_MODEL).save_pretrained({self.name!r})"
        )

    def _has(self, file: str) -> bool:
        optional = {
            "_raise_exceptions_for_missing_entries": False,
            "_raise_exceptions_for_connection_errors": False,
        }
        return cached_file(self.name, file, revision=self.revision, **optional) is not None

    def load(self, network_class: Any) -> Any:
        """Load the network, and refuse it if any weights are missing or misshapen.

        A PEFT adapter is a second step. In one, transformers would report on the adapter alone,
        and look for the adapter's commit in the base's repository.
        """
        source, has_adapter = self.base or self, self._has(ADAPTER_CONFIG)
        lies_beside = self.base._has(ADAPTER_CONFIG) if self.base else has_adapter
        network, report = network_class.from_pretrained(
            source.name,
            revision=source.revision,
            dtype=self.dtype,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            # There is no switch for an adapter that lies beside the weights, so it looks elsewhere.
            adapter_kwargs={"subfolder": "no-adapter"} if lies_beside else None,
        )
        missing = report["missing_keys"]
        if has_adapter:
            replaced = self._apply_adapter(network)
            missing = [key for key in missing if not key.startswith(replaced)]
        _check_weights(f"its base {source.name}" if self.base else "it", missing, report)
        return network.to(self.device).eval().requires_grad_(False)

    def _apply_adapter(self, network: Any) -> tuple[str, ...]:
        """Load the PEFT adapter, and give the prefixes of the weights that it replaces."""
        peft = import_extra("peft", "peft", f"{self.name} has a PEFT adapter, which")
        report = PeftAdapterMixin.load_adapter(  # wav2vec2's method of this name is for MMS
            network,
            self.name,
            adapter_kwargs={"revision": self.revision},
            dtype=self.dtype,
            ignore_mismatched_sizes=True,
        ).to_dict()
        _check_weights("its adapter", report["missing_keys"], report)
        modules, wrapper = network.named_modules(), peft.utils.ModulesToSaveWrapper
        return tuple(f"{name}." for name, part in modules if isinstance(part, wrapper))


def _check_weights(holder: str, missing: Iterable[str], report: Mapping[str, Any]) -> None:
    """Refuse the weights that transformers has drawn at random, as its unseen report would say."""
    if misshapen := sorted(key for key, *_ in report["mismatched_keys"]):
        raise ValueError(f"config.json gives another shape for {', '.join(misshapen[:3])}")
    # This one is used in training alone.
    if missing := sorted(key for key in missing if "masked_spec_embed" not in key):
        raise ValueError(f"{holder} has no weights for {', '.join(missing[:3])}")


class Pretrained(Model):
    """The base of the adapters, each of which knows its network, prompt and tokenizer."""

    network: Any
    tokenizer: Any

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.name, self.revision = checkpoint, checkpoint.name, checkpoint.revision
        self.device = checkpoint.device
        self.precision = str(checkpoint.dtype).removeprefix("torch.")

    def identity(self) -> str:
        return self.checkpoint.identity()

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )

    def place(self, features: Tensor) -> Tensor:
        return features.to(self.device, self.checkpoint.dtype)

    def find_language(self, language: str, known: Sequence[str], codes: Mapping[str, str]) -> str:
        """Give the `known` code for a language. `codes` has one for each name in lower case."""
        name = re.split("[-_]", language.lower())[0]
        if not (matches := codes_for(codes.get(name, language), known)):
            raise InputError(f"{self!r} has no language {language!r}; it has {' '.join(known)}")
        return matches[0]


def choose_lookaheads(wanted: int | None, trained: Sequence[int]) -> Sequence[int]:
    """Give the look-aheads that streams may use: the wanted one, or else all trained ones."""
    if wanted is None:
        return trained
    if type(wanted) is not int or wanted not in trained:
        raise InputError(
            f"model.lookahead must be one that the model was trained with, "
            f"{', '.join(map(str, trained))} frames, not {wanted!r}"
        )
    return [wanted]
