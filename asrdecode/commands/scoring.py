"""`asrdecode score`, `merge`, `combine`, `export` and `confidence`, which need no model."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import asrdecode
from asrdecode.commands.display import print_metrics, print_table
from asrdecode.harness.folder import Run
from asrdecode.metrics.accuracy import ERRORS, ROW_COUNTS

Config = Mapping[str, Any]
_MOST_SLICES = 100


def score(config: Config, folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    keys = "ref", "hyp", "normalizer", "baseline", "hyp_column", "label", "fragments"
    settings = {key: config[key] for key in keys}
    hotwords = asrdecode.HotwordLists(**config["hotwords"])
    run = asrdecode.score(output_dir=folder, hotwords=hotwords, notes=notes, **settings)
    if not swept and "sclite" in next(run.rows()):
        _print_slices(run)
    return run


def _print_slices(run: Run) -> None:
    """Print the errors of each speaker and of each STM label, as sclite's summaries have them."""
    totals: dict[str, dict[str, Counter[str]]] = {"Speaker": {}, "Label": {}}
    for row in run.rows():
        labels = row.get("fields", {}).get("stm_label", "").split(",")
        for heading, names in ("Speaker", [row.get("speaker")]), ("Label", labels):
            for name in filter(None, names):
                counts = totals[heading].setdefault(name, Counter())
                counts.update({key: row[key] or 0 for key in ROW_COUNTS})
    for heading, by_name in totals.items():
        if 1 < len(by_name) <= _MOST_SLICES:
            lines = [[name, *_cells(counts)] for name, counts in by_name.items()]
            print_table([heading, "Words", "Sub", "Del", "Ins", "WER"], lines, 1)
            print()


def _cells(counts: Counter[str]) -> list[str]:
    words, errors = counts["reference_words"], [counts[kind] for kind in ERRORS]
    return [str(words), *map(str, errors), f"{100 * sum(errors) / words:.2f}" if words else "-"]


def merge(config: Config) -> None:
    runs = asrdecode.merge(config["runs"], config["output_dir"])
    print_metrics([{"run": run.folder.name} for run in runs], [run.metrics for run in runs])
    print(f"Saved in {config['output_dir']}")


def combine(config: Config) -> None:
    run = asrdecode.combine(**config)
    print_metrics([{}], [run.metrics])
    print(f"Saved in {run.folder}")


def export(config: Config) -> None:
    print("Saved", ", ".join(map(str, asrdecode.export(config["run"], config["output_dir"]))))


def confidence(config: Config) -> None:
    measures = asrdecode.fit_confidence(config["runs"], config["output"])
    lines = [[name, *(f"{value:.3f}" for value in row.values())] for name, row in measures.items()]
    print_table(["Confidences", "AUC", "NCE", "ECE"], lines, 1)
    print(f"Saved {config['output']}; use it with confidence.path={config['output']}")
