"""Intervals and paired tests for rates, from counts in independent groups of utterances.

Counts are `[groups, 2]`, and a rate is the first column's sum over the second's.
"""

from functools import lru_cache

import numpy as np

DRAWS = 10_000
_FEWEST_GROUPS = 5  # with anything to measure, for an interval
_MOST_GROUPS = 1000  # more are pooled at random, which keeps them independent


def interval(counts: np.ndarray, baseline: np.ndarray | None = None) -> np.ndarray:
    """Give the rate in percent, or its change from `baseline`, and the ends of its 95% interval.

    It is a symmetric bootstrap-t. Percentile and BCa intervals cover only 92% with ten speakers.
    A rate's is of its log: where a few groups hold most errors, the truth may lie far above the
    rate but not far below, and a plain symmetric interval would reach down to zero.
    """
    both = _pooled(counts if baseline is None else np.hstack([counts, baseline]))
    [value], [error] = _estimates(np.ones((1, len(both))), both)
    if np.isnan(value) or np.count_nonzero(both[:, 1]) < _FEWEST_GROUPS:
        return np.array([100 * value, np.nan, np.nan])
    if baseline is None and not value:  # the rule of three
        return 100 * np.array([0, 0, 3 / both[:, 1].sum()])
    if not error:
        return 100 * np.array([value, value, value])
    values, errors = _estimates(_weights(len(both)), both)
    if baseline is not None:
        reach = _reach(values - value, errors, error)
        return 100 * np.array([value, value - reach, value + reach])
    values = values.clip(min=0.5 / both[:, 1].sum())
    reach = _reach(np.log(values / value), errors / values, error / value)
    return 100 * value * np.exp([0, -reach, reach])


def _reach(changes: np.ndarray, errors: np.ndarray, error: float) -> float:
    """Give half the interval's width, from the draws' changes and standard errors.

    Where few groups have an error, a draw may hold none of them, and so have no spread.
    """
    pivots = np.abs(changes) / np.where(errors > 1e-3 * error, errors, error)
    return max(float(np.nanquantile(pivots, 0.95)), 1.96) * error


def p_value(counts: np.ndarray, baseline: np.ndarray) -> float:
    """Give how often the change is as large, either way, if groups swap outputs at random."""
    if not (counts[:, 1].any() and baseline[:, 1].any()):
        return np.nan
    shares = _pooled(counts[:, 0] / counts[:, 1].sum() - baseline[:, 0] / baseline[:, 1].sum())
    as_large = np.abs(_signs(len(shares)) @ shares) >= abs(shares.sum()) - 1e-12
    return (1 + as_large.sum()) / (1 + len(as_large))


def holm(p: np.ndarray) -> np.ndarray:
    """Adjust p-values so that the level holds for all the tests together. NaN is no test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _estimates(weights: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rate or change, and its standard error, for each weighting of the groups."""
    size = counts.shape[1]
    products = (counts[:, :, None] * counts[:, None]).reshape(-1, size * size)
    sums, squares = np.hsplit(weights @ np.hstack([counts, products]), [size])
    wholes = np.where(sums[:, 1::2] > 0, sums[:, 1::2], np.nan)
    signs = np.array([1, -1])[: size // 2]  # a baseline's rate is taken off
    rates = sums[:, ::2] / wholes
    slopes = np.stack([signs / wholes, -signs * rates / wholes], 2).reshape(-1, size)
    variances = np.einsum("di,dij,dj->d", slopes, squares.reshape(-1, size, size), slopes)
    return rates @ signs, np.sqrt(variances.clip(min=0))


def _pooled(counts: np.ndarray) -> np.ndarray:
    if len(counts) <= _MOST_GROUPS:
        return counts
    shuffled = counts[np.random.default_rng(0).permutation(len(counts))]
    return np.add.reduceat(shuffled, np.arange(_MOST_GROUPS) * len(counts) // _MOST_GROUPS)


@lru_cache(maxsize=2)
def _weights(groups: int) -> np.ndarray:
    """Give how often each draw holds each group."""
    picks = np.random.default_rng(0).integers(groups, size=(DRAWS, groups))
    picks += groups * np.arange(DRAWS)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(DRAWS, groups).astype(float)


@lru_cache(maxsize=2)
def _signs(groups: int) -> np.ndarray:
    return np.random.default_rng(1).choice([-1.0, 1.0], size=(DRAWS, groups))
