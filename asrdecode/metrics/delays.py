"""How late a stream's words come, and how often its text is taken back.

Delays run on the audio's clock, from where the model itself ends a word. They leave out compute
time, so they are the same on any machine.
"""

from array import array
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from asrdecode.core.hypothesis import Word
from asrdecode.metrics.accuracy import Metrics


def _letters(words: Sequence[Word]) -> list[str]:
    """Give the words without punctuation, which may come later and makes no other word."""
    return ["".join(filter(str.isalnum, word.text)) for word in words]


class Delays:
    """The delays and the revisions of all streams in a run."""

    def __init__(self) -> None:
        self.seconds = {name: array("d") for name in ("emission", "final", "endpoint")}
        self.partials = self.revised = self.unstable_words = 0

    def state(self) -> dict[str, Any]:
        """Give the counts as plain values, for `include`."""
        seconds = {name: delays.tolist() for name, delays in self.seconds.items()}
        counts = {"partials": self.partials, "revised": self.revised}
        return {"seconds": seconds, **counts, "unstable_words": self.unstable_words}

    def include(self, state: Mapping[str, Any]) -> None:
        """Add the counts of another part of the run."""
        for name, delays in state["seconds"].items():
            self.seconds[name].extend(delays)
        self.partials += state["partials"]
        self.revised += state["revised"]
        self.unstable_words += state["unstable_words"]

    def metrics(self) -> Metrics:
        metrics: Metrics = {}
        for name, delays in self.seconds.items():
            for percent in 50, 95:
                delay_ms = 1000 * float(np.percentile(delays, percent)) if delays else None
                metrics[f"{name}_delay_p{percent}_ms"] = delay_ms
        metrics["endpoints"] = len(self.seconds["endpoint"])
        metrics["revision_rate"] = 100 * self.revised / self.partials if self.partials else None
        words = len(self.seconds["final"])
        metrics["unstable_word_ratio"] = self.unstable_words / words if words else None
        return metrics


class Display:
    """The words that one stream shows and has not made final."""

    def __init__(self, totals: Delays) -> None:
        self.totals, self.last_end = totals, 0.0
        self.shown: list[tuple[str, float]] = []  # each with the time since which it has stood
        self.times: list[tuple[float, float]] = []  # of each final word: that, and when final

    def update(
        self, final: Sequence[Word], partial: Sequence[Word], seconds: float, silence: bool
    ) -> None:
        """Count an update that came at `seconds`. `silence` is whether it has that endpoint."""
        totals, words = self.totals, _letters([*final, *partial])
        if self.shown:
            totals.partials += 1
            if not " ".join(words).startswith(" ".join(word for word, _ in self.shown)):
                totals.revised += 1
            # As in Shangguan et al. (2020), all from the first word that changes are unstable.
            stable = takewhile(
                lambda pair: pair[0] == pair[1][0], zip(words, self.shown, strict=False)
            )
            totals.unstable_words += len(self.shown) - len(list(stable))
        since = [seconds] * len(words)
        for index, (new, (old, time)) in enumerate(zip(words, self.shown, strict=False)):
            if new == old:
                since[index] = time
        for word, first_shown in zip(final, since, strict=False):
            totals.seconds["emission"].append(max(first_shown - word.end, 0))
            totals.seconds["final"].append(max(seconds - word.end, 0))
            self.times.append((first_shown, seconds))
            self.last_end = word.end
        if silence:
            totals.seconds["endpoint"].append(seconds - self.last_end)
        self.shown = list(zip(words, since, strict=True))[len(final) :]
