"""Digests of what a result depends on."""

import hashlib
import json
import sys
from functools import cache
from pathlib import Path

_WORTH_REMEMBERING = 50_000_000  # bytes


def value_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def file_hash(path: str | Path) -> str:
    """Give a file's SHA-256. A large one, such as a checkpoint, is reread only after a change."""
    stat = Path(path).stat()
    if stat.st_size < _WORTH_REMEMBERING:
        return _digest.__wrapped__(path)
    return _digest(Path(path).resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def content_hash(path: Path) -> str:
    """Give the digest of a file, or of the files that lie directly in a folder."""
    if not path.is_dir():
        return file_hash(path)
    return value_hash({file.name: file_hash(file) for file in path.iterdir() if file.is_file()})


@cache
def _digest(path: str | Path, *cache_key: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_hash(item: object) -> str:
    """Give the digest of the file that defines a class or a function.

    It is taken when first asked for, so an edit during a sweep does not reach its later points.
    """
    return module_hash(sys.modules.get(item.__module__))


@cache
def module_hash(module: object) -> str:
    path = getattr(module, "__file__", None)
    return file_hash(path) if path and Path(path).is_file() else ""
