"""A report's figures, each of runs with the same references."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from asrdecode.analysis.naming import setting_text
from asrdecode.reporting.blocks import Figure
from asrdecode.reporting.comparison import shortened

STYLE: Any = {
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
_MOST_LABELS, _MOST_PANELS, _MOST_STEPS, _LONGEST_TITLE = 30, 6, 20, 60


def figures(runs: pd.DataFrame, settings: Sequence[str], suffix: str) -> list[Figure]:
    """Draw the figures that these runs allow. `runs` also has their WERs' intervals and names."""
    varied = [key for key in settings if runs[key].nunique(dropna=False) > 1]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return [
            Figure(name + suffix, caption, saved(figure, "svg"), saved(figure, "pdf"))
            for draw in (_latency, _names, _heat_maps)
            for name, caption, figure in draw(runs, varied)
        ]


def pareto_front(times: pd.Series, errors: pd.Series) -> list[str]:
    """Give the runs that no other matches in both and beats in one, the fastest first."""
    ordered = errors[pd.concat([times, errors], axis=1, keys=[0, 1]).sort_values([0, 1]).index]
    return list(ordered.index[ordered < ordered.cummin().shift().fillna(np.inf)])


def _latency(runs: pd.DataFrame, varied: list[str]) -> Iterator[tuple[str, str, Any]]:
    if "search_s" not in runs or len(runs := runs[runs["audio_s"] > 0].dropna(subset="wer")) < 2:
        return
    label, times, note = _times(runs)
    figure, axes = _axes(label, "WER (%)")
    front = pareto_front(times, runs["wer"])
    [line] = axes.step(times[front], runs["wer"][front], where="post", c="#555", lw=1, ls="--")
    if len(runs) <= _MOST_LABELS:
        axes.vlines(times, runs["low"], runs["high"], color="#ccc", lw=0.8, zorder=1)
        note += " Grey lines are 95% intervals."
    legend = _series(axes, runs.assign(x=times, y=runs["wer"]), varied, lines=False)
    label_points(axes, times[front], runs["wer"][front], front)
    if times.max() > 20 * times.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    _legend(figure, {**legend, "Pareto front": line})
    yield "latency", f"WER against latency. Runs on the Pareto front are named.{note}", figure


def _times(runs: pd.DataFrame) -> tuple[str, pd.Series, str]:
    """Pick the most telling time that all runs have, and give its label, values and a note."""
    if "emission_delay_p50_ms" in runs and runs["emission_delay_p50_ms"].notna().all():
        return "Median emission delay (ms)", runs["emission_delay_p50_ms"], ""
    if runs["rtfx"].isna().any():
        note = " Encoder output was cached, so the encoder's time is left out."
        times = 1000 * runs["search_s"] / runs["audio_s"]
        return "Search time (ms per second of audio)", times, note
    if (runs["latency_per"] == "utterance").all():
        return "Median latency (ms per utterance)", runs["latency_p50_ms"], ""
    return "Compute time (ms per second of audio)", 1000 / runs["rtfx"], ""


def _names(runs: pd.DataFrame, varied: list[str]) -> Iterator[tuple[str, str, Any]]:
    if len(runs := runs.dropna(subset="hotword_recall")) < 2:
        return
    figure, axes = _axes("False insertions per 100 utterances", "Listed phrases recovered (%)")
    false = 100 * runs["hotword_false_insertions"] / runs["scored"]
    _legend(figure, _series(axes, runs.assign(x=false, y=runs["hotword_recall"]), varied, True))
    if false.max() > 100:
        axes.set_xscale("symlog", linthresh=10)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(left=-0.02 * min(false.max(), 100) or -0.1, right=None if false.any() else 1)
    weight = _weights(runs, varied)[:1]
    if len(runs) <= _MOST_LABELS:
        texts = runs[weight[0]].map(setting_text) if weight else runs.index
        label_points(axes, false, runs["hotword_recall"], list(texts))
    what = f"values of {weight[0]}" if weight else "runs"
    labels = f" The labels are {what}." if len(runs) <= _MOST_LABELS else ""
    yield "names", f"Names recovered against false insertions.{labels}", figure


def _heat_maps(runs: pd.DataFrame, varied: list[str]) -> Iterator[tuple[str, str, Any]]:
    if len(keys := _weights(runs, varied)[:2]) < 2:
        return
    if (runs := runs.dropna(subset=[*keys, "wer"])).empty:
        return
    groups = _groups(runs, [key for key in varied if key not in keys])
    panels = groups[:_MOST_PANELS]
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    figure = matplotlib.figure.Figure((4.4 + 2.4 * (columns - 1), 2.9 * rows), layout="constrained")
    for number, (title, panel) in enumerate(panels, start=1):
        axes = figure.add_subplot(
            rows, columns, number, title=title, xlabel=keys[0], ylabel=keys[1]
        )
        image = _heat_map(axes, panel, *keys)
        beyond = "max" if panel["wer"].max() > image.norm.vmax else "neither"
        figure.colorbar(image, label="WER (%)", extend=beyond).outline.set_visible(False)
    caption = f"WER by {keys[0]} and {keys[1]}. The lowest is outlined."
    if len(groups) > len(panels):
        caption += f" Of {len(groups)} panels, the first {len(panels)} are shown."
    yield "weights", caption, figure


def _heat_map(axes: Any, runs: pd.DataFrame, across: str, up: str) -> Any:
    # One run that breaks down must not take all the contrast.
    low, high = runs["wer"].min(), min(runs["wer"].max(), 2 * runs["wer"].median() + 1)
    colours = {"cmap": "viridis_r", "vmin": low, "vmax": max(high, low + 0.01)}
    grid = runs.pivot_table("wer", up, across, "min")
    if max(grid.shape) > _MOST_STEPS or 2 * len(runs) <= grid.size > 4:  # as Optuna's points are
        edges = np.where(runs["wer"] == low, "red", "none")
        return axes.scatter(runs[across], runs[up], 40, runs["wer"], edgecolors=edges, **colours)
    image = axes.pcolormesh(grid.to_numpy(), **colours)
    axes.set_xticks(np.arange(grid.shape[1]) + 0.5, map(setting_text, grid.columns))
    axes.set_yticks(np.arange(grid.shape[0]) + 0.5, map(setting_text, grid.index))
    axes.tick_params("x", labelrotation=90 if grid.shape[1] > 8 else 0)
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if value == low:
            axes.add_patch(
                Rectangle((column, row), 1, 1, fill=False, ec="red", lw=1.5, clip_on=False)
            )
        if not np.isnan(value) and max(grid.shape) <= 6:
            ink = "white" if image.norm(value) > 0.45 else "black"
            axes.text(
                column + 0.5, row + 0.5, f"{value:.2f}", c=ink, ha="center", va="center", size=7
            )
    return image


def _weights(runs: pd.DataFrame, varied: list[str]) -> list[str]:
    """Give the numeric settings, those that are weights first."""
    numeric = [key for key in varied if runs[key].dtype.kind in "if" and runs[key].nunique() > 1]
    return sorted(numeric, key=lambda key: ("weight" not in key, "bonus" not in key))


def _groups(runs: pd.DataFrame, keys: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """Group the runs by their values of `keys`, under a title for each group."""
    titles = [
        ", ".join(f"{key}={setting_text(runs[key][run])}" for key in keys) for run in runs.index
    ]
    if max(map(len, titles)) > _LONGEST_TITLE:  # as where runs were made in different ways
        models = runs["model name"] + ", " if runs["model name"].nunique() > 1 else ""
        brief = dict(zip(titles[::-1], (models + runs["method name"])[::-1], strict=True))
        titles = [shortened(brief[title], _LONGEST_TITLE) for title in titles]
    return list(runs.groupby(pd.Series(titles, runs.index), sort=False))


def _series(axes: Any, runs: pd.DataFrame, varied: list[str], lines: bool) -> dict[str, Any]:
    """Plot as one series the runs that differ only in a weight, as far as there are colours."""
    weight = _weights(runs, varied)[:1]
    keys = [key for key in varied if key not in weight]
    while len(groups := _groups(runs, keys)) > len(COLOURS):
        keys.remove(max(keys, key=lambda key: runs[key].nunique()))
        lines = False
    style = {"ls": "-" if lines and weight else "", "lw": 1, "ms": 4.5}
    drawn = {}
    for (title, series), colour, marker in zip(groups, COLOURS, MARKERS, strict=False):
        series = series.sort_values(weight)
        [drawn[title]] = axes.plot(series["x"], series["y"], c=colour, marker=marker, **style)
    return drawn


def _axes(across: str, up: str) -> tuple[Any, Any]:
    figure = matplotlib.figure.Figure((5.6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.grid(color="#eee", lw=0.6)
    axes.set_axisbelow(True)
    return figure, axes


def _legend(figure: Any, entries: dict[str, Any]) -> None:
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
            axes.annotate(
                text[-30:], (x, y), (4, 4), textcoords="offset points", size=7.5, c=colour
            )


def saved(figure: Any, kind: str) -> bytes:
    undated = {"Date" if kind == "svg" else "CreationDate": None}
    figure.savefig(file := io.BytesIO(), format=kind, metadata=undated)
    return file.getvalue()
