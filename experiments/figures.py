"""A table's `figure`: a panel for each model and each of `y`, and a curve for each `line`.

Points are marked with their `label`. `unset` names the runs that lack the key `line`. With
`one_panel`, all models share a large panel, and their points are not joined.
"""

from itertools import cycle
from typing import Any

import matplotlib.figure
import pandas as pd

from asrdecode.analysis.naming import setting_text
from asrdecode.reporting.plotting import COLOURS, MARKERS, label_points, saved, styled

from .measures import MEASURES
from .tables import Spec, in_order


def draw(table: pd.DataFrame, spec: Spec) -> bytes:
    """Give the figure as SVG."""
    one_panel = spec.get("one_panel")
    models = [("", table)] if one_panel else list(table.groupby("model", sort=False))
    names = table[spec["line"]].map(
        lambda line: spec["unset"] if pd.isna(line) else setting_text(line)
    )
    ordered = names[in_order(table[spec["line"]]).sort_values(kind="stable").index].unique()
    styles = dict(zip(ordered, cycle(zip(COLOURS, MARKERS, strict=True)), strict=False))
    with styled():
        size = 0.4 + 2.3 * len(models), 0.6 + 2.1 * len(spec["y"])
        if one_panel:
            size = 7.3, 5.2
        figure, curves = matplotlib.figure.Figure(size, layout="constrained"), dict[str, Any]()
        panels = figure.subplots(len(spec["y"]), len(models), squeeze=False)
        for row, y in zip(panels, spec["y"], strict=True):
            for axes, (model, points) in zip(row, models, strict=True):
                curves |= _panel(axes, points.dropna(subset=y), names, styles, y, spec)
                axes.set_title(model if y == spec["y"][0] else "")
            row[0].set_ylabel(_heading(y))
        figure.supxlabel(_heading(spec["x"]), size=9)
        title = {"title": spec["line"], "title_fontsize": 8, "loc": "outside right center"}
        shown = [name for name in ordered if name in curves]
        figure.legend([curves[name] for name in shown], shown, **title)
        return saved(figure, "svg")


def _panel(
    axes: Any, rows: pd.DataFrame, names: pd.Series, styles: Spec, y: str, spec: Spec
) -> dict[str, Any]:
    curves, x, low, high = {}, spec["x"], rows[f"{y}_low"], rows[f"{y}_high"]
    width = 0 if spec.get("one_panel") else 1
    for name, points in rows.groupby(names, sort=False):
        colour, marker = styles[name]
        axes.vlines(
            points[x], low[points.index], high[points.index], color=colour, lw=0.8, alpha=0.3
        )
        [curves[name]] = axes.plot(points[x], points[y], c=colour, marker=marker, lw=width, ms=4)
    if not spec.get("one_panel"):
        _scale(axes, "x", rows[x])
    _scale(axes, "y", rows[y])
    if (reach := 2 * (high - low).median()) > 0:  # one clip that loops can make a bar vast
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, rows[y].min() - reach), min(top, rows[y].max() + reach))
    axes.grid(color="#eee", lw=0.6)
    if "label" in spec:
        named = rows.dropna(subset=spec["label"])
        texts = list(named[spec["label"]].map(setting_text))
        label_points(
            axes, named[x], named[y], texts, [styles[name][0] for name in names[named.index]]
        )
    return curves


def _scale(axes: Any, name: str, values: pd.Series) -> None:
    """Use a log scale where a run that breaks down would flatten the others."""
    if values.max() > max(100, 5 * values.min()):
        getattr(axes, f"set_{name}scale")("symlog", linthresh=10)
        getattr(axes, f"{name}axis").set_major_formatter("{x:g}")


def _heading(key: str) -> str:
    return MEASURES[key][0] if key in MEASURES else key.replace("list_size", "Phrases in the list")
