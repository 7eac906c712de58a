"""What a report says, and in which order."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from asrdecode.analysis import bootstrap, rates
from asrdecode.analysis.listening import diffs
from asrdecode.analysis.sweep import Sweep
from asrdecode.harness.folder import POINTS, SHARD
from asrdecode.reporting.blocks import Block, Cell, Command, Diff, Heading, Paragraph, Table
from asrdecode.reporting.comparison import Layout, comparison, tuned_values
from asrdecode.reporting.confidence import confidence_blocks
from asrdecode.reporting.figures import figures, run_labels
from asrdecode.reporting.tables import confusion_table, run_names, run_tables, slice_tables

_MOST_SETS, _RUNS_WITH_DIFFS, _CONTEXT_WORDS = 8, 3, 10
_FACTS = {
    "checkpoint": "Checkpoint",
    "checkpoint_revision": "Revision",
    "data_hash": "Data hash",
    "commit": "Commit",
    "device": "Device",
    "gpu": "GPU",
    "dtype": "Precision",
    "threads": "Threads",
    "seed": "Seed",
}


def contents(sweep: Sweep, baseline: str | None, changed: int, layout: Layout) -> Iterator[Block]:
    sets = defaultdict(list)
    for name, references in sweep.reference_sets.items():
        sets[references].append(name)
    yield from comparison(sweep, layout, baseline)
    yield from tuned_values(sweep)
    yield from _overview(sweep, list(sets.values()))
    yield Heading("Each run")
    yield run_names(sweep)
    yield from run_tables(sweep, baseline)
    for name, error in sweep.runs["error"].dropna().items():
        yield Paragraph(f"Run {name} failed: {error}")
    runs = sweep.runs.join(sweep.intervals()[["low", "high"]]).join(sweep.names.add_suffix(" name"))
    for number, names in enumerate(list(sets.values())[:_MOST_SETS], start=1):
        suffix, of_set = (f"-{number}", f" of set {number}") if len(sets) > 1 else ("", "")
        incomplete = [name for name in names if name in sweep.missing_clips]
        names = [name for name in names if name not in incomplete] or names[:1]
        labelled = runs.loc[names].assign(label=run_labels(runs.loc[names], sweep.settings))
        drawn = figures(labelled, sweep.settings, suffix)
        blocks: list[Block] = [*drawn, *slice_tables(sweep, names, suffix)]
        if len(rated := runs.loc[names, "wer"].dropna()):
            blocks += confusion_table(sweep, rated.idxmin(), suffix)
        blocks += confidence_blocks(sweep, labelled, suffix)
        if blocks:
            yield Heading(f"Trade-offs, slices and errors{of_set}")
            if left_out := [name for name in incomplete if name not in names]:
                yield Paragraph(f"Left out here, for lack of some clips: {_runs(left_out)}.")
            yield from blocks
    if examples := list(_diffs(sweep, baseline, changed)):
        yield Heading("Utterances that changed most")
        yield Paragraph("Each output is set against the reference: words it missed are struck out.")
        yield from examples
    yield Heading("Method")
    yield Paragraph(
        "A rate is total errors over total reference words. Intervals are from a symmetric "
        f"studentised bootstrap with {bootstrap.DRAWS:,} draws, of a rate's log or of a paired "
        "change. Stars are from a two-sided paired permutation test, with Holm's "
        "correction over the table's rows, so a star and an interval can disagree near the "
        "limit. The best rate on a set is bold. A clip that failed counts as all deletions, "
        "but is left out of a comparison with a run that has decoded it."
    )
    yield Heading("Reproducing")
    yield from _reproducing(sweep)


def _overview(sweep: Sweep, sets: list[list[str]]) -> Iterator[Block]:
    for number, names in enumerate(sets, start=1):
        run, rows = sweep.finished[names[0]], sweep.scored[names[0]]
        source = run.config.get("ref") or run.config.get("data", {}).get("path") or "the demo clips"
        text = f"Set {number}, {_runs(names)}: " if len(sets) > 1 else ""
        text += f"{run.metrics['utterances']:,} utterances"
        text += f" with {run.metrics['reference_words']:,} reference words"
        if speakers := rows["speaker"].nunique():
            text += f" by {speakers} {_plural('speaker', speakers)}"
        text += f", from {source}. Intervals resample {rates.resampled(rows)}."
        if unscored := run.metrics["utterances"] - run.metrics["scored"]:
            text += f" {unscored:,} of the utterances have no reference, and are not scored."
        yield Paragraph(text)
    if len(sets) > _MOST_SETS:
        yield Paragraph(f"Only the first {_MOST_SETS} sets have figures and slices.")
    if any((folder / SHARD).exists() for folder in sweep.runs["folder"]):
        yield Paragraph("Some runs are shards of a set. asrdecode merge joins them.")
    if any((folder.parent / POINTS).exists() for folder in sweep.runs["folder"]):
        yield Paragraph("A point of the sweep failed or has not finished, so runs may be missing.")


def _diffs(sweep: Sweep, baseline: str | None, count: int) -> Iterator[Block]:
    """Show utterances of the runs that gained most on their baselines, and of the worst."""
    bases = sweep.baselines(baseline)
    ranked = sorted(bases, key=sweep.compare(baseline)["change"].fillna(0).get)
    for name in dict.fromkeys([*ranked[: _RUNS_WITH_DIFFS - 1], *ranked[-1:]]):
        rows, base = sweep.changed(name, bases[name]).head(count), bases[name]
        if len(rows):
            yield Paragraph(f"Run {name} ({sweep.names['method'][name]}) against run {base}:")
        pairs = {run: diffs(sweep.finished[run], rows.index) for run in (base, name)}
        for row in rows.itertuples():
            outputs = [(f"Run {run}", _shortened(pairs[run][row.Index])) for run in pairs]
            errors, direction = abs(row.change), "more" if row.change > 0 else "fewer"
            yield Diff(f"{row.Index}: {errors} {direction} {_plural('error', errors)}", outputs)


def _shortened(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Leave out the middle of any long stretch that is all right, all missed or all added."""
    kept: list[tuple[str, str]] = []
    for _, group in groupby(pairs, lambda pair: (pair[0] == pair[1], not pair[0], not pair[1])):
        words, edge = list(group), _CONTEXT_WORDS
        gap = f"[{len(words) - 2 * edge} more]"
        kept += [*words[:edge], (gap, gap), *words[-edge:]] if len(words) > 3 * edge else words
    return kept


def _reproducing(sweep: Sweep) -> Iterator[Block]:
    commands = defaultdict(list)
    facts: dict[str, dict[str, list[str]]] = defaultdict(dict)  # the runs, by label and value
    for name, run in sweep.finished.items():
        commands[shlex.join(run.provenance.get("command", ()))].append(name)
        known = {label: run.provenance.get(key) for key, label in _FACTS.items()}
        for label, value in (known | run.provenance.get("versions", {})).items():
            if value is not None:
                facts[label].setdefault(str(value), []).append(name)
    for command, names in commands.items():
        if command:
            yield Paragraph(f"The command for {_runs(names)}:")
            yield Command(command)
        else:
            yield Paragraph(f"Made from Python, with the settings in config.yaml: {_runs(names)}.")
    rows = [
        [
            Cell(label),
            Cell(value),
            Cell("all" if len(names) == len(sweep.finished) else _runs(names)),
        ]
        for label, values in facts.items()
        for value, names in values.items()
    ]
    if rows:
        yield Table("provenance", "Provenance.", ["Item", "Value", "Runs"], rows, 3)


def _runs(names: list[str]) -> str:
    if len(names) > 4:
        return f"{len(names)} runs from {names[0]} to {names[-1]}"
    return f"{_plural('run', len(names))} {', '.join(names)}"


def _plural(noun: str, count: int) -> str:
    return f"{noun}s" if count > 1 else noun
