"""Finding and reading users' files, and writing files that are whole or absent."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from asrdecode.core.errors import InputError

SEPARATOR_HINT = re.compile(r'"?sep=.?"?')  # Excel's first line


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, after its place ("file, line 3") for messages."""
    try:
        # Undecodable bytes become lone surrogates, so that the error can name their line.
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, line in enumerate(lines, start=1):
                place = f"{path}, line {number}"
                if "\0" in line or not line.isascii() and not _is_unicode(line):
                    raise InputError(f"{place}: not UTF-8 text; save the file as UTF-8")
                if line.strip():
                    # Files joined with `cat` keep each part's byte order mark.
                    yield place, line.rstrip("\n").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _is_unicode(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return False
    return True


def unquote(cell: str) -> str:
    """Undo a spreadsheet's quoting, but leave bare quotes, which corpora have, alone."""
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', ""):
        return cell[1:-1].replace('""', '"')
    return cell


def files_under(folder: Path) -> list[Path]:
    """At any depth, without hidden ones. Unlike `Path.rglob`, it follows links to folders."""
    return [folder / name for name in sorted(glob.glob("**", root_dir=folder, recursive=True))]


@contextmanager
def write_whole(path: Path) -> Iterator[TextIO]:
    """Open a file that takes the name `path` only once it is complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "w", encoding="utf-8", errors="backslashreplace") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a machine that goes down may leave it empty
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
