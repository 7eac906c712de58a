"""The look that all figures share."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
import pandas as pd

from asrdecode.reporting.blocks import Figure

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # a dollar sign in a name is no formula
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "asrdecode",  # the same figure gives the same file
}
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7f7f7f")
MARKERS = "os^Dv<>P"


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save in the reports' style."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def new_axes(across: str, up: str) -> tuple[Any, Any]:
    figure = matplotlib.figure.Figure((5.6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.grid(color="#eee", lw=0.6)
    axes.set_axisbelow(True)
    return figure, axes


def add_legend(figure: Any, entries: dict[str, Any]) -> None:
    if entries := {title: line for title, line in entries.items() if title}:
        columns = max(min(len(entries), 75 // (max(map(len, entries)) + 8)), 1)
        figure.set_figheight(figure.get_figheight() + 0.18 * math.ceil(len(entries) / columns))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def label_points(
    axes: Any, xs: pd.Series, ys: pd.Series, texts: Sequence[str], colours: Sequence[str] = ()
) -> None:
    """Label each point, unless it lies on one that has a label."""
    axes.autoscale_view()
    taken: list[np.ndarray] = []
    for x, y, text, colour in zip(xs, ys, texts, colours or ["black"] * len(xs), strict=True):
        place = axes.transData.transform((x, y))
        if all(np.abs(place - other).max() > 12 for other in taken):
            taken.append(place)
            axes.annotate(text, (x, y), (4, 4), textcoords="offset points", size=7.5, c=colour)


def saved(figure: Any, kind: str) -> bytes:
    undated = {"Date" if kind == "svg" else "CreationDate": None}
    figure.savefig(file := io.BytesIO(), format=kind, metadata=undated)
    return file.getvalue()


def figure_of(name: str, caption: str, figure: Any) -> Figure:
    return Figure(name, caption, saved(figure, "svg"), saved(figure, "pdf"))
