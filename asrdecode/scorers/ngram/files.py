"""Opening the files of language models and corpora, which are often gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from asrdecode.core.errors import InputError, os_errors
from asrdecode.core.textfile import numbered_lines, write_whole


def file_path(name: str, path: object) -> Path:
    """Check that the setting `name` is a path, and give it."""
    if not isinstance(path, str | Path) or not str(path):
        raise InputError(f"{name} must be a file's path, not {path!r}")
    return Path(path).expanduser()


def first_bytes(path: Path) -> bytes:
    """Read enough of a file to tell its format."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe; give the path of a file")
    with os_errors(path), open(path, "rb") as file:
        return file.read(512)


def byte_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Read each line that is not blank, stripped, as valid UTF-8.

    Bytes split at ASCII white space alone. NeMo's names for tokens include Unicode's other spaces.
    """
    opener = gzip.open if first_bytes(path).startswith(b"\x1f\x8b") else open
    number = 0
    try:
        for number, text in numbered_lines(path, opener):
            if line := text.encode().strip():
                yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path}, line {number + 1}: the gzip data is truncated or damaged; "
            "copy or download the file again"
        ) from error


@contextmanager
def write_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open a file that is whole or absent."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the path of a file to write")
    with os_errors(f"cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path, "lm") as file:
            yield file.buffer
