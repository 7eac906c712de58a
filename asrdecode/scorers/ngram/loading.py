"""From a path to a table, whichever format the file has."""

import gzip
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from asrdecode.core.errors import InputError
from asrdecode.scorers.ngram.arpa import read_arpa
from asrdecode.scorers.ngram.binary import MAGIC, read_binary, word_list
from asrdecode.scorers.ngram.compiled import read_compiled
from asrdecode.scorers.ngram.files import first_bytes
from asrdecode.scorers.ngram.indexing import index
from asrdecode.scorers.ngram.table import Table


def load_table(path: Path) -> Table:
    """Read an LM. The last two stay in memory, so a sweep reads an unchanged file once."""
    head = first_bytes(path)
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
        if file.read(len(MAGIC)) == MAGIC:
            raise InputError(f"{path} is a gzipped KenLM binary; unpack it with `gunzip`")
    if head.startswith((b"blmt", b"Qblmt")):
        raise InputError(f"{path} is an IRSTLM binary; convert it with `compile-lm --text=yes`")
    if head.startswith(b"PK\3\4") or head[257:262] == b"ustar":
        raise InputError(f"{path} is an archive or a .nemo checkpoint; give the ARPA file itself")
    files = [file for file in (path, word_list(path)) if file and file.exists()]
    # A safetensors file starts with the length of its header in 8 bytes, then that header.
    read = read_compiled if head[4:9] == b"\0\0\0\0{" else _read_text
    return _load(path, read_binary if head.startswith(MAGIC) else read, *map(_identity, files))


def _identity(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_text(path: Path) -> Table:
    return index(read_arpa(path), path)


@lru_cache(maxsize=2)
def _load(path: Path, read: Callable[[Path], Table], *identities: tuple[int, ...]) -> Table:
    """Read a file. `identities` only key the cache, so that a changed file is read again."""
    table = read(path)
    if not table.real_words:
        raise InputError(f"{path} has no words but <s>, </s> and <unk>; build it from more text")
    return table
