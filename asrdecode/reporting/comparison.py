"""The table that a paper has: methods down, datasets across, grouped by model."""

from collections.abc import Iterator, Sequence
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
_PAGE_CHARACTERS, _LONGEST_NAME = 84, 44


class Layout(NamedTuple):
    """Each field has names: model, method, dataset, or a setting in which the runs differ."""

    rows: Sequence[str]
    columns: Sequence[str]
    metrics: Sequence[str]


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[-(most // 2 - 1) :]}"


def comparison(sweep: Sweep, layout: Layout, baseline: str | None) -> Iterator[Table]:
    """It is split where it would be wider than a page. The first of several `rows` makes groups."""
    names = (
        sweep.runs[sweep.settings].map(setting_text).loc[sweep.names.index].assign(**sweep.names)
    )
    for key, given in zip(("rows", "columns"), layout, strict=False):
        for name in given:
            check_choice(f"each of {key}", name, list(names))
    for metric in layout.metrics:
        check_choice("each of metrics", metric, {*sweep.runs.select_dtypes("number"), *RATES})
    places = {
        name: tuple(tuple(own[[*keys]]) for keys in layout[:2]) for name, own in names.iterrows()
    }
    if len(runs := {place: name for name, place in places.items()}) < len(places):
        first = next(name for name, place in places.items() if runs[place] != name)
        raise InputError(
            f"the runs {first} and {runs[places[first]]} would share a cell; add what tells them "
            "apart to rows or columns"
        )
    rows, across = (list(dict.fromkeys(side)) for side in zip(*runs, strict=True))
    grouped = len(layout.rows) > 1
    groups = list(dict.fromkeys(row[0] for row in rows)) if grouped else [""]
    rows.sort(key=lambda row: groups.index(row[0]) if grouped else 0)
    labels = [shortened(", ".join(row[grouped:])) for row in rows]
    stars = {metric: _significant(sweep, metric, baseline) for metric in layout.metrics}

    columns = {}
    for place, metric in product(across, layout.metrics):
        own = pd.Series([runs.get((row, place)) for row in rows])
        values = own.map(sweep.runs[metric]).astype(float).round(2)
        rivals = values.groupby([row[0] if grouped else "" for row in rows])
        best = values == rivals.transform("max" if metric in HIGHER_IS_BETTER else "min")
        best &= rivals.transform("nunique") > 1
        measure = _HEADINGS.get(metric, metric.replace("_", " "))
        heading = [shortened(", ".join(place), 20)] + [measure] * (
            len(layout.metrics) > 1 or not place
        )
        columns[place, metric] = (
            " ".join(filter(None, heading)),
            [
                Cell(
                    "--" if pd.isna(x) else f"{x:.2f}",
                    "*" * (name in stars[metric]),
                    best=bool(bold),
                )
                for name, x, bold in zip(own, values, best, strict=True)
            ],
        )

    caption = _caption(sweep, layout, baseline, len(groups) > 1)
    sections = {
        at: shortened(row[0] or "other systems")
        for at, row in enumerate(rows)
        if len(groups) > 1 and (at == 0 or rows[at - 1][0] != row[0])
    }
    for number, part in enumerate(_pages(list(columns.values()), max(map(len, labels)))):
        headings, cells = zip(*part, strict=True)
        lines = [[Cell(label), *rest] for label, *rest in zip(labels, *cells, strict=True)]
        first = ", ".join(layout.rows[grouped:]).capitalize()
        name = f"comparison-{number + 1}" if number else "comparison"
        yield Table(name, caption, [first, *headings], lines, 1, sections)


def _pages(
    columns: list[tuple[str, list[Cell]]], taken: int
) -> Iterator[list[tuple[str, list[Cell]]]]:
    page, room = list[tuple[str, list[Cell]]](), _PAGE_CHARACTERS - taken
    for column in columns:
        width = max(len(column[0]), 6) + 3
        if page and width > room:
            yield page
            page, room = [], _PAGE_CHARACTERS - taken
        page.append(column)
        room -= width
    yield page


def _significant(sweep: Sweep, metric: str, baseline: str | None) -> set[str]:
    if metric not in RATES or sweep.runs[metric].isna().all():
        return set()
    changes = sweep.compare(baseline, metric)
    return set(changes.index[changes["p_holm"] < 0.05])


def _caption(sweep: Sweep, layout: Layout, baseline: str | None, grouped: bool) -> str:
    measures = " and ".join(_HEADINGS.get(x, x.replace("_", " ")) for x in layout.metrics)
    models, normalizers = sweep.names["model"].unique(), sweep.runs["normalizer"].dropna().unique()
    caption = measures + f" of {models[0]}" * (len(models) == 1 and bool(models[0]))
    caption += f", with rates in percent (normalizer={', '.join(normalizers)})."
    if bases := sweep.names["method"][list(sweep.baselines(baseline).values())].unique().tolist():
        against = " or ".join(map(shortened, bases)) if len(bases) < 3 else "the group's first row"
        caption += f" The best of each column{' and group' * grouped} is bold."
        caption += f" A star marks a difference from {against} at p < 0.05."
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
    rows = [
        [*(Cell(shortened(x, 24)) for x in sweep.names.loc[name]), Cell(key), Cell(str(value))]
        for name, run in sweep.finished.items()
        for key, _, value in (each.partition("=") for each in run.config.get("tuned", ()))
    ]
    if rows:
        headings = ["Model", "Method", "Dataset", "Setting", "Value"]
        yield Table("tuned", "The values that were chosen on development data.", headings, rows, 4)
