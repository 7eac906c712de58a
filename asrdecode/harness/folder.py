"""A run's folder: writing it, and reading it back."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from asrdecode.core import markup
from asrdecode.core.errors import InputError, blamed_on, os_errors
from asrdecode.core.ownership import back_up_others, locked, note_as_own
from asrdecode.core.textfile import write_whole
from asrdecode.data.manifest import parse_json, read_json_lines
from asrdecode.harness.fingerprint import REPORT_KEYS
from asrdecode.harness.migration import migrated_provenance, migrated_rows
from asrdecode.harness.origin import origin_of

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
HYPOTHESES, METRICS, FAILURE = "hypotheses.jsonl", "metrics.json", "failure.json"
CONFIG, PROVENANCE = "config.yaml", "provenance.json"
_FILES = (METRICS, PROVENANCE, CONFIG, HYPOTHESES)
SHARD, UNFINISHED = "shard.json", "unfinished.json"
POINTS = ".points"  # in a sweep's folder, until all its points have finished
_SHOWN = ("wer", "cer", "u_wer", "b_wer", "hotword_recall", "hotword_false_insertions", "rtfx")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    """A finished run, as `run`, `score`, `merge` and `load_run` give it.

    Args:
        folder: Where its files are.
        metrics: The contents of metrics.json, such as "wer", with rates in percent.
        config: The contents of config.yaml.
        provenance: The contents of provenance.json, which says what it takes to repeat the run.

    Examples:
        >>> run = asrdecode.score("set.jsonl", "other.tsv", "out")
        >>> [(row["text"], row["pred_text"]) for row in run.rows()]
        [('ask melchizedek', 'ask ann')]
    """

    folder: Path
    metrics: Mapping[str, Any]
    config: Mapping[str, Any]
    provenance: Mapping[str, Any]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of hypotheses.jsonl, in the manifest's order."""
        stored = (row for _, row in read_json_lines(self.folder / HYPOTHESES))
        return migrated_rows(stored, self.metrics["normalizer"])

    def words(self) -> "pd.DataFrame":
        """Give a table with a row for each word of the output, and for each deleted one.

        It has the clip's `id`, the word's `place`, its text as `written` and as scored (`output`),
        the `reference` word, the `kind` of error, `start`, `end`, `confidence`, `alternatives` and
        the word's evidence. A stream's words also have when they were `shown` and made `final`.
        """
        from asrdecode.harness.word_table import word_table  # which imports pandas

        return word_table(self.rows(), self.metrics["normalizer"], self.has_old_confidence())

    def has_old_confidence(self) -> bool:
        """Say whether its words' confidences are products of tokens' probabilities, as they were in
        earlier releases, and not the probability that a word is right."""
        return "confidence_nce" not in self.metrics and any(row.get("words") for row in self.rows())

    def _repr_html_(self) -> str:
        shown = {key: self.metrics[key] for key in _SHOWN if self.metrics.get(key) is not None}
        return markup.block(
            markup.paragraph(str(self.folder)), markup.table([*shown], [[*shown.values()]])
        )


def load_run(folder: str | Path) -> Run:
    """Read a finished run, or raise an `InputError` if the folder holds none.

    Args:
        folder: The `output_dir` of a run, or of one point of a sweep.

    Examples:
        >>> _ = asrdecode.score("set.jsonl", "other.tsv", "out")
        >>> asrdecode.load_run("out").metrics["substitutions"]
        1
    """
    folder = Path(folder)
    for name in METRICS, PROVENANCE, CONFIG:
        if not os.path.isfile(folder / name):
            raise InputError(f"{folder} is not a finished run: it has no {name}")
    metrics, provenance = read_json(folder / METRICS), read_json(folder / PROVENANCE)
    if metrics.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder / METRICS}: format_version is {metrics.get('format_version')}, but this "
            f"asrdecode reads {FORMAT_VERSION}; upgrade it"
        )
    with blamed_on(str(folder / CONFIG)):
        config = dict(yaml.safe_load((folder / CONFIG).read_text(encoding="utf-8-sig")))
    return Run(folder, metrics, config, migrated_provenance(provenance))


def typed_settings(notes: Mapping[str, Any]) -> dict[str, str]:
    """Give the command line's overrides, from a run's provenance or the notes that it left."""
    pairs = (item.partition("=") for item in notes.get("overrides", ()))
    return {name.lstrip("+~"): value.strip("'") for name, _, value in pairs}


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
    command: str = "run",
) -> Run:
    """Write all `rows`, then ask for `metrics`. An earlier run stays until the rows are whole.

    metrics.json goes first and comes last, so a folder that has it is one whole run.
    """
    if command != "run" and "origin" not in provenance:  # a run adds what its models have loaded
        provenance = {**provenance, "origin": origin_of(config)}
    if origin := provenance.get("origin"):
        provenance = {**provenance, "origin": origin | {"run_folder": str(folder.resolve())}}
    with writing(folder), locked(folder):
        with write_whole(folder / HYPOTHESES) as file:
            for row in rows:
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
            file.flush()  # a full disk must show before the earlier run is touched
            back_up_others([folder / name for name in _FILES], command)
            for name in METRICS, SHARD:
                (folder / name).unlink(missing_ok=True)
        with write_whole(folder / CONFIG) as file:
            yaml.safe_dump(dict(config), file, allow_unicode=True, sort_keys=False)
        write_json(folder / PROVENANCE, provenance)
        write_json(folder / METRICS, {"format_version": FORMAT_VERSION, **metrics()})
        tidy(folder)
        for name in _FILES:
            note_as_own(folder / name, command)
    return load_run(folder)


def relabelled(run: Run, config: Mapping[str, Any]) -> Run:
    """Give a finished run what `config` says of it for reports, without decoding it again."""
    updated = {**run.config, **{key: config[key] for key in REPORT_KEYS if key in config}}
    if updated == run.config:
        return run
    with write_whole(run.folder / CONFIG, "run") as file:
        yaml.safe_dump(updated, file, allow_unicode=True, sort_keys=False)
    return load_run(run.folder)


def journal_path(folder: Path, key: str) -> Path:
    return folder / f".{key}.journal"


def tidy(folder: Path) -> None:
    """Remove what runs that failed or were killed have left."""
    partials = (f".{name}.*.partial" for name in (*_FILES, FAILURE, SHARD, UNFINISHED))
    for pattern in (*partials, journal_path(folder, "*").name, FAILURE, UNFINISHED):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    with blamed_on(str(path)):
        return dict(parse_json(str(path), path.read_text(encoding="utf-8-sig")))


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Make a folder, and turn a failure to write there into an `InputError`."""
    is_new = not os.path.exists(folder)
    try:
        with os_errors(f"cannot write to {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
            yield
    except InputError:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # if it is still empty
        raise


def write_json(path: Path, value: Mapping[str, Any], command: str | None = None) -> None:
    with writing(path.parent), write_whole(path, command) as file:
        file.write(json.dumps(value, indent=2, ensure_ascii=False) + "\n")
