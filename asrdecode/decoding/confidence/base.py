"""The interface of a confidence estimator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import WordEvidence
from asrdecode.scorers.base import Setup


class ConfidenceEstimator(ABC):
    """Turns what the search knew of each word into the probability that the word is right.

    It is asked after every search, offline and streamed, and changes no transcript.

    Examples:
        >>> import math
        >>> class Acoustic(asrdecode.ConfidenceEstimator):
        ...     def estimate(self, words):
        ...         return [math.exp(word.log_prob) for word in words]
        >>> result = asrdecode.Recognizer(model, confidence=Acoustic()).transcribe("call.wav")
    """

    def prepare(self, setup: Setup) -> "ConfidenceEstimator":
        """Give the estimator that serves `setup`, as `Scorer.prepare` does for a scorer."""
        return self

    @abstractmethod
    def estimate(self, words: Sequence[WordEvidence]) -> Sequence[float]:
        """Give a probability for each of some words in a row. There is at least one."""


def checked_estimates(estimator: ConfidenceEstimator, words: Sequence[WordEvidence]) -> list[float]:
    """Ask an estimator, and refuse an answer that is not a probability for each word."""
    estimates = list(map(float, estimator.estimate(words))) if words else []
    if len(estimates) != len(words) or not all(0 <= estimate <= 1 for estimate in estimates):
        raise InputError(
            f"{type(estimator).__name__}.estimate gave {estimates} for {len(words)} words; it must "
            "give a number from 0 to 1 for each"
        )
    return estimates
