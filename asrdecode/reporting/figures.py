"""A report's figures, each of runs with the same references."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from asrdecode.analysis.naming import setting_text, settings_text
from asrdecode.reporting.blocks import Figure
from asrdecode.reporting.comparison import shortened
from asrdecode.reporting.plotting import (
    COLOURS,
    MARKERS,
    add_legend,
    figure_of,
    label_points,
    new_axes,
    styled,
)

_MOST_LABELS, _MOST_PANELS, _MOST_STEPS, _LONGEST_TITLE = 30, 6, 20, 60
_LONGEST_LABEL = 36


def figures(runs: pd.DataFrame, settings: Sequence[str], suffix: str) -> list[Figure]:
    """Draw the figures that these runs allow. `runs` also has intervals, names and labels."""
    varied = [key for key in settings if runs[key].nunique(dropna=False) > 1]
    with styled():
        return [
            figure_of(name + suffix, caption, figure)
            for draw in (_latency, _delay, _names, _heat_maps)
            for name, caption, figure in draw(runs, varied)
        ]


def run_labels(runs: pd.DataFrame, settings: Sequence[str]) -> pd.Series:
    """Name each run by the settings in which it differs, or if those are long by its method."""
    varied = [key for key in settings if runs[key].nunique(dropna=False) > 1]
    models = runs["model name"] + ", " if runs["model name"].nunique() > 1 else ""
    by_method = models + runs["method name"]
    by_settings = pd.Series(
        [settings_text(runs.loc[run, varied]) for run in runs.index], runs.index
    )
    is_clear = varied and by_settings.is_unique and by_settings.str.len().max() <= _LONGEST_LABEL
    if is_clear or not by_method.is_unique and by_settings.is_unique:
        return by_settings.map(lambda text: shortened(text, _LONGEST_TITLE))
    return by_method.map(lambda text: shortened(text, _LONGEST_TITLE))


def pareto_front(times: pd.Series, errors: pd.Series) -> list[str]:
    """Give the runs that no other matches in both and beats in one, the fastest first."""
    ordered = errors[pd.concat([times, errors], axis=1, keys=[0, 1]).sort_values([0, 1]).index]
    return list(ordered.index[ordered < ordered.cummin().shift().fillna(np.inf)])


def _latency(runs: pd.DataFrame, varied: list[str]) -> Iterator[tuple[str, str, Any]]:
    if "search_s" not in runs or len(runs := runs[runs["audio_s"] > 0].dropna(subset="wer")) < 2:
        return
    label, times, note = _times(runs)
    figure, intervals = _against_wer(runs, varied, label, times)
    caption = f"WER against latency. Runs on the Pareto front are named.{note}{intervals}"
    yield "latency", caption, figure


def _delay(runs: pd.DataFrame, varied: list[str]) -> Iterator[tuple[str, str, Any]]:
    key = "final_delay_p50_ms"
    if key not in runs or len(runs := runs.dropna(subset=["wer", key])) < 2:
        return
    figure, intervals = _against_wer(runs, varied, "Median delay until final (ms)", runs[key], True)
    yield "delay", f"WER of the streamed runs against how late a word is final.{intervals}", figure


def _against_wer(
    runs: pd.DataFrame, varied: list[str], label: str, times: pd.Series, name_all: bool = False
) -> tuple[Any, str]:
    """Plot WER against a time with the Pareto front, and give a note on the intervals."""
    figure, axes = new_axes(label, "WER (%)")
    front, are_few = pareto_front(times, runs["wer"]), len(runs) <= _MOST_LABELS
    [line] = axes.step(times[front], runs["wer"][front], where="post", c="#555", lw=1, ls="--")
    if are_few:
        axes.vlines(times, runs["low"], runs["high"], color="#ccc", lw=0.8, zorder=1)
    legend = _series(axes, runs.assign(x=times, y=runs["wer"]), varied, lines=False)
    if times.max() > 20 * times.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    named = runs if name_all and are_few else runs.loc[front]
    label_points(axes, times[named.index], named["wer"], list(named["label"]))
    add_legend(figure, {**legend, "Pareto front": line})
    return figure, " Grey lines are 95% intervals." if are_few else ""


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
    figure, axes = new_axes("False insertions per 100 utterances", "Listed phrases recovered (%)")
    false = 100 * runs["hotword_false_insertions"] / runs["scored"]
    add_legend(figure, _series(axes, runs.assign(x=false, y=runs["hotword_recall"]), varied, True))
    if false.max() > 100:
        axes.set_xscale("symlog", linthresh=10)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(left=-0.02 * min(false.max(), 100) or -0.1, right=None if false.any() else 1)
    weight = _weights(runs, varied)[:1]
    if len(runs) <= _MOST_LABELS:  # the legend has the other settings
        texts = [settings_text(runs.loc[run, weight]) or runs["label"][run] for run in runs.index]
        label_points(axes, false, runs["hotword_recall"], texts)
    yield "names", "Names recovered against false insertions.", figure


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
