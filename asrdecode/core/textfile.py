"""Finding and reading users' files, and writing files that are whole or absent."""

import filecmp
import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from asrdecode.core.errors import InputError, os_errors
from asrdecode.core.ownership import back_up_others, note_as_own

SEPARATOR_HINT = re.compile(r'"?sep=.?"?')  # Excel's first line
_UNDECODED = re.compile("[\udc80-\udcff]")


def numbered_lines(path: Path, opener: Callable[..., Any] = open) -> Iterator[tuple[int, str]]:
    """Yield each line of a UTF-8 file after its number, and refuse any other encoding."""
    # Undecodable bytes become lone surrogates, so that the error can name their line.
    with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, start=1):
            if "\0" in line or not line.isascii() and _UNDECODED.search(line):
                raise InputError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8")
            yield number, line


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, after its place ("file, line 3") for messages."""
    with os_errors(path):
        for number, line in numbered_lines(path):
            if line.strip():  # files joined with `cat` keep each part's byte order mark
                yield f"{path}, line {number}", line.rstrip("\n").removeprefix("\ufeff")


def unquote(cell: str) -> str:
    """Undo a spreadsheet's quoting, but leave bare quotes, which corpora have, alone."""
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', ""):
        return cell[1:-1].replace('""', '"')
    return cell


def files_under(folder: Path) -> list[Path]:
    """List the files at any depth, but not hidden ones.

    A folder that links also lead to is listed once, under its real name if that lies within.
    """
    files, seen = list[Path](), set[str]()
    subfolders, links = [folder], list[Path]()
    while subfolders or links:
        parent = subfolders.pop() if subfolders else links.pop(0)
        if not os.path.isdir(parent) or (real_path := os.path.realpath(parent)) in seen:
            continue
        seen.add(real_path)
        for name in sorted(glob.glob("*", root_dir=parent)):
            path = parent / name
            if path.is_dir():
                (links if path.is_symlink() else subfolders).append(path)
            else:
                files.append(path)
    return sorted(files, key=str)


@contextmanager
def write_whole(path: Path, command: str | None = None) -> Iterator[TextIO]:
    """Open a file that takes the name `path` only once it is complete.

    With a `command`, a file there that is not that command's own earlier output is backed up.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "w", encoding="utf-8", errors="backslashreplace") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a machine that goes down may leave it empty
        if command and path.is_file() and not filecmp.cmp(partial, path, shallow=False):
            back_up_others([path], command)
        partial.replace(path)
        if command:
            note_as_own(path, command)
    finally:
        partial.unlink(missing_ok=True)
