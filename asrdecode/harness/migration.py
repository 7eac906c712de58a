"""What earlier releases stored in a run's folder, in today's form. No other module knows them.

Only what follows from the stored files is added. A measure that a run lacks stays absent.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from asrdecode.metrics.accuracy import Accuracy, other_counts

Record = dict[str, Any]


def migrated_provenance(provenance: Record) -> Record:
    """Add the `command` where only its overrides were kept."""
    if "overrides" in provenance and "command" not in provenance:
        name = "score" if "hypotheses_hash" in provenance else "run"
        overrides = (re.sub(r"='([\w./-]+)'$", r"=\1", text) for text in provenance["overrides"])
        provenance["command"] = ["asrdecode", name, *overrides]
    return provenance


def migrated_rows(rows: Iterable[Record], normalizer: str) -> Iterator[Record]:
    """Add each row's `counts`, each hypothesis's `count`, and each attempt's `reason`."""
    accuracy = None
    for row in rows:
        if "counts" not in row:
            accuracy = accuracy or Accuracy(normalizer)
            row["counts"] = other_counts(accuracy.count_row(row))
        for hypothesis in row.get("nbest", ()):
            hypothesis.setdefault("count", 1)
        pieces_begun = set()
        for attempt in row.get("attempts", ()):  # only a fallback's were kept
            start = attempt.setdefault("start", 0.0)
            attempt.setdefault("reason", "fallback" if start in pieces_begun else "first")
            attempt.setdefault("end", None)
            pieces_begun.add(start)
        yield row
