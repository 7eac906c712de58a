"""References and other systems' output, as JSON Lines or tab-separated text."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrdecode.data.manifest import parse_json, parse_row, read_json_lines, with_unique_ids
from asrdecode.data.utterance import Utterance
from asrdecode.errors import InputError
from asrdecode.textfile import read_lines

_LISTS = ("rare_words", "hotwords")
_COLUMNS = ("id", "text", *_LISTS)  # of a table without a header


def read_references(path: Path) -> Iterator[Utterance]:
    return _read(path, ("text",))


def read_hypotheses(path: Path) -> Iterator[Utterance]:
    """A row's `text` is its "pred_text" if it has one, as in a run's hypotheses.jsonl."""
    return _read(path, ("pred_text", "text"))


def _read(path: Path, text_keys: tuple[str, ...]) -> Iterator[Utterance]:
    def utterances() -> Iterator[tuple[str, Utterance]]:
        is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        for place, row in read_json_lines(path) if is_json else _read_table(path):
            key = next((key for key in text_keys if key in row), "text")
            if not isinstance(row.get(key), str):
                raise InputError(f'{place}: "{key}" is missing, or is not text')
            yield place, replace(parse_row(place, row, path.parent), text=row[key])

    return with_unique_ids(path, utterances())


def _read_table(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    columns: list[str] = []
    for place, line in read_lines(path):
        cells = [_unquote(cell.strip()) for cell in line.split("\t")]
        if not columns:
            names = [cell.lower() for cell in cells]
            if "id" in names and ("text" in names or "pred_text" in names):
                columns = names
                continue
            columns = list(_COLUMNS)
        if len(cells) == 1 and any(separator in cells[0] for separator in " ,;"):
            raise InputError(f"{place}: no tab between the id and the text")
        if any(cells[len(columns) :]):
            raise InputError(f"{place}: more than {len(columns)} columns")
        # Editors strip the tab that comes before an empty transcript.
        row: dict[str, Any] = dict(zip(columns, cells + [""] * len(columns), strict=False))
        for key in (*_LISTS, "duration", "offset"):
            row[key] = parse_json(f"{place}, column {key}", row[key]) if row.get(key) else None
        yield place, row


def _unquote(cell: str) -> str:
    """Undo a spreadsheet's quoting, but leave bare quotes, which corpora have, alone."""
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', ""):
        return cell[1:-1].replace('""', '"')
    return cell
