"""A run word by word, and hypothesis by hypothesis."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from asrdecode.harness.folder import Row, Run
from asrdecode.metrics.accuracy import Accuracy
from asrdecode.metrics.alignment import GAP, Pair, align
from asrdecode.text.normalizers import Normalizer
from asrdecode.text.scripts import units


def alignment_table(run: Run) -> pd.DataFrame:
    accuracy = Accuracy(run.metrics["normalizer"])

    def words() -> Iterator[tuple[Any, ...]]:
        for row in run.rows():
            pairs = [] if row["text"] is None else accuracy.pairs(row)
            confidences = _confidences(row, pairs, accuracy.normalize)
            for place, pair in enumerate(pairs):
                confidence = next(confidences, None) if pair.written else None
                yield row["id"], place, pair.said, pair.written, pair.kind, confidence

    columns = ["id", "place", "reference", "output", "kind", "confidence"]
    return pd.DataFrame(words(), columns=columns).astype({"confidence": float})


def _confidences(row: Row, pairs: Sequence[Pair], normalize: Normalizer) -> Iterator[float]:
    """Yield the confidence of each written word, if the row has any.

    A normaliser may join and split words, so each takes that of the one that it aligns with.
    """
    parts, confidences = [], []
    for word in row.get("words", ()):
        for part in units(normalize(word["text"])):
            parts.append(part)
            confidences.append(word["confidence"])
    if not parts:
        return
    index = -1
    for part, written in align(parts, [pair.written for pair in pairs if pair.written]):
        index += part != GAP
        if written != GAP:
            yield confidences[max(index, 0)]


def commonest_errors(alignment: pd.DataFrame, top: int) -> pd.DataFrame:
    errors = alignment.loc[alignment["kind"] != "correct", ["kind", "reference", "output"]]
    counted = (
        errors.value_counts().reset_index().sort_values("kind", ascending=False, kind="stable")
    )
    return counted.groupby("kind").head(top).reset_index(drop=True)


def nbest_table(run: Run) -> pd.DataFrame:
    rows = []
    for row in run.rows():
        if row["error"]:
            continue
        only = {"text": row["pred_text"], "score": row.get("score"), "count": 1}
        for rank, hypothesis in enumerate(
            row.get("nbest") or [only | {"score_parts": row.get("score_parts", {})}]
        ):
            known = {key: hypothesis[key] for key in ("text", "score", "count")}
            parts = {f"score_{name}": part for name, part in hypothesis["score_parts"].items()}
            rows.append({"id": row["id"], "rank": rank, **known, **parts})
    return pd.DataFrame(rows)
