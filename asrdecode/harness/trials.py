"""Trying every combination of some settings on a labelled set, and choosing the best.

`calibrate` and `tune` both choose here. They differ only in how a combination is decoded.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from asrdecode.core.errors import InputError, log
from asrdecode.metrics.accuracy import HIGHER_IS_BETTER

Settings = Mapping[str, Any]
Axes = Mapping[str, Sequence[Any]]  # the values to try for each key


@dataclass(frozen=True)
class Trial:
    """One combination of settings, and the metrics that it gave."""

    settings: Settings
    metrics: Mapping[str, Any]


@dataclass(frozen=True)
class Objective:
    """What makes one trial better than another.

    Args:
        metric: A key of metrics.json. A minus sign before it makes the highest value best, as it is
            anyway for recall and its like.
        budget: The false insertions per 100 utterances that are allowed beyond the first trial's.
    """

    metric: str = "wer"
    budget: float | None = None

    def allowed_false_insertions(self, trials: Sequence[Trial]) -> int | None:
        if self.budget is None:
            return None
        first = trials[0].metrics
        return first["hotword_false_insertions"] + int(self.budget * first["utterances"] / 100)

    def best(self, trials: Sequence[Trial]) -> Trial:
        """Choose the best trial within the budget. Ties go to the lower WER, then to the first."""
        trials_allowed = trials
        if (allowed := self.allowed_false_insertions(trials)) is not None:
            trials_allowed = [
                trial for trial in trials if trial.metrics["hotword_false_insertions"] <= allowed
            ]
        return min(trials_allowed, key=self.loss)

    def loss(self, trial: Trial) -> tuple[float, float]:
        key = self.metric.removeprefix("-")
        if not isinstance(value := trial.metrics.get(key), int | float):
            raise InputError(f"objective={self.metric}, but the dev set gives no such number")
        maximise = self.metric.startswith("-") or key in HIGHER_IS_BETTER
        return -value if maximise else value, trial.metrics["wer"] or 0


def combinations(axes: Axes) -> list[Settings]:
    points = dict.fromkeys(product(*axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in points]


def choose(
    name: str,
    points: Sequence[Settings],
    measure: Callable[[Sequence[Settings]], Iterable[Mapping[str, Any]]],
    objective: Objective,
) -> tuple[tuple[Trial, ...], Trial]:
    """Give the trial of each point and the best, and warn where the choice is in doubt.

    Args:
        name: What the settings belong to, for warnings.
        points: The combinations to try.
        measure: It decodes the set with every point, and gives each one's metrics.
        objective: What is best.
    """
    trials = tuple(map(Trial, points, measure(points)))
    best = objective.best(trials)
    if len(trials) > 1 and len(set(map(objective.loss, trials))) == 1:
        log.warning(f"{name}: all the values that were tried do equally well, so the first is kept")
        return trials, best
    for key, value in best.settings.items():
        if _is_at_an_end(value, {point[key] for point in points if key in point}):
            log.warning(f"{name}: {key}={value} is at the end of the values that were tried")
    return trials, best


def _is_at_an_end(value: Any, tried: set[Any]) -> bool:
    """Whether a number is the least or the greatest of three or more, so a better may lie beyond.

    Zero turns a part off, and so has nothing beyond it.
    """
    try:
        number, numbers = float(value), set(map(float, tried))
    except ValueError:
        return False
    return len(numbers) > 2 and number != 0 and number in (min(numbers), max(numbers))
