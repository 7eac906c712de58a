"""What every adapter has, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.core.hashing import content_hash
from asrdecode.core.heads import Encoded
from asrdecode.core.vocabulary import Vocabulary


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


class CachedEncoder(ABC):
    """An encoder that was trained to see a chunk and the frames before it, and keeps those.

    A cache is a state whose tensors have a row for each stream.
    """

    lookaheads: Sequence[int]
    """Those that it may use, the default first. A chunk has one frame more than its look-ahead."""
    margin: int
    """The samples past a frame's start that `embed` needs for it."""

    @abstractmethod
    def embed(self, waves: Sequence[Tensor]) -> Encoded:
        """Features and subsampling, in which no frame depends on audio more than 2 frames back."""

    @abstractmethod
    def empty_cache(self, lookahead: int) -> Any:
        """For one stream."""

    @abstractmethod
    def step(self, embedded: Encoded, cache: Any, lookahead: int) -> tuple[Tensor, Any]:
        """What the search reads, and the next cache. Only a stream's last chunk may be partial."""


def choose_lookaheads(wanted: int | None, trained: Sequence[int]) -> Sequence[int]:
    if wanted is None:
        return trained
    if type(wanted) is not int or wanted not in trained:
        raise InputError(
            f"model.lookahead must be one that the model was trained with, "
            f"{', '.join(map(str, trained))} frames, not {wanted!r}"
        )
    return [wanted]


class Model(ABC):
    """A pretrained recogniser. It is also one of the three kinds of network that can be searched.

    An adapter knows its checkpoint, prompt and tokenizer, and nothing of search.
    """

    sample_rate: ClassVar[int] = 16_000
    network: Any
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
    reads_padding: ClassVar[bool] = False
    """Whether its search also reads the frames past a clip's length."""
    writes_timestamps: ClassVar[bool] = False
    first_timestamp: int
    """If it writes timestamps: they are this token and all above, one for each frame."""
    cached_encoder: CachedEncoder | None = None
    """Without one, a model streams through a sliding buffer."""
    buffer_bonus = 0.0
    """The default of `stream.token_bonus` through a sliding buffer."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.precision = checkpoint, str(checkpoint.dtype).removeprefix("torch.")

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
