"""How late a stream's words come, and how often its text is taken back.

Delays run on the audio's clock, from where the model itself ends a word. They leave out compute
time, so they are the same on any machine.
"""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asrdecode.core.hypothesis import Word
from asrdecode.metrics.accuracy import Metrics


def _letters(words: Sequence[Word]) -> list[str]:
    """Punctuation that comes later does not make another word."""
    return ["".join(filter(str.isalnum, word.text)) for word in words]


class Delays:
    """Over all streams."""

    def __init__(self) -> None:
        self.seconds = {name: array("d") for name in ("emission", "final", "endpoint")}
        self.partials = self.revised = 0

    def state(self) -> dict[str, Any]:
        seconds = {name: found.tolist() for name, found in self.seconds.items()}
        return {"seconds": seconds, "partials": self.partials, "revised": self.revised}

    def include(self, state: Mapping[str, Any]) -> None:
        for name, found in state["seconds"].items():
            self.seconds[name].extend(found)
        self.partials += state["partials"]
        self.revised += state["revised"]

    def metrics(self) -> Metrics:
        metrics: Metrics = {
            f"{name}_delay_p{share}_ms": 1000 * float(np.percentile(found, share))
            if found
            else None
            for name, found in self.seconds.items()
            for share in (50, 95)
        }
        metrics["endpoints"] = len(self.seconds["endpoint"])
        metrics["revision_rate"] = 100 * self.revised / self.partials if self.partials else None
        return metrics


class Display:
    """The words that one stream shows and has not made final."""

    def __init__(self, totals: Delays) -> None:
        self.totals, self.last_end = totals, 0.0
        self.shown: list[tuple[str, float]] = []  # each with the time since which it has stood

    def update(
        self, final: Sequence[Word], partial: Sequence[Word], seconds: float, silence: bool
    ) -> None:
        """`silence` is whether that has made an endpoint after `final`."""
        totals, words = self.totals, _letters([*final, *partial])
        if self.shown:
            totals.partials += 1
            totals.revised += not " ".join(words).startswith(" ".join(x for x, _ in self.shown))
        since = [seconds] * len(words)
        for at, (new, (old, time)) in enumerate(zip(words, self.shown, strict=False)):
            if new == old:
                since[at] = time
        for word, first_shown in zip(final, since, strict=False):
            totals.seconds["emission"].append(max(first_shown - word.end, 0))
            totals.seconds["final"].append(max(seconds - word.end, 0))
            self.last_end = word.end
        if silence:
            totals.seconds["endpoint"].append(seconds - self.last_end)
        self.shown = list(zip(words, since, strict=True))[len(final) :]
