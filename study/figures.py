"""A table's `figure`: a panel for each model and each of `y`, and a curve for each `line`."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib
import matplotlib.figure
import pandas as pd

from asrdecode.reporting.figures import COLOURS, MARKERS, STYLE, label_points, saved
from asrdecode.reporting.tables import setting_text
from study.tables import MEASURES, Spec


def draw(table: pd.DataFrame, spec: Spec) -> bytes:
    """As SVG."""
    models = list(table.groupby("model", sort=False))
    names = table[spec["line"]].map(setting_text)
    styles = dict(zip(names.unique(), cycle(zip(COLOURS, MARKERS, strict=True)), strict=False))
    with matplotlib.rc_context(STYLE):
        size = 0.4 + 2.3 * len(models), 0.6 + 2.1 * len(spec["y"])
        figure, curves = matplotlib.figure.Figure(size, layout="constrained"), {}
        panels = figure.subplots(len(spec["y"]), len(models), squeeze=False)
        for row, y in zip(panels, spec["y"], strict=True):
            for axes, (model, own) in zip(row, models, strict=True):
                curves |= _panel(axes, own.dropna(subset=y), names, styles, y, spec)
                axes.set_title(model if y == spec["y"][0] else "")
            row[0].set_ylabel(_heading(y))
        figure.supxlabel(_heading(spec["x"]), size=9)
        title = {"title": spec["line"], "title_fontsize": 8, "loc": "outside right center"}
        figure.legend(curves.values(), curves, **title)
        return saved(figure, "svg")


def _panel(
    axes: Any, rows: pd.DataFrame, names: pd.Series, styles: Spec, y: str, spec: Spec
) -> dict[str, Any]:
    curves, x = {}, spec["x"]
    for name, own in rows.groupby(names, sort=False):
        colour, marker = styles[name]
        axes.vlines(own[x], own[f"{y}_low"], own[f"{y}_high"], color=colour, lw=0.8, alpha=0.3)
        [curves[name]] = axes.plot(own[x], own[y], c=colour, marker=marker, lw=1, ms=4)
    _scale(axes, "x", rows[x])
    _scale(axes, "y", rows[y])
    axes.grid(color="#eee", lw=0.6)
    if "label" in spec:
        named = rows.dropna(subset=spec["label"])
        label_points(axes, named[x], named[y], list(named[spec["label"]].map(setting_text)))
    return curves


def _scale(axes: Any, name: str, values: Iterable[float]) -> None:
    """A run that breaks down must not flatten the others."""
    if max(map(abs, values), default=0) > 100:
        getattr(axes, f"set_{name}scale")("symlog", linthresh=10)
        getattr(axes, f"{name}axis").set_major_formatter("{x:g}")


def _heading(key: str) -> str:
    return MEASURES[key][0] if key in MEASURES else key
