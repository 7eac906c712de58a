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
    """The run in `folder`, if it is that very one and has all its rows."""
    with suppress(InputError):
        run = load_run(folder)
        same = (
            run.provenance.get("fingerprint") == fingerprint and run.config.get("shard", 0) == shard
        )
        if same and sum(1 for _ in run.rows()) == run.metrics["utterances"]:
            tidy(folder)
            return run
    return None


def why_unfinished(folder: Path) -> str | None:
    """Of the last attempt in a folder. An earlier, whole run may lie there too."""
    if (path := folder / FAILURE).exists():
        return read_json(path)["error"]
    if (folder / UNFINISHED).exists() or not (folder / METRICS).exists():
        return "it was stopped, or could not be written; the same command finishes it"
    return None


def outdated(runs: Mapping[str, Run]) -> dict[str, str]:
    """Why not to show a sweep's points that were decoded from an earlier version of a file."""
    latest, found = dict[tuple[Path, str], str](), {}
    points = [name for name, run in runs.items() if (run.folder.parent / "multirun.yaml").exists()]
    for name in sorted(points, key=lambda x: -(runs[x].folder / METRICS).stat().st_mtime_ns):
        for path, digest in runs[name].provenance.get("inputs", {}).items():
            if latest.setdefault((runs[name].folder.parent, path), digest) != digest:
                found[name] = f"it is from before {path} changed; run the sweep again"
    return found


def find_runs(folders: str | Path | Sequence[str | Path]) -> dict[str, Path]:
    """The run folders in or under `folders`, finished or not, each by a short name."""
    roots = [Path(str(x)) for x in (folders if isinstance(folders, list | tuple) else [folders])]
    found: dict[Path, Path] = {}  # by where each really is
    for root in roots:
        marks = (path for path in files_under(root) if path.name in (METRICS, FAILURE, UNFINISHED))
        if not (own := sorted({path.parent for path in marks}, key=_in_natural_order)):
            raise InputError(f"{root}: {'holds no run' if root.is_dir() else 'no such folder'}")
        for path in own:
            found.setdefault(path.resolve(), Path(os.path.abspath(path)))
    if not found:
        raise InputError("name a run's or a sweep's folder")
    top = os.path.commonpath([path.parent for path in found.values()])
    return {path.relative_to(top).as_posix(): path for path in found.values()}


def _in_natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
