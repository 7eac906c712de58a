"""The part of a report that is about words' confidences."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from asrdecode.analysis.confidence import judged
from asrdecode.analysis.sweep import Sweep
from asrdecode.reporting.blocks import Block, Figure, Paragraph, Shaded
from asrdecode.reporting.plotting import COLOURS, MARKERS, add_legend, figure_of, new_axes, styled

_FEWEST_IN_A_BIN = 10  # words
_SHADED_CLIPS, _SHADED_WORDS = 3, 60


def confidence_blocks(sweep: Sweep, runs: pd.DataFrame, suffix: str) -> Iterator[Block]:
    """Yield the figures of these runs, and some transcripts of the best. `runs` have a `label`."""
    if "confidence_ece" not in runs or (runs := runs.dropna(subset="confidence_ece")).empty:
        return
    drawn = runs[runs.index.isin(runs["wer"].nsmallest(len(COLOURS)).index)]
    note = f" These are the {len(drawn)} runs of lowest WER." if len(drawn) < len(runs) else ""
    with styled():
        figures = [
            _reliability(sweep, drawn["label"], suffix, note),
            _filtering(sweep, drawn["label"], suffix, note),
        ]
    yield from figures
    if len(drawn):
        yield from _shaded(sweep, drawn["wer"].idxmin())


def _reliability(sweep: Sweep, labels: pd.Series, suffix: str, note: str) -> Figure:
    figure, axes = new_axes("Confidence", "Share of words that are right")
    axes.plot([0, 1], [0, 1], c="#555", lw=1, ls="--")
    tables = (sweep.reliability(name) for name in labels.index)
    full = [table[table["words"] >= _FEWEST_IN_A_BIN] for table in tables]
    add_legend(figure, _curves(axes, labels, full, "confidence", "right", 4.5))
    caption = (
        "Reliability. A confidence that can be believed lies on the dashed line. Bins of fewer "
        f"than {_FEWEST_IN_A_BIN} words are left out.{note}"
    )
    return figure_of(f"reliability{suffix}", caption, figure)


def _filtering(sweep: Sweep, labels: pd.Series, suffix: str, note: str) -> Figure:
    figure, axes = new_axes("Words kept (%)", "WER of the kept words (%)")
    tables = [sweep.filtering(name) for name in labels.index]
    add_legend(figure, _curves(axes, labels, tables, "kept", "wer", 0))
    axes.set_ylim(bottom=0)
    caption = (
        "WER against the share of words kept, the most confident first. A deleted word has no "
        f"confidence, and is not counted.{note}"
    )
    return figure_of(f"filtering{suffix}", caption, figure)


def _curves(
    axes: Any, labels: pd.Series, tables: Sequence[pd.DataFrame], x: str, y: str, size: float
) -> dict[str, Any]:
    return {
        label: axes.plot(table[x], table[y], c=colour, marker=marker, lw=1, ms=size)[0]
        for label, table, colour, marker in zip(labels, tables, COLOURS, MARKERS, strict=False)
    }


def _shaded(sweep: Sweep, name: str) -> Iterator[Block]:
    """Yield the starts of a run's clips that have the most wrong words."""
    words = judged(sweep.words(name)).groupby("id", sort=False).head(_SHADED_WORDS)
    wrong = (~words["right"]).groupby(words["id"], sort=False).sum().nlargest(_SHADED_CLIPS)
    if len(wrong := wrong[wrong > 0]):
        yield Paragraph(f"Words of run {name} with their confidences. Wrong ones are marked.")
    for clip in wrong.index:
        shown = words.loc[words["id"] == clip, ["output", "confidence", "right"]]
        yield Shaded(str(clip), list(shown.itertuples(index=False, name=None)))
