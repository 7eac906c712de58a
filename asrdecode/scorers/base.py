"""The scorer interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary

State = TypeVar("State")


@dataclass(frozen=True)
class Setup:
    """The model and the search that a scorer is about to serve."""

    vocabulary: Vocabulary
    device: torch.device
    kind: Literal["ctc", "transducer", "attention"]
    greedy: bool
    """Whether a choice is final, as in greedy search, sampling and a beam of 1."""
    defaults: Mapping[str, float] = field(default_factory=dict)
    """The weights that were calibrated for this family of models and this search."""
    model: Any = None


@dataclass(frozen=True)
class Batch:
    """What a scorer may know about the utterances that are decoded together."""

    vocabulary: Vocabulary
    device: torch.device
    ids: tuple[str, ...]
    hotwords: tuple[tuple[str, ...], ...] = ()
    """Each utterance's own list."""
    seconds: tuple[float, ...] = ()
    """Each clip's length. A stream's is infinite."""

    def __len__(self) -> int:
        return len(self.ids)


class Scorer(ABC, Generic[State]):
    """Adds `weight` times a gain to a hypothesis for each token that it writes.

    A state is a tensor with one row per hypothesis, or (named) tuples of them, nested as you like.
    The search copies, reorders and drops the rows itself. Anything else inside a state, such as an
    object that holds lookup tables, is shared by all rows and passed along untouched.

    Methods return new tensors and leave their arguments as they are. Blank, a repeated CTC label
    and the end-of-text token never count as tokens. A scorer whose weight is 0 is never called.
    """

    kinds: ClassVar[tuple[str, ...]] = ("ctc", "transducer", "attention")
    """The kinds of model that it works with."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def prepare(self, setup: Setup) -> "Scorer[Any]":
        """The scorer that searches for `setup`. Called before any batch, and once more if a
        fallback tries both greedy and beam search.

        To build tables or take a model's default weight, return a new scorer and leave this one
        as it is, so that it can serve other models too.
        """
        return self

    @abstractmethod
    def start(self, batch: Batch) -> State:
        """The state of the empty transcript, one row per utterance."""

    @abstractmethod
    def gains(self, state: State, log_probs: Tensor) -> Tensor:
        """Each row's gain for each next token, in natural-log units; `-inf` bars a token.

        `log_probs` are this step's acoustic log-probabilities, `[rows, vocab]`. The result has
        that shape or broadcasts to it.
        """

    def advance(self, state: State, tokens: Tensor, log_probs: Tensor) -> State:
        """The state after `tokens`, which had the acoustic `log_probs`. Both are `[rows]`."""
        return state

    def close(self, state: State) -> Tensor | None:
        """Each row's gain if its transcript ends here, `[rows]`. None stands for 0."""
        return None

    def key(self, state: State) -> Tensor | None:
        """An integer for each row, `[rows]`, or None.

        Beam search keeps the best hypothesis of each key before it fills the beam by score. It
        also keeps the best with this scorer's closing gain, and the best without its gains.
        """
        return None

    def _advance_key(self, state: State, tokens: Tensor) -> Tensor | None:
        """An integer that is equal for rows to which `advance` gives the same, `[rows]`, or None.
        A CPU then advances only one of them."""
        return None

    def _on_common_tables(self, states: Sequence[State]) -> Sequence[State]:
        """Streams that were started apart share a batch only if their states share all that is
        not a tensor. A scorer that builds tables in `start` can arrange that here."""
        return states


class Rescorer(ABC):
    """Adds `weight` times a score of the whole text to each hypothesis that a search ends with."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def prepare(self, setup: Setup) -> "Rescorer":
        """As `Scorer.prepare`."""
        return self

    @abstractmethod
    def score(self, texts: Sequence[str]) -> Sequence[float]:
        """A score for each text, in natural-log units."""
