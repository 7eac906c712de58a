"""Runs side by side."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from asrdecode.analysis import bootstrap, confidence, rates
from asrdecode.analysis.details import commonest_errors, nbest_table
from asrdecode.analysis.listening import players
from asrdecode.analysis.loading import (
    by_common_rules,
    left_notes,
    manifest_fields,
    utterance_table,
    varied_settings,
)
from asrdecode.analysis.naming import names_of
from asrdecode.core import markup
from asrdecode.core.errors import InputError, check_choice, check_integer, first_few
from asrdecode.core.hashing import value_hash
from asrdecode.harness.folder import Run, load_run
from asrdecode.harness.status import find_runs, outdated, why_unfinished
from asrdecode.metrics.confidence import CONFIDENCE_METRICS
from asrdecode.metrics.scored_words import UNSCORED

_INTERVAL = ["value", "low", "high"]
_LENGTHS = {"under 2 s": 2, "2 to 5 s": 5, "5 to 10 s": 10, "10 to 20 s": 20, "over 20 s": np.inf}
_SHOWN = ("wer", "b_wer", "hotword_recall", "hotword_false_insertions", "search_s", "rtfx", "error")


def load_sweep(runs: str | Path | Sequence[str | Path]) -> "Sweep":
    """Read several runs as a `Sweep`. A run that failed is a row with an `error`.

    Args:
        runs: One folder or several, with the runs in or under them.

    Examples:
        >>> _ = asrdecode.score("set.jsonl", "other.tsv", "sweep/other")
        >>> asrdecode.load_sweep("sweep").runs["wer"].to_dict()
        {'other': 50.0}
    """
    return Sweep(find_runs(runs))


class Sweep:
    """Runs side by side as pandas DataFrames, with intervals and paired tests.

    `load_sweep` makes one, and names each run after its folder. Rates are in percent, and intervals
    are of 95%. A `metric` is wer, cer, u_wer, b_wer, oracle_wer, orc_wer, mimo_wer,
    insertion_rate or hotword_recall.

    Args:
        folders: Each run's folder, by the run's name.

    Examples:
        >>> _ = asrdecode.score("set.jsonl", "other.tsv", "sweep/other")
        >>> _ = asrdecode.score("set.jsonl", "set.jsonl", "sweep/perfect")
        >>> asrdecode.load_sweep("sweep").compare(baseline="other")["change"].to_dict()
        {'perfect': -50.0}
    """

    runs: pd.DataFrame
    """A row for each run: the `settings`, its metrics, `error` and `folder`."""
    settings: list[str]
    """The keys in which the runs differ."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        self.finished: dict[str, Run] = {}
        self._tables: dict[str, pd.DataFrame] = {}
        self._confidence: dict[str, dict[str, list[float]]] = {}  # intervals, by run and measure
        errors = {}
        for name, folder in folders.items():
            try:
                if why := why_unfinished(folder):
                    raise InputError(why)
                run = load_run(folder)
                self._tables[name], self.finished[name] = utterance_table(run), run
            except InputError as error:
                errors[name] = str(error)
        for name, why in outdated(self.finished).items():
            errors[name] = why
            del self._tables[name], self.finished[name]
        for name, run in by_common_rules(self.finished).items():
            self._tables[name], self.finished[name] = utterance_table(run, afresh=True), run
        varied = varied_settings(
            {name: self.finished.get(name) or left_notes(folders[name]) for name in folders}
        )
        self.settings = list(varied)
        metrics = pd.DataFrame(
            [run.metrics for run in self.finished.values()], index=list(self.finished)
        )
        metrics = metrics.drop(columns=["format_version", *varied], errors="ignore")
        self.runs = varied.join(metrics.fillna(np.nan).infer_objects())
        self.runs["error"] = pd.Series(errors, dtype=object)
        self.runs["folder"] = list(folders.values())
        self.scored = {
            name: table[table["text"].notna()].sort_values("id")
            for name, table in self._tables.items()
        }
        # Only runs with the same references, and the same normaliser, can be compared.
        self.reference_sets = {
            name: value_hash(
                [self.finished[name].metrics["normalizer"]]
                + [[*rows[column]] for column in ("id", "text", "sclite")]
            )
            for name, rows in self.scored.items()
        }
        self.missing_clips = _missing_clips(self.scored, self.reference_sets)

    @cached_property
    def utterances(self) -> pd.DataFrame:
        """A row for each utterance of each finished run, with its texts and its counts."""
        check_any_finished(self)
        table = pd.concat(self._tables, names=["run"]).reset_index("run").reset_index(drop=True)
        table = table.drop(columns="sclite")
        return table.join(self.runs[[key for key in self.settings if key not in table]], on="run")

    @cached_property
    def names(self) -> pd.DataFrame:
        """Each finished run's `model`, `method` and `dataset`. The method is its label, if any."""
        return names_of(self.finished, self.reference_sets, self.runs[self.settings])

    def words(self, run: str | int) -> pd.DataFrame:
        """Give the table of `Run.words` for one of the runs."""
        return self.finished[self._finished(run)].words()

    def alignments(self, run: str | int) -> pd.DataFrame:
        """Give the rows of `words` that are scored, which are the aligned pairs of words."""
        words = self.words(run)
        words = words[words["kind"] != UNSCORED].reset_index(drop=True)
        return words.assign(place=words.groupby("id").cumcount())

    def reliability(self, run: str | int) -> pd.DataFrame:
        """Give a row for each tenth of the confidence scale, with its mean `confidence`, its share
        of `right` words and its number of `words`."""
        return confidence.reliability(confidence.judged(self.words(run)))

    def filtering(self, run: str | int) -> pd.DataFrame:
        """Give what keeping only confident words does: at each `threshold`, the percentage of words
        that are `kept`, and the `wer` among those, which has no deletions."""
        return confidence.filtering(confidence.judged(self.words(run)))

    def confusions(self, run: str | int, top: int = 10) -> pd.DataFrame:
        """Give the `top` commonest errors of each kind, with their `count`."""
        check_integer("top", top)
        return commonest_errors(self.alignments(run), top)

    def nbest(self, run: str | int) -> pd.DataFrame:
        """Give a row for each hypothesis: its `id`, `rank`, `text`, `count`, `score` and parts."""
        return nbest_table(self.finished[self._finished(run)])

    def intervals(self, metric: str = "wer") -> pd.DataFrame:
        """Give each run's rate as `value`, with its bootstrap interval from `low` to `high`.

        The column `resampled` says whether speakers or utterances were drawn. `metric` may also be
        confidence_auc, confidence_nce or confidence_ece.
        """
        by_run = {}
        for name, rows in self.scored.items():
            is_rate = metric not in CONFIDENCE_METRICS
            ends = _interval(rows, metric) if is_rate else self._confidence_interval(name, metric)
            by_run[name] = [*ends, rates.resampled(rows)]
        return _table(by_run, [*_INTERVAL, "resampled"], ["run"])

    def _confidence_interval(self, name: str, metric: str) -> list[float]:
        if self.finished[name].metrics.get(metric) is None:
            return [np.nan] * len(_INTERVAL)
        if name not in self._confidence:
            table, rows = self.words(name), self.scored[name]
            words = pd.concat([confidence.judged(table), confidence.omitted(table)])
            groups = words["id"].map(dict(zip(rows["id"], rates.groups(rows), strict=True)))
            self._confidence[name] = confidence.intervals(words, groups.to_numpy())
        return self._confidence[name][metric]

    def compare(self, baseline: str | int | None = None, metric: str = "wer") -> pd.DataFrame:
        """Give each run's `change` from its baseline, with `low`, `high` and a paired test's `p`.

        A clip that failed or is missing in only one of the two is left out, and `utterances` counts
        the rest. `p_holm` allows for the number of rows. The default baseline is the first run with
        the same references and model; for a run that is its model's only one, the first with its
        references. Runs that lack no clips go before the others.
        `baseline` names a run, or a method, whose run on each dataset and model then counts.
        """
        changes = {}
        for name, other in self.baselines(baseline).items():
            tables = self._on_the_same_clips(name, other)
            labels = rates.groups(tables[0])
            new, old = (rates.counts(rows, metric, labels) for rows in tables)
            test = [*bootstrap.interval(new, old), bootstrap.p_value(new, old)]
            changes[name] = [other, *test, len(labels)]
        table = _table(changes, ["baseline", "change", "low", "high", "p", "utterances"], ["run"])
        table.insert(5, "p_holm", bootstrap.holm(table["p"].to_numpy(float)))
        return table

    def _on_the_same_clips(self, *names: str) -> list[pd.DataFrame]:
        """Give two runs' scored rows, without the clips that only one of them has decoded."""
        first, second = (self.scored[name]["error"].isna().to_numpy() for name in names)
        return [self.scored[name][first == second] for name in names]

    def slices(self, by: str, metric: str = "wer") -> pd.DataFrame:
        """Give each run's rate and interval by "speaker", "length", "language", "stm_label" or any
        other key of the manifest."""
        by_slice = {
            (name, label): row
            for name in self.finished
            for label, row in sliced(self.scored[name], by, metric)
        }
        return _table(by_slice, ["utterances", *_INTERVAL], ["run", by])

    def changed(self, run: str | int, baseline: str | int | None = None) -> pd.DataFrame:
        """Give the utterances whose errors differ from the baseline's, largest `change` first."""
        name = self._finished(run)
        if not (other := self.baselines(baseline).get(name)):
            raise InputError(f"the run {name!r} has no baseline with the same references")
        new, old = (rows.set_index("id") for rows in self._on_the_same_clips(name, other))
        table = new[["text", "pred_text"]].assign(
            baseline_text=old["pred_text"], change=(new["errors"] - old["errors"]).astype(int)
        )
        return table[table["change"] != 0].sort_values(
            "change", key=lambda change: -change.abs(), kind="stable"
        )

    def listen(self, run: str | int, ids: Sequence[str] | None = None, top: int = 5) -> markup.Html:
        """Show players and diffs in a notebook, of `ids` or of the `top` clips by their errors."""
        check_integer("top", top)
        rows = self._tables[name := self._finished(run)].set_index("id", drop=False)
        if ids is None:
            ids = list(rows[rows["errors"] > 0].nlargest(top, "errors").index)
        ids = [ids] if isinstance(ids, str) else list(map(str, ids))
        if unknown := [clip for clip in ids if clip not in rows.index]:
            raise InputError(f"the run {name!r} has no utterance {first_few(unknown)}")
        return players(self.finished[name], rows.loc[ids])

    def __repr__(self) -> str:
        return self._summary().to_string()

    def _repr_html_(self) -> str:
        return markup.block(self._summary().to_html(na_rep="", float_format="{:.2f}".format))

    def _summary(self) -> pd.DataFrame:
        shown = [*self.settings, *_SHOWN]
        if len(set(self.reference_sets.values())) > 1:
            shown.append("scored")
        if any(run.metrics["failed"] for run in self.finished.values()):
            shown.append("failed")
        return self.runs.filter(shown).dropna(axis=1, how="all")

    def baselines(self, chosen: str | int | None = None) -> dict[str, str]:
        """Give the run that `compare` holds each run against, for those that have one."""
        if chosen is None:
            bases = {name: self._default_baseline(name) for name in self.finished}
        elif str(chosen) not in self.runs.index and str(chosen) in set(self.names["method"]):
            bases = self._baselines_of_method(str(chosen))
        else:
            base = self._finished(chosen)
            bases = dict.fromkeys(self._with_same_references(base), base)
        return {name: base for name, base in bases.items() if name != base}

    def _with_same_references(self, name: str) -> list[str]:
        sets = self.reference_sets
        return [other for other in sets if sets[other] == sets[name]]

    def _default_baseline(self, name: str) -> str:
        """Give the first comparable run of the same model, or if it has no other, of any."""
        comparable = sorted(self._with_same_references(name), key=self.missing_clips.__contains__)
        models = {other: self.finished[other].provenance.get("checkpoint") for other in comparable}
        same_model = [other for other in comparable if models[other] == models[name]]
        return same_model[0] if len(same_model) > 1 else comparable[0]

    def _baselines_of_method(self, method: str) -> dict[str, str]:
        """Give each run the method's run on its dataset: with its model, or else the first."""
        bases, by_run = self.names[self.names["method"] == method], {}
        for name, names in self.names.drop(bases.index).iterrows():
            if len(alike := bases[bases["dataset"] == names["dataset"]]):
                by_run[name] = (alike["model"] == names["model"]).idxmax()
        return by_run

    def _finished(self, run: str | int) -> str:
        """Give a finished run's name, from that or from its folder."""
        name = str(run)
        if name not in self.runs.index:
            by_folder = {folder.resolve(): name for name, folder in self.runs["folder"].items()}
            if (folder := Path(name).resolve()) not in by_folder:
                raise InputError(
                    f"there is no run {name!r}; the runs are {first_few([*self.runs.index])}"
                )
            name = by_folder[folder]
        if name not in self.finished:
            raise InputError(f"the run {name!r} has not finished: {self.runs['error'][name]}")
        return name


def _missing_clips(scored: Mapping[str, pd.DataFrame], sets: Mapping[str, str]) -> dict[str, int]:
    """Count the clips that a run lacks and another with its references has, if there are any."""
    failed = {name: set(rows["id"][rows["error"].notna()]) for name, rows in scored.items()}
    failed_in_all: dict[str, set[str]] = {}
    for name, ids in failed.items():
        failed_in_all[sets[name]] = failed_in_all.get(sets[name], ids) & ids
    counts = {name: len(ids - failed_in_all[sets[name]]) for name, ids in failed.items()}
    return {name: count for name, count in counts.items() if count}


def check_any_finished(sweep: Sweep) -> None:
    if not sweep.finished:
        raise InputError(f"no run has finished; the first: {sweep.runs['error'].iloc[0]}")


def sliced(rows: pd.DataFrame, by: str, metric: str) -> list[tuple[str, list[Any]]]:
    check_choice("by", by, ("speaker", "length", "language", *manifest_fields(rows)))
    if by == "stm_label":  # of which a segment may have several
        rows = rows.assign(stm_label=rows[by].str.split(",")).explode(by, ignore_index=True)
    labels = rows.get("lang" if by == "language" else by)
    if by == "length":
        labels = pd.cut(rows["duration"], [0, *_LENGTHS.values()], False, [*_LENGTHS])
    return [
        ("unknown" if pd.isna(label) else label, [len(group), *_interval(group, metric)])
        for label, group in rows.groupby(labels, observed=True, dropna=False)
    ]


def _interval(rows: pd.DataFrame, metric: str) -> np.ndarray:
    value, low, high = bootstrap.interval(rates.counts(rows, metric, rates.groups(rows)))
    if low == high:  # as with no error at all, of which resampling can say nothing
        low = high = np.nan
    return np.clip([value, low, high], 0, 100 if metric == "hotword_recall" else None)


def _table(rows: Mapping[Any, list[Any]], columns: list[str], index: list[str]) -> pd.DataFrame:
    flat = [[*(key if len(index) > 1 else [key]), *row] for key, row in rows.items()]
    return pd.DataFrame(flat, columns=[*index, *columns]).set_index(index)
