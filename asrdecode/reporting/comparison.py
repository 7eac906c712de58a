"""The table that a paper has: methods down, datasets across, grouped by model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import pandas as pd

from asrdecode.analysis.naming import setting_text
from asrdecode.analysis.rates import RATES
from asrdecode.analysis.sweep import Sweep
from asrdecode.core.errors import InputError, check_choice
from asrdecode.metrics.accuracy import HIGHER_IS_BETTER
from asrdecode.reporting.blocks import Cell, Table

_HEADINGS = {"wer": "WER", "cer": "CER", "u_wer": "U-WER", "b_wer": "B-WER", "rtfx": "RTFx"}
_HEADINGS |= {"orc_wer": "ORC-WER", "mimo_wer": "MIMO-WER"}
INCOMPLETE = "\N{DAGGER}"
_PAGE_CHARACTERS, _LONGEST_NAME = 84, 44

_Names = tuple[str, ...]  # of a row or a column


class _Column(NamedTuple):
    heading: str
    cells: list[Cell]


class Layout(NamedTuple):
    """What the table shows. Rows and columns are model, method, dataset, or a varied setting."""

    rows: Sequence[str]
    columns: Sequence[str]
    metrics: Sequence[str]


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[-(most // 2 - 1) :]}"


def comparison(sweep: Sweep, layout: Layout, baseline: str | None) -> Iterator[Table]:
    """Yield the table, split where it would be wider than a page.

    With several names in `layout.rows`, the first makes groups of rows.
    """
    runs = _runs_by_cell(sweep, layout)
    group_keys = 1 if len(layout.rows) > 1 else 0
    datasets = {(place, sweep.reference_sets[run]) for (_, place), run in runs.items()}
    if len(datasets) > len(dict(datasets)) and "dataset" not in layout.rows:
        layout = layout._replace(
            rows=[*layout.rows, "dataset"]
        )  # or a column would mix them unseen
        runs = _runs_by_cell(sweep, layout)
    rows, places = (list(dict.fromkeys(side)) for side in zip(*runs, strict=True))
    order = list(dict.fromkeys(row[:group_keys] for row in rows))
    rows.sort(key=lambda row: order.index(row[:group_keys]))
    groups = ["".join(row[:group_keys]) for row in rows]
    labels = [shortened(", ".join(row[group_keys:])) for row in rows]
    starred = {metric: _significant(sweep, metric, baseline) for metric in layout.metrics}

    columns = []
    for place, metric in product(places, layout.metrics):
        heading = shortened(", ".join(place), 20)
        if len(layout.metrics) > 1 or not place:
            heading = f"{heading} {_measure(metric)}".strip()
        names = [runs.get((row, place)) for row in rows]
        columns.append(_Column(heading, _cells(sweep, metric, names, groups, starred[metric])))

    caption = _caption(sweep, layout, baseline, grouped=len(order) > 1)
    titled = dict.fromkeys(groups) if len(order) > 1 else ()
    sections = {groups.index(group): shortened(group or "other systems") for group in titled}
    label_heading = ", ".join(layout.rows[group_keys:]).capitalize()
    for number, page in enumerate(_pages(columns, max(map(len, labels))), start=1):
        headings, cells = zip(*page, strict=True)
        lines = [[Cell(label), *rest] for label, *rest in zip(labels, *cells, strict=True)]
        name = "comparison" if number == 1 else f"comparison-{number}"
        yield Table(name, caption, [label_heading, *headings], lines, 1, sections)


def _runs_by_cell(sweep: Sweep, layout: Layout) -> dict[tuple[_Names, _Names], str]:
    """Check the layout, and give the run that stands in each row and column."""
    settings = sweep.runs[sweep.settings].map(setting_text)
    names = settings.loc[sweep.names.index].assign(**sweep.names)
    for side, keys in ("rows", layout.rows), ("columns", layout.columns):
        for key in keys:
            check_choice(f"each of {side}", key, list(names))
    for metric in layout.metrics:
        check_choice("each of metrics", metric, {*sweep.runs.select_dtypes("number"), *RATES})
    runs: dict[tuple[_Names, _Names], str] = {}
    for run, values in names.iterrows():
        cell = tuple(values[[*layout.rows]]), tuple(values[[*layout.columns]])
        if runs.setdefault(cell, run) != run:
            raise InputError(
                f"the runs {runs[cell]} and {run} would share a cell; add what tells them "
                "apart to rows or columns"
            )
    return runs


def _cells(
    sweep: Sweep, metric: str, runs: list[str | None], groups: list[str], starred: set[str]
) -> list[Cell]:
    """Give a column's cells, with the best of each group in bold."""
    group_of_run = {run: group for run, group in zip(runs, groups, strict=True) if run is not None}
    values = sweep.runs.reindex(index=list(group_of_run), columns=[metric])[metric]
    values = values.astype(float).round(2).dropna()
    best = best_runs(sweep, values, metric, group_of_run)
    marks = dict.fromkeys(starred, "*") | dict.fromkeys(sweep.missing_clips, INCOMPLETE)
    return [
        Cell(f"{values[run]:.2f}", marks.get(run, ""), best=run in best)
        if run is not None and run in values
        else Cell("--")
        for run in runs
    ]


def best_runs(
    sweep: Sweep, values: pd.Series, metric: str, groups: Mapping[str, str] | None = None
) -> set[str]:
    """Give the best of each group's runs on the same clips. Where all are equal, none is."""
    values = values.drop(list(sweep.missing_clips), errors="ignore")
    keys = [f"{sweep.reference_sets[run]} {groups[run] if groups else ''}" for run in values.index]
    rivals = values.groupby(pd.Series(keys, values.index))
    best = rivals.transform("max" if metric in HIGHER_IS_BETTER else "min")
    return set(values.index[(values == best) & (rivals.transform("nunique") > 1)])


def incomplete_note(sweep: Sweep) -> str:
    """Explain the mark of the runs that lack clips, if there are any."""
    if not (counts := sorted(set(sweep.missing_clips.values()))):
        return ""
    clips = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    return (
        f" {INCOMPLETE} marks a run that has no output for {clips} of the clips that others have."
        " They count as deletions, so its rates are not ranked."
    )


def _measure(metric: str) -> str:
    return _HEADINGS.get(metric, metric.replace("_", " "))


def _pages(columns: list[_Column], label_width: int) -> Iterator[list[_Column]]:
    page, room = list[_Column](), _PAGE_CHARACTERS - label_width
    for column in columns:
        width = max(len(column.heading), 6) + 3
        if page and width > room:
            yield page
            page, room = [], _PAGE_CHARACTERS - label_width
        page.append(column)
        room -= width
    yield page


def _significant(sweep: Sweep, metric: str, baseline: str | None) -> set[str]:
    """Give the runs that differ from their baselines, where the table shows the rates tested."""
    if metric not in RATES or metric not in sweep.runs or sweep.runs[metric].isna().all():
        return set()
    changes = sweep.compare(baseline, metric)
    on_all_clips = ~changes["baseline"].isin(list(sweep.missing_clips))
    return set(changes.index[(changes["p_holm"] < 0.05) & on_all_clips])


def _caption(sweep: Sweep, layout: Layout, baseline: str | None, grouped: bool) -> str:
    models, normalizers = sweep.names["model"].unique(), sweep.runs["normalizer"].dropna().unique()
    caption = " and ".join(map(_measure, layout.metrics))
    if len(models) == 1 and models[0]:
        caption += f" of {models[0]}"
    caption += f", with rates in percent (normalizer={', '.join(normalizers)})."
    if bases := sweep.names["method"][list(sweep.baselines(baseline).values())].unique().tolist():
        several_sets = "dataset" in layout.rows and sweep.names["dataset"].nunique() > 1
        against = " or ".join(map(shortened, bases)) if len(bases) < 3 else "the group's first row"
        caption += f" The best of each column{' and group' if grouped else ''}"
        caption += ", among runs on the same clips, is bold." if several_sets else " is bold."
        caption += f" A star marks a difference from {against} at p < 0.05."
    caption += incomplete_note(sweep)
    shared = {
        sweep.names["dataset"][name]: clips
        for name, run in sweep.finished.items()
        if (clips := run.config.get("shared_clips"))
    }
    for dataset, clips in shared.items():
        caption += f" {dataset} is not held out: the development set has {clips} of its clips."
    return caption


def tuned_values(sweep: Sweep) -> Iterator[Table]:
    """Yield the table of what `tune` chose for each run, if it chose anything."""
    rows = []
    for run, names in sweep.names.iterrows():
        for setting in sweep.finished[run].config.get("tuned", ()):
            key, _, value = setting.partition("=")
            rows.append([*(Cell(shortened(name, 24)) for name in names), Cell(key), Cell(value)])
    if rows:
        headings = ["Model", "Method", "Dataset", "Setting", "Value"]
        yield Table("tuned", "The values that were chosen on development data.", headings, rows, 4)
