"""`asrdecode score`, `merge`, `combine` and `export`, which work on transcripts without a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import asrdecode
from asrdecode.commands.display import print_metrics
from asrdecode.harness.folder import Run

Config = Mapping[str, Any]


def score(config: Config, folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    keys = "ref", "hyp", "normalizer", "baseline", "hyp_column", "label"
    settings = {key: config[key] for key in keys}
    hotwords = asrdecode.HotwordLists(**config["hotwords"])
    return asrdecode.score(output_dir=folder, hotwords=hotwords, notes=notes, **settings)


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
