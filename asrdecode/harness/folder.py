"""A run's folder: writing it, and reading it back."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from asrdecode.data.manifest import parse_json, read_json_lines
from asrdecode.errors import InputError
from asrdecode.textfile import write_whole

FORMAT_VERSION = 1
HYPOTHESES, METRICS, FAILURE = "hypotheses.jsonl", "metrics.json", "failure.json"
CONFIG, PROVENANCE = "config.yaml", "provenance.json"

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: Mapping[str, Any]
    config: Mapping[str, Any]
    provenance: Mapping[str, Any]

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of hypotheses.jsonl, in the manifest's order."""
        return (row for _, row in read_json_lines(self.folder / HYPOTHESES))


def load_run(folder: str | Path) -> Run:
    folder = Path(folder)

    def read(name: str) -> str:
        try:
            return (folder / name).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(f"{folder} is not a finished run: {name}: {error.strerror}") from error

    metrics, provenance = (parse_json(str(folder / x), read(x)) for x in (METRICS, PROVENANCE))
    if metrics.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder / METRICS}: format_version is {metrics.get('format_version')}, but this "
            f"asrdecode reads {FORMAT_VERSION}; upgrade it"
        )
    return Run(folder, metrics, yaml.safe_load(read(CONFIG)), provenance)


def check_writable(folder: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a folder that cannot be made or in which an input would be lost."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"output_dir {folder}: {nearest} is not a folder that can be written to")
    for source in inputs:
        if source and source.resolve() in (folder.resolve(), (folder / HYPOTHESES).resolve()):
            raise InputError(f"output_dir {folder} would overwrite {source}; choose another folder")


def write_run(
    folder: Path,
    rows: Iterator[Row],
    metrics: Callable[[], Mapping[str, Any]],
    config: Mapping[str, Any],
    provenance: Mapping[str, Any],
) -> Run:
    """Draw all `rows`, then ask for `metrics`. An earlier run there stays until that has worked.

    metrics.json goes first and comes last, so a folder that has it is one whole run.
    """
    with writing(folder):
        with write_whole(folder / HYPOTHESES) as file:
            for row in rows:
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
            (folder / METRICS).unlink(missing_ok=True)
        with write_whole(folder / CONFIG) as file:
            yaml.safe_dump(dict(config), file, allow_unicode=True, sort_keys=False)
        write_json(folder / PROVENANCE, provenance)
        write_json(folder / METRICS, {"format_version": FORMAT_VERSION, **metrics()})
        (folder / FAILURE).unlink(missing_ok=True)
    return load_run(folder)


def write_failure(folder: Path, failure: Mapping[str, Any]) -> None:
    with writing(folder):
        write_json(folder / FAILURE, failure)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write the run to {folder}: {error.strerror}") from error


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    with write_whole(path) as file:
        file.write(json.dumps(value, indent=2, ensure_ascii=False) + "\n")
