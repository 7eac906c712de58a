"""Tab-, comma- and semicolon-separated tables, as rows in a manifest's form."""

import csv
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, warn_once
from asrdecode.core.textfile import SEPARATOR_HINT, read_lines, unquote
from asrdecode.data.manifest import ALIASES, Aliases, Rows, key_name, parse_json

_BEFORE_HEADER = re.compile(rf"{SEPARATOR_HINT.pattern}|[\s,;]*")
_TITLE_ROWS = 10  # that may stand above a header

Lines = Iterator[tuple[str, str]]  # each after its place


def column_names(cells: Sequence[str], aliases: Aliases = ALIASES) -> list[str]:
    """Turn a header's cells into a manifest's keys."""
    names = list(map(key_name, cells))
    for key, others in aliases.items():
        if present := [name for name in (key, *others) if name in names]:
            names[names.index(present[0])] = key
    return names


def read_table(
    path: Path,
    is_header: Callable[[Collection[str]], bool],
    headless: Sequence[str] = (),
    aliases: Aliases = ALIASES,
) -> Rows:
    """Yield a table's rows. Its header shows the separator, or tabs part the `headless` columns."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines: Lines = dropwhile(lambda line: _BEFORE_HEADER.fullmatch(line[1]), read_lines(path))
    if not (top := list(islice(lines, _TITLE_ROWS + 1))):
        return
    if header := _find_header(top, is_header, aliases):
        index, separator, columns = header
        _check_header(top[index][0], columns, separator, above=top[:index])
        top = top[index + 1 :]
    elif headless:
        separator, columns = "\t", list(headless)
    else:
        names = ", ".join(["audio_filepath", *ALIASES["audio_filepath"]])
        raise InputError(f"{top[0][0]}: the header needs a column for the audio: {names}")

    lines = chain(top, lines)
    rows = _tabbed(lines) if separator == "\t" else _quoted(lines, separator)
    for number, (place, cells) in enumerate(rows):
        if not any(cells):
            continue
        if not header and number == 0 and {*column_names(cells)} & {"id", "text", "pred_text"}:
            raise InputError(
                f"{place} looks like a header, but lacks id or text; name those two columns so, "
                "or if it is an utterance, put such a header above it"
            )
        if any(cells[len(columns) :]):
            raise InputError(f"{place}: more than {len(columns)} columns")
        if separator != "\t" and any(columns[len(cells) :]):
            raise InputError(f"{place}: {len(cells)} of the header's {len(columns)} columns")
        if len(cells) == 1 < len(columns) and any(mark in cells[0] for mark in " ,;"):
            either = "" if header or number else ", and no header that names id and text"
            raise InputError(
                f"{place}: no tab between the {columns[0]} and the {columns[1]}{either}"
            )
        # Editors strip the tab that comes before an empty transcript.
        yield place, _typed(place, dict(zip(columns, cells + [""] * len(columns), strict=False)))


def _find_header(
    top: list[tuple[str, str]], is_header: Callable[[Collection[str]], bool], aliases: Aliases
) -> tuple[int, str, list[str]] | None:
    """Give the header's index among the first lines, its separator and its columns."""
    for index, (_, line) in enumerate(top):
        for separator in "\t,;":
            columns = column_names(_cells(line, separator), aliases)
            if is_header(columns):
                return index, separator, columns
    return None


def _check_header(
    place: str, columns: list[str], separator: str, above: list[tuple[str, str]]
) -> None:
    for earlier, line in above:
        if all(cells := _cells(line, separator)) and len(cells) == len(columns):
            raise InputError(f"{place}: this is a header, and {earlier} looks like a row above it")
    if twice := [name for name in ALIASES if columns.count(name) > 1]:
        raise InputError(f"{place}: two columns are called {twice[0]!r}")


def _cells(line: str, separator: str) -> list[str]:
    if separator == "\t":  # where quotes may be bare
        return [unquote(cell.strip()) for cell in line.split("\t")]
    [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in cells]


def warning_of_blanks(rows: Rows) -> Rows:
    """Yield the rows, and then warn of blank references, which may be silent or not transcribed."""
    blank = []
    for place, row in rows:
        if row.get("text") == "":
            blank.append(place)
        yield place, row
    if blank:
        more = f", as are {len(blank) - 1} more" if len(blank) > 1 else ""
        warn_once(
            f"{blank[0]}: the reference is blank{more}. That counts as silence, in which each word "
            "is an insertion; remove a row that is not transcribed"
        )


def audio_folder(folder: Path, row: dict[str, Any]) -> Path:
    """Give the folder that a row's path starts from: the table's, or Common Voice's `clips`."""
    name = row.get("audio_filepath")
    if name and not os.path.exists(folder / name) and os.path.exists(folder / "clips" / name):
        return folder / "clips"
    return folder


def _tabbed(lines: Lines) -> Iterator[tuple[str, list[str]]]:
    """Yield the cells of each tab-separated row, which may span several lines.

    A spreadsheet quotes a cell that has a line break. A corpus such as Common Voice leaves a quote
    open, and has tabs on the next line. `csv` reads either kind, but only if it is told which.
    """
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
        yield place, _cells(row, "\t")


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
    """Yield the cells of each comma- or semicolon-separated row."""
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
    """Parse the cells that hold lists and seconds."""
    for key in "rare_words", "hotwords":
        row[key] = parse_json(f"{place}, column {key}", row[key]) if row.get(key) else None
    for key in "duration", "offset":
        try:
            row[key] = float(row[key].replace(",", ".")) if row.get(key) else None
        except ValueError:
            raise InputError(f"{place}, column {key}: {row[key]!r} is not seconds") from None
    return row
