"""How well words' confidences tell which of them are right."""

from array import array
from collections.abc import Iterable

import numpy as np

from asrdecode.metrics.accuracy import Metrics

CONFIDENCE_METRICS = ("confidence_auc", "confidence_nce", "confidence_ece")
BINS = 10  # of equal width, for the calibration error and the reliability diagram
_SCLITES_LEAST = 1e-7  # by which it keeps a confidence from 0 and from 1


class Confidences:
    """The confidences of a run's scored words, and whether each was right."""

    def __init__(self) -> None:
        self.values, self.right = array("f"), array("b")  # five bytes for a word

    def include(self, judged: Iterable[tuple[float, bool]]) -> None:
        for confidence, is_right in judged:
            self.values.append(confidence)
            self.right.append(is_right)

    def metrics(self) -> Metrics:
        """Give the measures. One that has nothing to be measured on is None."""
        decimals = np.array(self.values, float).round(7)  # so that 0.9 is in its own bin again
        values = Measures(decimals, np.array(self.right, bool))()
        pairs = zip(CONFIDENCE_METRICS, values, strict=True)
        return {name: None if np.isnan(value) else float(value) for name, value in pairs}


class Measures:
    """The three measures of some words, under any weights, such as a bootstrap draws.

    An optional word that was left out has the confidence NaN. As in sclite, NCE takes it as sure
    and right. The other two measures do not count it.
    """

    def __init__(self, confidence: np.ndarray, right: np.ndarray) -> None:
        self.is_written = ~np.isnan(confidence)
        confidence = np.where(self.is_written, confidence, 1)
        self.confidence, self.right = confidence, right
        self.rank = np.unique(confidence, return_inverse=True)[1]
        self.bin = bin_of(confidence)
        # Another system's confidences may be scores of any size, which can only be ranked.
        self.are_probabilities = bool(((confidence >= 0) & (confidence <= 1)).all())
        clipped = confidence.clip(_SCLITES_LEAST, 1 - _SCLITES_LEAST)
        self.log_loss = -np.log(np.where(right, clipped, 1 - clipped))

    def __call__(self, weights: np.ndarray | None = None) -> tuple[float, float, float]:
        """Give AUC, NCE and ECE. The first two are NaN unless some words are right and some not."""
        weights = np.ones(len(self.right)) if weights is None else weights
        written = weights * self.is_written
        is_mixed = written @ self.right > 0 and written @ ~self.right > 0
        return (
            self._auc(written) if is_mixed else np.nan,
            self._nce(weights) if is_mixed and self.are_probabilities else np.nan,
            self._ece(written) if written.any() and self.are_probabilities else np.nan,
        )

    def _auc(self, weights: np.ndarray) -> float:
        """Give how often a right word has a higher confidence than a wrong one. A tie is half."""
        right, wrong = (np.bincount(self.rank, weights * are) for are in (self.right, ~self.right))
        return right @ (wrong.cumsum() - wrong / 2) / (right.sum() * wrong.sum())

    def _nce(self, weights: np.ndarray) -> float:
        """Give the share of the entropy of right and wrong that the confidences take away."""
        counts = np.array([weights @ self.right, weights @ ~self.right])
        return 1 + weights @ self.log_loss / (counts @ np.log(counts / counts.sum()))

    def _ece(self, weights: np.ndarray) -> float:
        """Give the mean distance between a bin's confidence and its share of right words."""
        excess = np.bincount(self.bin, weights * (self.confidence - self.right))
        return np.abs(excess).sum() / weights.sum()


def bin_of(confidence: np.ndarray) -> np.ndarray:
    return (confidence * BINS).clip(0, BINS - 1).astype(int)
