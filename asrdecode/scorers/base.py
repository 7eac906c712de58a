"""The scorer interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.core.heads import ALL_KINDS, HEADS, Encoded, Head, Kind
from asrdecode.core.vocabulary import Vocabulary

State = TypeVar("State")


@dataclass(frozen=True)
class Setup:
    """The model and the search that a part is about to serve, as its `prepare` gets them.

    Args:
        vocabulary: What each of the model's tokens writes.
        device: Where the search runs, and so where tables belong.
        kind: The kind of model: ctc, transducer or attention.
        greedy: Whether a choice is final, as in greedy search, sampling and a beam of 1.
        defaults: The weights that were calibrated for this family of models and this search.
        model: The `Model` itself.
        language: The language of all clips, if the recogniser was told one.
        search: The recogniser's own `Strategy`.
        load_model: Gives a second `Model` by a name that `model=` takes, or by a checkpoint. It is
            loaded once, runs where the first one does, and has its cache. A run records it, and
            books its encoder's time as encoding.
        recognizer: Makes a `Recognizer`, for a part that decodes with a second model.
        encoding: Gives a context in which time is booked as encoding, and not as search.
        scorers: The recogniser's scorers by name, as they were given to it.

    Examples:
        >>> setup = asrdecode.Setup(model.vocabulary, model.device, model.kind, greedy=False)
        >>> setup.head.frame_synchronous
        True
        >>> prepared = asrdecode.HotwordGraph(["Ann"]).prepare(setup)
    """

    vocabulary: Vocabulary
    device: torch.device
    kind: Kind
    greedy: bool
    defaults: Mapping[str, float] = field(default_factory=dict)
    model: Any = None
    language: str | None = None
    search: Any = None
    load_model: Any = None
    recognizer: Any = None
    encoding: Any = nullcontext
    scorers: Mapping[str, Any] = field(default_factory=dict)

    @property
    def head(self) -> type[Head]:
        """The class of this kind of head, whose `frame_synchronous` and `can_loop` describe it."""
        return HEADS[self.kind]


@dataclass(frozen=True)
class Batch:
    """What a scorer's or a guard's `start` may know about the utterances that are decoded together.

    Its length is their number.

    Args:
        vocabulary: What each of the model's tokens writes.
        device: Where the search runs, and so where a state belongs.
        ids: Each utterance's id.
        hotwords: Each utterance's own list of phrases.
        seconds: Each clip's length. A stream's is infinite.
        encoded: The encoder's output. It is None for a stream, whose frames have yet to come.
        languages: The language that each utterance is to be written in, or None if it is not known.
        utterances: Each `Utterance` itself, for its audio and its `fields`, but without what only
            scoring may see: its `text` and its `rare_words`.

    Examples:
        >>> batch = asrdecode.Batch(model.vocabulary, model.device, ids=("a", "b"))
        >>> len(asrdecode.LengthBonus().start(batch))
        2
    """

    vocabulary: Vocabulary
    device: torch.device
    ids: tuple[str, ...]
    hotwords: tuple[tuple[str, ...], ...] = ()
    seconds: tuple[float, ...] = ()
    encoded: Encoded | None = None
    languages: tuple[str | None, ...] = ()
    utterances: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)


class Step(NamedTuple):
    """What a scorer may know about the step that it scores. Tensors have a row per hypothesis.

    Args:
        log_probs: The model's log-probabilities of the next token, `[rows, vocab]`.
        frame: The frame that each row reads, `[rows]`. A stream counts from its last endpoint. An
            attention model reads no single frame, so for it this counts the steps.
        acoustic: The acoustic score of each row so far, `[rows]`. It is `-inf` for an empty slot.
        frame_seconds: The length of a frame, or 0 for an attention model.
        candidates: For a scorer with a `pre_beam_size`, the tokens to score, `[rows, size]`.

    Examples:
        >>> step = asrdecode.Step(torch.zeros(2, 5), torch.tensor([0, 4]), torch.zeros(2), 0.25)
        >>> step.seconds.tolist()
        [0.0, 1.0]
    """

    log_probs: Tensor
    frame: Tensor
    acoustic: Tensor
    frame_seconds: float
    candidates: Tensor | None = None

    @property
    def seconds(self) -> Tensor:
        """The time at which each row's frame starts, `[rows]`."""
        return self.frame * self.frame_seconds


class Respeller(Protocol):
    """Rewrites stretches of a finished text."""

    def find(self, text: str) -> list[tuple[int, int, str]]:
        """The start, the end and the new text of each stretch, in order."""

    def is_seam(self, text: str, index: int) -> bool:
        """Whether a stream may respell the parts before and from `index` apart."""


class Scorer(ABC, Generic[State]):
    """Adds `weight` times a gain, its score, to a hypothesis for each token that it writes.

    A state is a tensor with one row per hypothesis, or tuples, lists, dicts and dataclasses of
    them, nested as you like. The search copies, reorders and drops the rows itself. Anything else
    inside a state, such as an object that holds lookup tables, is shared by all rows, and
    `advance` must pass it along untouched.

    Methods return new tensors and leave their arguments as they are. Blank, a repeated CTC label
    and the end-of-text token never count as tokens. A scorer whose weight is 0 is never called.

    The idea of one interface for all searches is ESPnet's. In the field's terms, `gains` are
    scores, `advance` is the update of the state, and `close` is the final score.

    Args:
        weight: What its gains and its final score are multiplied by.

    Examples:
        >>> class NoStutter(asrdecode.Scorer):
        ...     def start(self, batch):
        ...         return torch.full((len(batch),), -1, device=batch.device)
        ...
        ...     def gains(self, state, log_probs):
        ...         tokens = torch.arange(log_probs.shape[1], device=log_probs.device)
        ...         return -(tokens == state[:, None]).float()
        ...
        ...     def advance(self, state, tokens, log_probs):
        ...         return tokens
        >>> recognizer = asrdecode.Recognizer(model, scorers={"stutter": NoStutter(weight=2)})
        >>> loss = recognizer.transcribe("call.wav").nbest[0].parts["stutter"]
    """

    kinds: ClassVar[tuple[str, ...]] = ALL_KINDS
    """The kinds of model that it works with."""
    can_stream: ClassVar[bool] = True
    """Whether it works in a stream, where it cannot know a clip's audio at the start."""
    pre_beam_size: int | None = None
    """For a costly scorer: `gains_at` is asked only about this many tokens a row, the best by the
    model and the other scorers. All other tokens are masked."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def prepare(self, setup: Setup) -> "Scorer[Any]":
        """Give the scorer that searches for `setup`. It is called before any batch, and once more
        if a fallback tries both greedy and beam search.

        To build tables or take a model's default weight, return a new scorer and leave this one
        as it is, so that it can serve other models too.
        """
        return self

    @abstractmethod
    def start(self, batch: Batch) -> State:
        """Give the state of the empty transcript, with one row per utterance."""

    def gains(self, state: State, log_probs: Tensor) -> Tensor:
        """Give each row's gain for each next token, in natural-log units; `-inf` masks a token.

        `log_probs` are this step's acoustic log-probabilities, `[rows, vocab]`. The result has
        that shape or broadcasts to it.
        """
        raise InputError(f"{type(self).__name__} must define gains or gains_at")

    def gains_at(self, state: State, step: Step) -> Tensor:
        """Define this in place of `gains` to see the step's frame, time and candidates too.

        With a `pre_beam_size`, the result has the shape of `step.candidates`.
        """
        return self.gains(state, step.log_probs)

    def advance(self, state: State, tokens: Tensor, log_probs: Tensor) -> State:
        """Give the state after `tokens`, which had the acoustic `log_probs`. Both are `[rows]`."""
        return state

    def advance_at(self, state: State, tokens: Tensor, log_probs: Tensor, frames: Tensor) -> State:
        """Define this in place of `advance` to see each token's frame too, counted as in `Step`."""
        return self.advance(state, tokens, log_probs)

    def delayed_gain(self, state: State) -> Tensor | None:
        """Give a further gain for the token that each row has just written, `[rows]`, or None.

        It is asked after pruning and `advance`, so it suits a score that is too costly to work out
        for every candidate. It counts from the next step on.
        """
        return None

    def close(self, state: State) -> Tensor | None:
        """Give each row's final score if its transcript ends here, `[rows]`. None stands for 0."""
        return None

    def key(self, state: State) -> Tensor | None:
        """Give an integer for each row, `[rows]`, or None.

        Beam search keeps the best hypothesis of each key before it fills the beam by score. It
        also keeps the best with this scorer's closing gain, and the best without its gains.
        """
        return None

    def advance_key(self, state: State, tokens: Tensor) -> Tensor | None:
        """Give an integer that is equal for rows to which `advance` gives the same, `[rows]`, or
        None. A CPU then advances only one of them."""
        return None

    def share_tables(self, states: Sequence[State]) -> Sequence[State]:
        """Put the states of streams that were started apart on common tables.

        Streams share a batch only if their states share all that is not a tensor, so this is for
        a scorer that builds tables in `start`.
        """
        return states

    def respeller(self, hotwords: Sequence[str]) -> Respeller | None:
        """Give what rewrites the finished text of an utterance with these hotwords, or None."""
        return None


class Rescorer(ABC):
    """Adds a score of the whole text to each hypothesis that a search ends with.

    This is n-best rescoring. Subclass it, define `score`, and list it among a recogniser's
    `scorers`. It runs as the first of the second passes, and so sees the whole beam, whatever
    `nbest` is. Its weighted score joins a hypothesis's before the length penalty, so for an
    attention model it is divided by the number of tokens. To rank by a score as it stands, or by
    the whole list as MBR does, write a `Pass`.

    Args:
        weight: What its scores are multiplied by.

    Examples:
        >>> class FewWords(asrdecode.Rescorer):
        ...     def score(self, texts):
        ...         return [-len(text.split()) for text in texts]
        >>> recognizer = asrdecode.Recognizer(model, scorers={"words": FewWords(0.5)})
        >>> loss = recognizer.transcribe("call.wav").nbest[0].parts["words"]
    """

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def prepare(self, setup: Setup) -> "Rescorer":
        """Give the rescorer that serves `setup`, as `Scorer.prepare` does for a scorer."""
        return self

    @abstractmethod
    def score(self, texts: Sequence[str]) -> Sequence[float]:
        """Give a score for each text, in natural-log units; `-inf` rules a text out."""
