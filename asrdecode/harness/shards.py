"""Merging a set's shards into the run that would have decoded all of it."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError
from asrdecode.harness.folder import SHARD, Run, check_writable, load_run, read_json, write_run
from asrdecode.harness.migration import migrated_times
from asrdecode.harness.status import find_runs, why_unfinished
from asrdecode.harness.totals import Totals

Shard = tuple[Run, dict[str, Any]]  # with its shard.json


def merge(runs: str | Path | Sequence[str | Path], output_dir: str | Path) -> list[Run]:
    """Join the shards of a set into the run that would have decoded all of it.

    Shards come from the `run` command with `shards=N`. It gives a run for each setting among them.

    Args:
        runs: One folder or several, with the shards in or under them.
        output_dir: The merged run's folder, or for shards of several settings that of a sweep.

    Examples:
        >>> [whole] = asrdecode.merge("parts", "whole")
        >>> whole.provenance["merged_shards"]
        2
    """
    groups: dict[str, dict[int, Shard]] = defaultdict(dict)
    folders = [
        folder for folder in find_runs(runs).values() if not _is_earlier_result(folder, output_dir)
    ]
    if not folders:
        raise InputError(f"{runs} holds only merged runs; shards come from run with shards=N")
    for folder in folders:
        if why := why_unfinished(folder):
            raise InputError(f"{folder} has not finished: {why}")
        run = load_run(folder)
        if not (folder / SHARD).exists():
            raise InputError(f"{folder} is not a shard; those come from run with shards=N")
        shard = read_json(folder / SHARD)
        groups[run.provenance["fingerprint"]][shard["shard"]] = run, shard
    targets = [
        Path(output_dir, str(index) if len(groups) > 1 else "") for index in range(len(groups))
    ]
    for group, target in zip(groups.values(), targets, strict=True):
        run, shard = next(iter(group.values()))
        if missing := [str(number) for number in range(shard["shards"]) if number not in group]:
            raise InputError(
                f"no shard={','.join(missing)} goes with {run.folder}; all shards need the same "
                "settings, data and code"
            )
        check_writable(target, *folders)
    return [
        _merged(list(group.values()), target)
        for group, target in zip(groups.values(), targets, strict=True)
    ]


def _is_earlier_result(folder: Path, output_dir: str | Path) -> bool:
    inside = folder.resolve().is_relative_to(Path(output_dir).resolve())
    return inside and not why_unfinished(folder) and "merged_shards" in load_run(folder).provenance


def _merged(shards: Sequence[Shard], folder: Path) -> Run:
    first = shards[0][0]
    totals = Totals(first.metrics["normalizer"])
    for run, shard in shards:
        if sum(1 for _ in run.rows()) != len(shard["places"]):
            raise InputError(f"{run.folder} has not the rows that its {SHARD} lists")
        totals.add_times(migrated_times(shard))
    placed = (zip(shard["places"], run.rows(), strict=True) for run, shard in shards)
    rows = (totals.add_row(row) for _, row in heapq.merge(*placed, key=itemgetter(0)))

    def metrics() -> dict[str, Any]:
        """Give the measures that the shards recorded. Their rows may lack what others need."""
        recorded = {key for run, _ in shards for key in run.metrics}
        merged = totals.metrics(first.metrics.get("chunk_ms"), "search_errors" in recorded)
        return {key: value for key, value in merged.items() if key in recorded}

    config = {**first.config, "output_dir": str(folder), "shards": 1, "shard": 0}
    overrides = [
        text for text in first.provenance["overrides"] if not text.startswith(("shard=", "shards="))
    ]
    provenance = {**first.provenance, "overrides": overrides, "merged_shards": len(shards)}
    del provenance["fingerprint"]
    return write_run(folder, rows, metrics, config, provenance, "merge")
