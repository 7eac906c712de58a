"""The guard interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from torch import Tensor

from asrdecode.scorers.base import Batch, Setup

State = TypeVar("State")


class Cut(NamedTuple):
    """The place where a guard shortened a transcript, or began to doubt it.

    Args:
        kept: The tokens before that place.
        removed: The tokens after it.
        rewarded_by: The names of the scorers that gained by the removed tokens.

    Examples:
        >>> cut = asrdecode.Cut(kept=[4, 7], removed=[7, 7, 7])
        >>> len(cut.removed)
        3
    """

    kept: Sequence[int]
    removed: Sequence[int]
    rewarded_by: frozenset[str] = frozenset()


class Evidence(NamedTuple):
    """What a guard's `is_silent` knows of a clip that has been searched.

    Args:
        seconds: The clip's length.
        no_speech_prob: The probability that it holds no speech, if the model gives one.
        mean_log_prob: The mean acoustic log-probability of the best transcript's tokens.
        has_voice: Runs the voice activity detector, and says whether it finds a voice.

    Examples:
        >>> music = asrdecode.Evidence(5.0, 0.9, -0.8, has_voice=lambda: False)
        >>> asrdecode.AudioGuard().is_silent(music)
        True
    """

    seconds: float
    no_speech_prob: float | None
    mean_log_prob: float
    has_voice: Callable[[], bool]


class Guard(ABC, Generic[State]):
    """Watches each hypothesis for loops, and may mask its next tokens or stop it.

    Subclass it and define `start` and `advance`, and any of `gains`, `stops`, `keep` and
    `is_silent`. Its state is like a scorer's: tensors with one row per hypothesis, which the search
    copies and reorders. A guard never sees blank, the end of text or a timestamp token.

    Examples:
        >>> class FiveTokens(asrdecode.Guard):
        ...     def start(self, batch):
        ...         return torch.zeros(len(batch), device=batch.device)
        ...
        ...     def advance(self, state, tokens, seconds):
        ...         return state + 1
        ...
        ...     def stops(self, state):
        ...         return state >= 5
        >>> result = asrdecode.Recognizer(whisper, guard=FiveTokens()).transcribe("call.wav")
        >>> len(result.nbest[0].tokens) <= 5
        True
    """

    kinds: ClassVar[tuple[str, ...]] = ("transducer", "attention")
    """The kinds of model that it works with."""

    def prepare(self, setup: Setup) -> "Guard[Any]":
        """Give the guard that serves `setup`, as `Scorer.prepare` does for a scorer."""
        return self

    @abstractmethod
    def start(self, batch: Batch) -> State:
        """Give the state of the empty transcript, with one row per utterance."""

    @abstractmethod
    def advance(self, state: State, tokens: Tensor, seconds: Tensor) -> State:
        """Give the state after `tokens`, `[rows]`, which were written `seconds` into the clip.

        Only a transducer has such a time while it writes. For an attention model, `seconds` is 0.
        """

    def gains(self, state: State, log_probs: Tensor) -> Tensor:
        """Give a score for each next token, as `Scorer.gains` does, with a weight of 1.

        It is called only if a subclass has its own.
        """
        return log_probs.new_zeros(())

    def stops(self, state: State) -> Tensor | None:
        """Say whether each row must stop now, `[rows]`. None stands for no row.

        Beam search drops such a hypothesis, or ends with it if it leads the beam.
        """
        return None

    def keep(self, tokens: Sequence[int], log_probs: Sequence[float], seconds: float) -> int:
        """Say how many tokens stay of a transcript that this guard or the token limit stopped.

        `log_probs` are acoustic, and `seconds` is the clip's length.
        """
        return len(tokens)

    def trust(self, tokens: Sequence[int]) -> int:
        """Say how many tokens are beyond doubt in a best transcript that ended by itself.

        The rest stays too, unless a second search from there finds other speech in its place.
        """
        return len(tokens)

    def resume_guard(self, cuts: Sequence[Cut]) -> "Guard[Any] | None":
        """Give the guard for a second search, in which each row goes on from its cut, or None to
        leave the transcripts as they were cut."""
        return None

    def is_silent(self, evidence: Evidence) -> bool | None:
        """Say whether nothing is said in a clip that has been searched. None is no opinion.

        A CTC model asks a guard only this.
        """
        return None

    def defines(self, method: str) -> bool:
        """Say whether this guard overrides `method`. Work for one that it does not is skipped."""
        return getattr(type(self), method) is not getattr(Guard, method)
