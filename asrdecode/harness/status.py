"""Which folders hold runs, and how far each has come."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError
from asrdecode.core.textfile import files_under
from asrdecode.harness.folder import (
    FAILURE,
    METRICS,
    SHARD,
    UNFINISHED,
    Run,
    load_run,
    read_json,
    tidy,
    write_json,
    writing,
)


def mark_unfinished(folder: Path, notes: Mapping[str, Any], afresh: bool) -> None:
    with writing(folder):
        if afresh:
            tidy(folder)
        write_json(folder / UNFINISHED, notes)
        (folder / FAILURE).unlink(missing_ok=True)


def finished_run(folder: Path, fingerprint: str, shard: int) -> Run | None:
    """Give the run in `folder`, if it is that very one and has all its rows."""
    with suppress(InputError):
        run = load_run(folder)
        same = run.provenance.get("fingerprint") == fingerprint and run.config["shard"] == shard
        if same and sum(1 for _ in run.rows()) == run.metrics["utterances"]:
            tidy(folder)
            return run
    return None


def all_failed(run: Run) -> bool:
    """Whether every clip failed. A shard is excused, since it may have only the bad ones."""
    return run.metrics["failed"] == run.metrics["utterances"] and not (run.folder / SHARD).exists()


def check_any_decoded(run: Run) -> None:
    if all_failed(run):
        raise InputError(f"every clip failed; the first: {next(run.rows())['error']}")


def why_unfinished(folder: Path) -> str | None:
    """Say why the last run in a folder did not finish. An earlier, whole one may lie there too."""
    if (path := folder / FAILURE).exists():
        return read_json(path)["error"]
    if (folder / UNFINISHED).exists() or not (folder / METRICS).exists():
        return "it was stopped, or could not be written; the same command finishes it"
    return None


def outdated(runs: Mapping[str, Run]) -> dict[str, str]:
    """Find a sweep's points that were decoded from an earlier version of a file, and say which."""
    latest_digests: dict[tuple[Path, str], str] = {}
    reasons = {}
    points = [name for name, run in runs.items() if (run.folder.parent / "multirun.yaml").exists()]
    points.sort(key=lambda name: -(runs[name].folder / METRICS).stat().st_mtime_ns)
    for name in points:
        for path, digest in runs[name].provenance.get("inputs", {}).items():
            if latest_digests.setdefault((runs[name].folder.parent, path), digest) != digest:
                reasons[name] = f"it is from before {path} changed; run the sweep again"
    return reasons


def find_runs(folders: str | Path | Sequence[str | Path]) -> dict[str, Path]:
    """Find the run folders in or under `folders`, finished or not, and give each a short name."""
    roots = folders if isinstance(folders, list | tuple) else [folders]
    by_real_path: dict[Path, Path] = {}
    for root in map(Path, map(str, roots)):
        marks = (path for path in files_under(root) if path.name in (METRICS, FAILURE, UNFINISHED))
        if not (run_folders := sorted({path.parent for path in marks}, key=_in_natural_order)):
            raise InputError(f"{root}: {'holds no run' if root.is_dir() else 'no such folder'}")
        for path in run_folders:
            by_real_path.setdefault(path.resolve(), Path(os.path.abspath(path)))
    if not by_real_path:
        raise InputError("name a run's or a sweep's folder")
    top = os.path.commonpath([path.parent for path in by_real_path.values()])
    return {path.relative_to(top).as_posix(): path for path in by_real_path.values()}


def _in_natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
