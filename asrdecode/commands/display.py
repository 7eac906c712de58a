"""What the terminal shows. Results go to stdout, all else to stderr."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table

_stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)

# A metric, its heading and its format. A column that no row has is left out.
_COLUMNS = (
    ("wer", "WER", ".2f"),
    ("u_wer", "U-WER", ".2f"),
    ("b_wer", "B-WER", ".2f"),
    ("cer", "CER", ".2f"),
    ("oracle_wer", "Oracle", ".2f"),
    ("search_errors", "Search's", "d"),
    ("model_errors", "Model's", "d"),
    ("insertions", "Ins", "d"),
    ("hotword_recall", "Recall", ".1f"),
    ("hotword_false_insertions", "False", "d"),
    ("hotwords_gained", "Gained", "d"),
    ("hotwords_lost", "Lost", "d"),
    ("nonspeech_words_per_minute", "Words/min", ".1f"),
    ("loops", "Loops", "d"),
    ("flagged_loop", "Looped", "d"),
    ("flagged_token_limit", "At limit", "d"),
    ("flagged_fallback", "Retried", "d"),
    ("flagged_no_speech", "No speech", "d"),
    ("flagged_no_text", "No text", "d"),
    ("flagged_outside_grammar", "Outside", "d"),
    ("flagged_not_rescored", "Not rescored", "d"),
    ("failed", "Failed", "d"),
    ("encode_s", "Encode s", ".1f"),
    ("search_s", "Search s", ".1f"),
    ("rtfx", "RTFx", ".1f"),
    ("emission_delay_p50_ms", "Emit ms", ".0f"),
    ("final_delay_p50_ms", "Final ms", ".0f"),
    ("endpoint_delay_p50_ms", "Endpoint ms", ".0f"),
    ("revision_rate", "Revised", ".1f"),
)
_ONLY_IF_ANY = ("loops", "failed", *(key for key, _, _ in _COLUMNS if key.startswith("flagged")))


class LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _stderr.print(prefix + record.getMessage(), soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Give a function that shows the clips done, of one run or of several in turn.

    The bar starts with the first clip, and so leaves a model's download its own. Where stderr is a
    file, a line for each tenth stands in for it.
    """
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=_stderr, transient=True)
    task = bar.add_task("")

    def update(done: int, total: int) -> None:
        if _stderr.is_terminal:
            if done == 1:
                bar.reset(task, total=total)
                bar.start()
            bar.update(task, completed=done)
            if done == total:
                bar.stop()
        elif total >= 100 and done * 10 // total > (done - 1) * 10 // total:
            _stderr.print(f"{done}/{total}")

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> None:
    """Print a table whose first `labels` columns hold text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < labels else "right")
    for row in rows:
        table.add_row(*row)
    # Never narrower than the table, which would cut numbers short.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def print_metrics(labels: Sequence[Mapping[str, str]], runs: Sequence[Mapping[str, Any]]) -> None:
    """Print a row for each run, after its labels. A failed run has no metrics."""
    runs = [{**run, "insertions": None} if run.get("scored") == 0 else run for run in runs]

    def is_shown(key: str) -> bool:
        values = [run[key] for run in runs if run.get(key) is not None]
        return any(values) if key in _ONLY_IF_ANY else bool(values)

    columns = [(key, heading, form) for key, heading, form in _COLUMNS if is_shown(key)]
    names = list(dict.fromkeys(name for label in labels for name in label))
    rows = [
        [label.get(name, "") for name in names]
        + ["-" if run.get(key) is None else format(run[key], form) for key, _, form in columns]
        for label, run in zip(labels, runs, strict=True)
    ]
    print_table([*names, *(heading for _, heading, _ in columns)], rows, len(names))
    if normalizers := sorted({run["normalizer"] for run in runs if run}):
        print(f"Rates in percent, normalizer={','.join(normalizers)}.")
    for scored, total in sorted({(run["scored"], run["utterances"]) for run in runs if run}):
        if 0 < scored < total:
            print(f"They are of {scored} of {total} clips; the others have no reference.")
    if any(run.get("cached") for run in runs):
        print("A run on cached frames has no encoder time; cache=false measures it.")
