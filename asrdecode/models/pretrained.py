"""What the adapters of published checkpoints share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.core.hashing import content_hash
from asrdecode.models.base import Model


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose configuration has been read, but not yet its weights."""

    name: str
    config: Any
    revision: str | None
    device: torch.device
    dtype: torch.dtype

    def family(self, head: str | None = None) -> str:
        """Its key in `ADAPTERS`. `head` chooses between a hybrid's."""
        if head is not None:
            raise InputError(f"model.head is for NeMo's hybrids, and {self.name} has one head")
        return self.config.model_type

    def identity(self) -> str:
        """It changes whenever the checkpoint's files do."""
        return f"{self.name}@{self.revision}" if self.revision else content_hash(Path(self.name))

    def load(self, network_class: Any) -> Any:
        network, report = network_class.from_pretrained(
            self.name, dtype=self.dtype, output_loading_info=True, ignore_mismatched_sizes=True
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
    """An adapter knows its checkpoint, prompt and tokenizer."""

    network: Any
    tokenizer: Any

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.name, self.revision = checkpoint, checkpoint.name, checkpoint.revision
        self.device, self.precision = (
            checkpoint.device,
            str(checkpoint.dtype).removeprefix("torch."),
        )

    def identity(self) -> str:
        return self.checkpoint.identity()

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )

    def place(self, features: Tensor) -> Tensor:
        return features.to(self.device, self.checkpoint.dtype)

    def find_language(self, language: str, known: Sequence[str], codes: Mapping[str, str]) -> str:
        """One of the `known` codes. `codes` has those of languages' names, in lower case."""
        name = re.split("[-_]", language.lower())[0]
        if (code := codes.get(name, name)) not in known:
            raise InputError(f"{self!r} has no language {language!r}; it has {' '.join(known)}")
        return code


def choose_lookaheads(wanted: int | None, trained: Sequence[int]) -> Sequence[int]:
    if wanted is None:
        return trained
    if type(wanted) is not int or wanted not in trained:
        raise InputError(
            f"model.lookahead must be one that the model was trained with, "
            f"{', '.join(map(str, trained))} frames, not {wanted!r}"
        )
    return [wanted]
