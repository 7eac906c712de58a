"""What the adapters of published checkpoints share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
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
            return part.from_pretrained(self.name, revision=self.revision, **options)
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
        """Load the network, and refuse it if any weights are missing or misshapen."""
        if self._has(ADAPTER_CONFIG):  # which transformers would otherwise leave out
            import_extra("peft", "peft", f"{self.name} has a PEFT adapter, which")
        network, report = network_class.from_pretrained(
            self.name,
            revision=self.revision,
            dtype=self.dtype,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        # transformers' own error for these only points to a report, which is not shown.
        misshapen = sorted(key for key, *_ in report["mismatched_keys"])
        if misshapen:
            raise ValueError(f"config.json gives another shape for {', '.join(misshapen[:3])}")
        # transformers fills missing weights at random. This one is used in training alone.
        missing = sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key)
        if missing:
            raise ValueError(f"it has no weights for {', '.join(missing[:3])}")
        return network.to(self.device).eval().requires_grad_(False)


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
