"""Tab-, comma- and semicolon-separated tables, as rows in a manifest's form."""

import csv
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, log
from asrdecode.core.textfile import SEPARATOR_HINT, read_lines, unquote
from asrdecode.data.manifest import ALIASES, Aliases, key_name, parse_json

_BEFORE_HEADER = re.compile(rf"{SEPARATOR_HINT.pattern}|[\s,;]*")
_TITLE_ROWS = 10  # that may stand above a header, and would pass for rows without one

Lines = Iterator[tuple[str, str]]


def column_names(cells: Sequence[str], aliases: Aliases = ALIASES) -> list[str]:
    names = list(map(key_name, cells))
    for key, others in aliases.items():
        if found := [name for name in (key, *others) if name in names]:
            names[names.index(found[0])] = key
    return names


def read_table(
    path: Path,
    is_header: Callable[[Collection[str]], bool],
    headless: Sequence[str] = (),
    aliases: Aliases = ALIASES,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The header shows the separator. Without one, tabs part the `headless` columns."""
    lines: Lines = dropwhile(lambda line: _BEFORE_HEADER.fullmatch(line[1]), read_lines(path))
    if not (first := next(lines, None)):
        return
    for separator in "\t,;":
        columns = column_names([unquote(x.strip()) for x in first[1].split(separator)], aliases)
        if has_header := is_header(columns):
            break
    else:
        if not headless:
            names = ", ".join(["audio_filepath", *ALIASES["audio_filepath"]])
            raise InputError(f"{first[0]}: the header needs a column for the audio: {names}")
        separator, columns, lines = "\t", list(headless), chain([first], lines)
    if twice := [name for name in ALIASES if columns.count(name) > 1]:
        raise InputError(f"{first[0]}: two columns are called {twice[0]!r}")

    rows = _tabbed(lines) if separator == "\t" else _quoted(lines, separator)
    for number, (place, cells) in enumerate(rows):
        if not any(cells):
            continue
        if not has_header and number < _TITLE_ROWS and is_header(column_names(cells)):
            raise InputError(f"{place}: this is a header; remove the lines above it")
        if not has_header and number == 0 and {*column_names(cells)} & {"id", "text", "pred_text"}:
            log.warning(f"{place} is read as an utterance; a header names the columns id and text")
        if any(cells[len(columns) :]):
            raise InputError(f"{place}: more than {len(columns)} columns")
        if separator != "\t" and any(columns[len(cells) :]):
            raise InputError(f"{place}: {len(cells)} of the header's {len(columns)} columns")
        if len(cells) == 1 < len(columns) and any(mark in cells[0] for mark in " ,;"):
            either = "" if has_header or number else ", and no header that names id and text"
            raise InputError(
                f"{place}: no tab between the {columns[0]} and the {columns[1]}{either}"
            )
        # Editors strip the tab that comes before an empty transcript.
        yield place, _typed(place, dict(zip(columns, cells + [""] * len(columns), strict=False)))


def audio_folder(folder: Path, row: dict[str, Any]) -> Path:
    """For a table in `folder`. Common Voice's name the files that lie in `clips`."""
    name = row.get("audio_filepath")
    if name and not os.path.exists(folder / name) and os.path.exists(folder / "clips" / name):
        return folder / "clips"
    return folder


def _tabbed(lines: Lines) -> Iterator[tuple[str, list[str]]]:
    """A spreadsheet quotes a cell that has a line break. A corpus leaves a quote open, and has
    tabs on the next line."""
    ahead: deque[tuple[str, str]] = deque()
    while first := ahead.popleft() if ahead else next(lines, None):
        place, row = first
        while _is_open(cell := row.rpartition("\t")[2]):
            if not (ahead and _ends_a_cell(ahead[-1][1])):
                ahead.extend(_to_a_cells_end(lines))
            rest = "".join(f"\n{line}" for _, line in ahead)
            if unquote(whole := (cell + rest.partition("\t")[0]).strip()) == whole:
                break
            row += rest
            ahead.clear()
        yield place, [unquote(x.strip()) for x in row.split("\t")]


def _to_a_cells_end(lines: Lines) -> Lines:
    for place, line in lines:
        yield place, line
        if _ends_a_cell(line):
            return


def _ends_a_cell(line: str) -> bool:
    return "\t" in line or '"' in line.replace('""', "")


def _is_open(cell: str) -> bool:
    return cell.startswith('"') and '"' not in cell[1:].replace('""', "")


def _quoted(lines: Lines, separator: str) -> Iterator[tuple[str, list[str]]]:
    places: list[str] = []  # of the lines of one row

    def texts() -> Iterator[str]:
        for place, line in lines:
            places.append(place)
            yield line.rstrip() + "\n"

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
            yield places[0], [cell.strip() for cell in cells]
            places.clear()
    except csv.Error as error:
        raise InputError(
            f'{places[0]}: {error}; a quoted cell ends with ", and writes its own quotes as ""'
        ) from error


def _typed(place: str, row: dict[str, Any]) -> dict[str, Any]:
    for key in "rare_words", "hotwords":
        row[key] = parse_json(f"{place}, column {key}", row[key]) if row.get(key) else None
    for key in "duration", "offset":
        try:
            row[key] = float(row[key].replace(",", ".")) if row.get(key) else None
        except ValueError:
            raise InputError(f"{place}, column {key}: {row[key]!r} is not seconds") from None
    return row
