"""The steps that a run has finished, kept so that it can be resumed.

Each is a line of JSON after its checksum, in the order in which they are taken.
"""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from asrdecode.harness.steps import Record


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


def _line(content: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(content), content)
