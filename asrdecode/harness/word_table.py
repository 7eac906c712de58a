"""A run's rows as a table with a row for each word."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from asrdecode.metrics.accuracy import Accuracy
from asrdecode.metrics.scored_words import merged, scored_words, written_words

_TEXTS = ["id", "place", "written", "output", "reference", "kind"]
_NUMBERS = ["start", "end", "confidence"]


def word_table(rows: Iterable[Mapping[str, Any]], normalizer: str, is_old: bool) -> pd.DataFrame:
    """Give the table. The confidences of a run that `is_old` are put where they belong today."""
    accuracy = Accuracy(normalizer)
    table = pd.DataFrame([word for row in rows for word in _words(row, accuracy)])
    table = table.reindex(columns=list(dict.fromkeys([*_TEXTS, *_NUMBERS, "alternatives", *table])))
    table = table.astype(dict.fromkeys(_NUMBERS, float))
    if is_old:
        with np.errstate(divide="ignore"):
            return table.assign(log_prob=np.log(table["confidence"]), confidence=np.nan)
    return table


def _words(row: Mapping[str, Any], accuracy: Accuracy) -> Iterator[dict[str, Any]]:
    evidence = row.get("evidence", {})
    stored = [
        {**word, **{name: values[place] for name, values in evidence.items()}}
        for place, word in enumerate(written_words(row))
    ]
    for place, word in enumerate(scored_words(row, accuracy)):
        details = dict(merged(stored[word.places.start : word.places.stop]))
        texts = row["id"], place, details.pop("text", ""), word.output, word.reference, word.kind
        details["alternatives"] = dict(details.get("alternatives", {}))
        yield dict(zip(_TEXTS, texts, strict=True)) | details
