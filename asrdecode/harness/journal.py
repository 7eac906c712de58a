"""The steps that a run has finished, kept so that it can be resumed.

Each is a line of JSON after its checksum, in the order in which they are taken.
"""

import json
import os
import pickle
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asrdecode.harness.steps import Record

_SPOOLED_BYTES = 2**25  # that stay in memory, which is more than a window of short clips has


class Journal:
    """A run's finished steps, in a file. Without a path it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.unread = path, self._read()

    def recall(self, places: list[int]) -> Record | None:
        """Give a step's record, if it was kept. Ask in order, since the file is read only once."""
        return next((record for record in self.unread if record["places"] == places), None)

    def add(self, record: Record) -> None:
        if self.path:
            with open(self.path, "ab") as file:
                file.write(_line(json.dumps(record).encode()))

    def _read(self) -> Iterator[Record]:
        if not self.path or not self.path.exists():
            return
        whole_bytes = 0
        with open(self.path, "rb") as file:
            for line in file:
                content = line[9:-1]
                if line != _line(content):
                    break
                whole_bytes += len(line)
                yield json.loads(content)
        os.truncate(self.path, whole_bytes)  # a kill or a full disk leaves part of a line


class Spool:
    """Rows that are finished out of order, which wait in a file once they are many."""

    def __enter__(self) -> "Spool":
        self.file, self.offsets = tempfile.SpooledTemporaryFile(_SPOOLED_BYTES), dict[int, int]()
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()

    def add(self, place: int, row: dict[str, Any]) -> None:
        self.offsets[place] = self.file.tell()
        pickle.dump(row, self.file)

    def in_order(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for place in sorted(self.offsets):
            self.file.seek(self.offsets[place])
            yield place, pickle.load(self.file)


def _line(content: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(content), content)
