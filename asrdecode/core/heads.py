"""What a search asks of each kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor


class Encoded(NamedTuple):
    frames: Tensor  # [batch, time, features]
    lengths: Tensor  # [batch], the frames that hold audio


class CtcHead:
    """A model whose encoded frames are log-probabilities over the vocabulary, in float32."""

    blank: int


class TransducerHead(ABC):
    blank: int
    durations: tuple[int, ...] = (0,)
    """The frames that a step can move on. An RNN-T is a TDT whose only duration is 0."""

    @abstractmethod
    def start_predictor(self, rows: int) -> tuple[Tensor, Any]:
        """The predictor's output and state before any token. Rows come first in every tensor."""

    @abstractmethod
    def predict(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        """The predictor's output and state after `tokens`, `[rows]`."""

    @abstractmethod
    def joint(self, frames: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """Float32 log-probabilities of tokens, `[rows, vocab]`, and of `durations`."""


class Decoder(ABC):
    """An attention decoder that has read one batch's audio and prompts.

    Its cache is a state whose tensors are `[batch, ...]`.
    """

    eos: int
    token_limits: Tensor  # [batch], the tokens that fit after each prompt
    max_steps: int  # no limit is higher, whatever the batch
    languages: Sequence[str | None] = ()  # of each utterance's speech, as told or as detected
    first_timestamp: int | None = None  # if it writes timestamps: they are this token and all above

    @abstractmethod
    def start(self, beam: int) -> tuple[Any, Tensor]:
        """A cache for `beam` hypotheses per utterance, and the tokens to feed it first."""

    @abstractmethod
    def step(self, cache: Any, tokens: Tensor) -> tuple[Any, Tensor]:
        """Feed `tokens`, `[batch, beam]`; get float32 log-probabilities, `[batch, beam, vocab]`."""

    @abstractmethod
    def reorder(self, cache: Any, parents: Tensor) -> Any:
        """Make each slot go on from the slot that `parents`, `[batch, beam]`, names."""

    @abstractmethod
    def keep(self, cache: Any, utterances: Tensor) -> Any:
        """Drop all other utterances from the cache."""

    @abstractmethod
    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """The frames at which each token of a finished transcript starts and ends."""

    def no_speech_probs(self) -> list[float] | None:
        """How likely each utterance is to hold no speech, from a model that can tell."""
        return None


class AttentionHead(ABC):
    @abstractmethod
    def decoder(self, encoded: Encoded, prompts: Sequence["Prompt"]) -> Decoder:
        """Read a batch."""


class Prompt(NamedTuple):
    """What an attention model is told about an utterance."""

    language: str | None = None
    context: str = ""
    earlier: tuple[int, ...] = ()  # what it wrote for the windows before this one
    timestamps: bool = False
