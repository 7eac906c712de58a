"""One of a question's `study.tables`, from its runs.

A table takes the runs of its `parts` that match `where`. Runs that agree on the keys `within` are a
group, whose first run is its baseline. `by` are the other labels, and `show` the measures. With
`compared_only`, a group of one run is left out.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from asrdecode import Sweep
from asrdecode.analysis.naming import setting_text
from asrdecode.analysis.rates import RATES

from .measures import MEASURES, broken, with_measures

Spec = Mapping[str, Any]


def build_table(sweep: Sweep, spec: Spec) -> pd.DataFrame:
    """Build a table. A measure with an interval also has the columns `_low` and `_high`."""
    within, labels = spec["within"], [*spec["within"], *spec["by"]]
    runs = with_measures(sweep)
    runs = runs.reindex(columns=list(dict.fromkeys([*labels, *runs, *spec["show"]])))
    if "parts" in spec:
        runs = runs[runs.index.str.partition("/").get_level_values(0).isin(spec["parts"])]
    for key, value in spec.get("where", {}).items():
        runs = runs[runs[key] == value]

    grouped = runs.groupby(within, sort=False, dropna=False)
    groups = [_compared(sweep, group, spec) for _, group in grouped]
    if spec.get("compared_only"):
        groups = [group for group in groups if len(group) > 1]
    table = pd.concat(sorted(groups, key=lambda group: in_order(runs[within[0]])[group.index[0]]))
    for metric in RATES.keys() & spec["show"]:
        table = table.join(sweep.intervals(metric)[["low", "high"]].add_prefix(f"{metric}_"))
    shown = (f"{name}{end}" for name in spec["show"] for end in ("", "_low", "_high"))
    return table.filter([*labels, "utterances", *shown]).reset_index(drop=True)


def as_markdown(table: pd.DataFrame, spec: Spec) -> str:
    labels = [*spec["within"], *spec["by"]]
    measures = [MEASURES[name][0] for name in spec["show"]]
    headings = [*(f"`{key}`" for key in labels), "Clips", *measures]
    rows = [headings, ["---"] * len(labels) + ["---:"] * (len(headings) - len(labels))]
    for _, row in table.iterrows():
        names = ["" if pd.isna(row[key]) else setting_text(row[key]) for key in labels]
        rows.append([*names, str(row["utterances"]), *(_cell(row, name) for name in spec["show"])])
    return "\n".join([spec["caption"], "", *(f"| {' | '.join(row)} |" for row in rows)])


def _compared(sweep: Sweep, group: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    baseline = group.index[0]
    for name in (name for name in spec["show"] if name.endswith("_change")):
        changes = sweep.compare(baseline, name.removesuffix("_change")).reindex(group.index)
        ends = {f"{name}_{end}": changes[end] for end in ("low", "high")}
        group = group.assign(**{name: changes["change"]}, **ends)
    if "broken" in spec["show"]:
        counts = [broken(sweep, run, baseline) for run in group.index[1:]]
        group = group.assign(broken=[None, *counts])
    rest = group.iloc[1:].sort_values(spec["by"], key=in_order, na_position="first")
    return pd.concat([group.iloc[:1], rest])


def in_order(labels: pd.Series) -> pd.Series:
    """A key for sorting: numbers by size, and names in the order of the experiment's file."""
    if labels.dtype.kind in "if":
        return labels
    return pd.Series(pd.factorize(labels)[0], labels.index)


def _cell(row: pd.Series, name: str) -> str:
    value, low, high = (row.get(name + end) for end in ("", "_low", "_high"))
    form = MEASURES[name][1]
    if pd.isna(value):
        return ""
    return f"{value:{form}}" + ("" if pd.isna(low) else f" [{low:{form}}, {high:{form}}]")
