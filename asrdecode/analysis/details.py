"""A run's commonest errors, and its n-best lists."""

import pandas as pd

from asrdecode.harness.folder import Run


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
