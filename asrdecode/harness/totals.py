"""A run's metrics, from nothing but its rows and times."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from asrdecode.core.result import FLAGS
from asrdecode.harness.folder import Row
from asrdecode.metrics.accuracy import Accuracy, row_counts
from asrdecode.metrics.confidence import Confidences
from asrdecode.metrics.delays import Delays
from asrdecode.metrics.scored_words import judged_confidences
from asrdecode.metrics.speed import Speed

_RETRY_REASONS = ("speech_bonus", "loop", "fallback", "grammar", "recut")  # shown even at 0


class Totals:
    def __init__(self, normalizer: str, has_old_confidence: bool = False) -> None:
        self.confidences = None if has_old_confidence else Confidences()
        self.accuracy, self.speed, self.delays = Accuracy(normalizer), Speed(), Delays()
        self.failed, self.faults = 0, Counter[str]()
        self.flagged = Counter(dict.fromkeys(FLAGS, 0))
        self.reasons = Counter(dict.fromkeys(_RETRY_REASONS, 0))

    def add_row(self, row: Row) -> Row:
        self.accuracy.include(row_counts(row), row["duration"])
        if self.confidences:
            self.confidences.include(judged_confidences(row, self.accuracy))
        self.failed += row["error"] is not None
        self.flagged.update(row["flags"])
        self.reasons.update(attempt["reason"] for attempt in row.get("attempts", ()))
        if row.get("fault"):
            self.faults[row["fault"]] += 1
        return row

    def add_times(self, times: Mapping[str, Any]) -> None:
        self.speed.include(times["speed"])
        self.delays.include(times["delays"])

    def times(self) -> dict[str, Any]:
        return {"speed": vars(self.speed), "delays": self.delays.state()}

    def scores(self) -> dict[str, Any]:
        """Give the metrics that need only the texts."""
        of_confidences = self.confidences.metrics() if self.confidences else {}
        return {**self.accuracy.metrics(), **of_confidences, "failed": self.failed}

    def metrics(self, chunk_ms: float | None, diagnosed: bool) -> dict[str, Any]:
        """Give all metrics of a decoded run. `chunk_ms` is that of a streamed one."""
        metrics = self.scores() | {f"flagged_{flag}": count for flag, count in self.flagged.items()}
        metrics["attempts"] = self.reasons.total()
        for reason, count in self.reasons.items():
            if reason != "first":
                metrics[f"attempts_{reason}"] = count
        if diagnosed:
            metrics |= {f"{name}_errors": self.faults[name] for name in ("search", "model")}
        metrics |= self.speed.metrics(chunks=bool(chunk_ms))
        return metrics | ({"chunk_ms": chunk_ms, **self.delays.metrics()} if chunk_ms else {})
