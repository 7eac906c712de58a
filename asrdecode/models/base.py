"""What every adapter has, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from asrdecode.search.networks import Encoded
from asrdecode.vocabulary import Vocabulary


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose configuration has been read, but not yet its weights."""

    name: str
    config: Any
    revision: str | None
    device: torch.device
    dtype: torch.dtype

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


class Model(ABC):
    """A pretrained recogniser. It is also one of the three kinds of network that can be searched.

    An adapter knows its checkpoint, prompt and tokenizer, and nothing of search.
    """

    sample_rate: ClassVar[int] = 16_000
    max_seconds: float
    """The longest clip that it takes."""
    frame_seconds: float
    vocabulary: Vocabulary
    tokenizer: Any
    calibrated: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """Scorers' default weights for this family, for greedy search and for beam search."""
    greedy_threshold: ClassVar[float] = -0.25
    """The mean log-probability below which beam search tends to do better than greedy search."""
    detects_language = False
    writes_timestamps: ClassVar[bool] = False
    first_timestamp: int
    """If it writes timestamps: they are this token and all above, one for each frame."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.checkpoint.name!r})"

    @property
    def device(self) -> torch.device:
        return self.checkpoint.device

    @abstractmethod
    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        """Encode mono clips. A clip's frames do not depend on the others."""

    def tokenize(self, text: str) -> list[int]:
        """The tokens that the model would write for `text`, from the start of a word."""
        return self.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )

    def language_code(self, language: str) -> str | None:
        """The model's own name for a language, or an InputError if it lacks that language.

        None from a model that is not told the language.
        """
        return None

    def place(self, features: Tensor) -> Tensor:
        return features.to(self.device, self.checkpoint.dtype)
