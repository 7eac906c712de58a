"""A report's tables of measures."""

from collections.abc import Iterator, Mapping

import pandas as pd

from asrdecode.analysis.confidence import DRAWS
from asrdecode.analysis.sweep import Sweep, sliced
from asrdecode.metrics.confidence import CONFIDENCE_METRICS
from asrdecode.reporting.blocks import Cell, Table
from asrdecode.reporting.comparison import INCOMPLETE, best_runs, incomplete_note, shortened

Column = dict[str, Cell]  # by run
_LEVELS = (0.05, 0.01, 0.001)
_MOST_SLICES, _COMMONEST = 100, 5
_SLICES = {  # each one's column, and its name in a table
    "length": ("duration", "length"),
    "speaker": ("speaker", "speaker"),
    "language": ("lang", "language"),
    "stm_label": ("stm_label", "label"),
}
_ERRORS = {
    "substitutions": ("Sub", ".0f"),
    "deletions": ("Del", ".0f"),
    "insertions": ("Ins", ".0f"),
    "cer": ("CER", ".2f"),
    "oracle_wer": ("Oracle WER", ".2f"),
    "orc_wer": ("ORC-WER", ".2f"),
    "mimo_wer": ("MIMO-WER", ".2f"),
    "search_errors": ("Search errors", ".0f"),
    "model_errors": ("Model errors", ".0f"),
    "nonspeech_words_per_minute": ("Non-speech words/min", ".1f"),
}
_TIMES = {
    "encode_s": ("Encode s", ".1f"),
    "search_s": ("Search s", ".2f"),
    "rtfx": ("RTFx", ".1f"),
    "latency_p50_ms": ("p50 ms", ".0f"),
    "latency_p95_ms": ("p95 ms", ".0f"),
    "emission_delay_p50_ms": ("Emission ms", ".0f"),
    "final_delay_p50_ms": ("Final ms", ".0f"),
    "endpoint_delay_p50_ms": ("Endpoint ms", ".0f"),
    "revision_rate": ("Revised", ".1f"),
    "unstable_word_ratio": ("UPWR", ".2f"),
}


def run_tables(sweep: Sweep, baseline: str | None) -> Iterator[Table]:
    note = f"normalizer={', '.join(sweep.runs['normalizer'].dropna().unique())}"
    against = {name: Cell(base) for name, base in sweep.baselines(baseline).items()}
    bases = {cell.text for cell in against.values()}
    whose = f"from run {min(bases)}" if len(bases) == 1 else "from the run under Against"
    shown = {"Against": against} if len(bases) > 1 else {}
    changes = f" Changes are {whose}; stars mark p < 0.05, 0.01 and 0.001." if bases else ""
    changes += incomplete_note(sweep)
    if bases and sweep.missing_clips:
        changes += " A change leaves out the clips that only one of its two runs has."
        shown["Clips"] = {
            name: Cell(str(count)) for name, count in sweep.compare(baseline)["utterances"].items()
        }
    failed = {name: Cell("failed") for name in sweep.runs["error"].dropna().index}

    wer = {
        "WER": _rates(sweep, "wer") | failed,
        "Change": _changes(sweep, "wer", baseline),
        **shown,
    }
    caption = f"Word error rate in percent, with 95% intervals ({note}).{changes}"
    yield from _by_run(sweep, "wer", caption, wer)

    names = {
        "U-WER": _rates(sweep, "u_wer"),
        "B-WER": _rates(sweep, "b_wer"),
        "B-WER change": _changes(sweep, "b_wer", baseline),
        "Recall": _rates(sweep, "hotword_recall"),
        "False": _plain(sweep, "hotword_false_insertions", ".0f"),
    }
    caption = (
        f"Rare words and hotwords, in percent ({note}). B-WER is on rare words and U-WER on the "
        f"others. False counts listed phrases that were written but not said.{changes}"
    )
    yield from _by_run(sweep, "names", caption, names)

    counts = {heading: _plain(sweep, key, form) for key, (heading, form) in _ERRORS.items()}
    for key, heading in ("loops", "Loops"), ("failed", "Failed clips"):
        counts[heading] = _plain(sweep, key, ".0f") if sweep.runs[key].any() else {}
    yield from _by_run(sweep, "errors", f"Kinds of error ({note}).", counts)

    yield from _confidence_table(sweep, note)

    times = {heading: _plain(sweep, key, form) for key, (heading, form) in _TIMES.items()}
    if times["Search s"]:
        units = sweep.runs["latency_per"].dropna()
        caption = "Compute time."
        if times["p50 ms"]:
            caption += f" Percentiles are per {' or '.join(units.unique())}."
        if units.nunique() > 1:
            times["Per"] = {name: Cell(unit) for name, unit in units.items()}
        if sweep.runs.get("cached", pd.Series()).any():
            caption += " A run on cached encoder output has only its search time."
        yield from _by_run(sweep, "speed", caption, times)


def _confidence_table(sweep: Sweep, note: str) -> Iterator[Table]:
    columns = {}
    for metric in CONFIDENCE_METRICS:
        ends = sweep.intervals(metric).dropna(subset="value")
        columns[metric.removeprefix("confidence_").upper()] = {
            row.Index: _cell(row.value, row.low, row.high, ".3f") for row in ends.itertuples()
        }
    caption = (
        f"Words' confidences, with 95% intervals from {DRAWS:,} bootstrap draws ({note}). AUC is "
        "for ranking, NCE for information and ECE for calibration; only ECE should be low."
    )
    if any(run.has_old_confidence() for run in sweep.finished.values()):
        caption += " Runs whose confidences are not probabilities, as in old releases, are blank."
    if any(run.provenance.get("confidence", {}).get("borrowed") for run in sweep.finished.values()):
        caption += " Some runs borrow another model's map, as their provenance says."
    yield from _by_run(sweep, "confidence", caption, columns)


def run_names(sweep: Sweep) -> Table:
    """Give the key to the tables that have a row for each run."""
    names = sweep.names.loc[:, sweep.names.nunique().gt(1) | (sweep.names.columns == "method")]
    rows = [
        [Cell(shortened(run, 24)), *(Cell(shortened(name, 100 // len(row))) for name in row)]
        for run, row in names.iterrows()
    ]
    headings = ["Run", *map(str.capitalize, names)]
    return Table(
        "runs", "The runs. runs.csv has all their settings.", headings, rows, len(headings)
    )


def confusion_table(sweep: Sweep, name: str, suffix: str) -> Iterator[Table]:
    if len(errors := sweep.confusions(name, _COMMONEST)):
        rows = [
            [Cell(shortened(str(value), 24)) for value in row]
            for row in errors.itertuples(index=False)
        ]
        headings = ["Error", "Reference", "Output", "Count"]
        yield Table(
            f"confusions{suffix}", f"The commonest errors of run {name}.", headings, rows, 3
        )


def slice_tables(sweep: Sweep, names: list[str], suffix: str) -> Iterator[Table]:
    """Yield the WER by length, speaker, language and label, of the first and the best run."""
    rates = sweep.runs.loc[names, "wer"].dropna()
    pair = list(dict.fromkeys([names[0], rates.idxmin()])) if len(rates) else []
    note = f"normalizer={sweep.runs['normalizer'][names[0]]}"
    for by, (column, noun) in _SLICES.items():
        if not pair or any(column not in sweep.scored[name] for name in pair):
            continue
        if by != "length" and sweep.scored[pair[0]][column].nunique() > _MOST_SLICES:
            continue
        slices = [dict(sliced(sweep.scored[name], by, "wer")) for name in pair]
        if len(labels := [label for label in slices[0] if label in slices[-1]]) > 1:
            rows = []
            for label in labels:
                utterances, *_ = slices[0][label]
                cells = (_cell(*of_run[label][1:]) for of_run in slices)
                rows.append([Cell(label), Cell(str(utterances)), *cells])
            runs = "the first run and the best" if len(pair) > 1 else "the first run"
            headings = [noun.capitalize(), "Utterances", *(f"Run {name}" for name in pair)]
            yield Table(by + suffix, f"WER by {noun}, of {runs} ({note}).", headings, rows, 1)


def _by_run(
    sweep: Sweep, name: str, caption: str, columns: Mapping[str, Column]
) -> Iterator[Table]:
    """Yield a table with a row for each run, without its empty columns, if it has others."""
    if columns := {heading: column for heading, column in columns.items() if column}:
        rows = [
            [Cell(shortened(run, 24)), *(column.get(run, Cell("")) for column in columns.values())]
            for run in sweep.runs.index
        ]
        yield Table(name, caption, ["Run", *columns], rows, 1)


def _plain(sweep: Sweep, key: str, form: str) -> Column:
    values = sweep.runs.get(key, pd.Series()).dropna()
    return {name: Cell(format(value, form)) for name, value in values.items()}


def _rates(sweep: Sweep, metric: str) -> Column:
    if (values := sweep.runs[metric].dropna()).empty:
        return {}
    ends, best = sweep.intervals(metric), best_runs(sweep, values, metric)
    return {
        name: _cell(value, ends["low"][name], ends["high"][name])._replace(
            best=name in best, marks=INCOMPLETE if name in sweep.missing_clips else ""
        )
        for name, value in values.items()
    }


def _changes(sweep: Sweep, metric: str, baseline: str | None) -> Column:
    if sweep.runs[metric].isna().all():
        return {}
    return {
        row.Index: _cell(row.change, row.low, row.high, "+z.2f")._replace(
            marks="*" * sum(row.p_holm < level for level in _LEVELS)
        )
        for row in sweep.compare(baseline, metric).dropna(subset="change").itertuples()
    }


def _cell(value: float, low: float, high: float, form: str = ".2f") -> Cell:
    def text(number: float) -> str:
        return format(number, form).replace("-", "\N{MINUS SIGN}")

    if pd.isna(value):
        return Cell("")
    return Cell(text(value), interval="" if pd.isna(low) else f"[{text(low)}, {text(high)}]")
