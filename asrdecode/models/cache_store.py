"""A folder of checked entries with a size limit, which many processes can use at once.

It needs no locks: an entry appears by a rename, and one that is missing or damaged is a miss.
"""

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from asrdecode.core.errors import log

_OURS = re.compile(r"[0-9a-f]{64}\.(frames|[0-9a-f]{32}\.partial)")  # nothing else is ever deleted
_DIGEST_BYTES = 32
_SURVEYS = 20  # while the limit's worth is written; they show what other processes have added


class Store:
    """Keeps entries, and drops those unused the longest, but none used since it was opened.

    Otherwise a sweep over a set that does not fit would drop each entry just before it is needed.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self.opened_ns, self.accepts = time.time_ns(), True
        self.room = 0  # the bytes that may be written before the next survey
        self._make_room(0)

    def get(self, key: str) -> bytes | None:
        try:
            stored = (path := self._path(key)).read_bytes()
        except OSError:
            return None
        content = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _digest(key, content):
            log.warning(f"the cache entry {path} is damaged; encoding that audio again")
            return None
        with suppress(OSError):
            _touch(path)
        return content

    def put(self, key: str, content: bytes) -> None:
        size = _DIGEST_BYTES + len(content)
        if self.accepts and size > self.room and not self._make_room(size):
            self._stop(f"is full at {self.max_bytes / 1e9:g} GB (cache_gb)")
        if not self.accepts:
            return
        partial = self.folder / f"{key}.{uuid4().hex}.partial"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(_digest(key, content) + content)
            _touch(partial)
            partial.replace(self._path(key))
            self.room -= size
        except OSError as error:
            self._stop(f"cannot be written: {error.strerror}")
            with suppress(OSError):
                partial.unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.frames"

    def _stop(self, why: str) -> None:
        self.accepts = False
        log.warning(f"the cache {self.folder} {why}; the rest is encoded but not stored")

    def _make_room(self, size: int) -> bool:
        """Survey the folder, drop old entries, and say whether `size` bytes now fit."""
        entries = []
        with suppress(OSError), os.scandir(self.folder) as listing:
            for entry in listing:
                with suppress(OSError):  # another process has just removed it
                    if _OURS.fullmatch(entry.name):
                        entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        free = self.max_bytes - sum(taken for _, taken, _ in entries)
        wanted = size and max(size, self.max_bytes // _SURVEYS)
        for used_ns, taken, path in sorted(entries):
            if free >= wanted or used_ns >= self.opened_ns:
                break
            with suppress(OSError):
                Path(path).unlink(missing_ok=True)
                free += taken
        self.room = min(free, max(size, self.max_bytes // _SURVEYS))
        return size <= self.room


def _touch(path: Path) -> None:
    os.utime(path, ns=(time.time_ns(),) * 2)  # the file system's own clock lags this one


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
