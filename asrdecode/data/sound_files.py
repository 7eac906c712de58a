"""Audio files as ranges of samples.

libsndfile reads the lossless formats, in which it can seek exactly. FFmpeg decodes all else, and
any file whose header is wrong, from start to end: only that tells its true length. The latest such
files are kept, in memory or on disk, for their stretches to be read.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
import soundfile

from asrdecode.core.errors import InputError, blamed_on, os_errors

if TYPE_CHECKING:
    from asrdecode.data.ffmpeg import Decoded

_LOSSY = ("MP3", "OGG")
_NO_LENGTH = 2**63 - 1


class _Seekable:
    """A file that libsndfile reads in place."""

    def __init__(self, file: soundfile.SoundFile) -> None:
        self.file, self.rate, self.frames = file, file.samplerate, file.frames

    def read(self, first: int, count: int) -> np.ndarray:
        self.file.seek(first)
        return self.file.read(count, "float32", always_2d=True)


class _Measured(NamedTuple):
    """A file that FFmpeg has measured, and decodes again if its samples are no longer kept."""

    key: tuple[str, int, int]
    rate: int
    frames: int

    def read(self, first: int, count: int) -> np.ndarray:
        return _decoded(*self.key).read(first, count)


@lru_cache(maxsize=16)
def _decoded(path: str, size: int, changed: int) -> "Decoded":
    from asrdecode.data.ffmpeg import Decoded  # slow to import, and WAV and FLAC do without

    with open(path, "rb") as raw, blamed_on(f"{path}: not readable as audio"):
        return Decoded(raw, path)


@lru_cache(maxsize=1 << 16)
def _measured(path: str, size: int, changed: int) -> _Measured:
    whole = _decoded(path, size, changed)
    return _Measured((path, size, changed), whole.rate, whole.frames)


def _open_seekable(raw: IO[bytes]) -> _Seekable | None:
    """Open a file with libsndfile, if it is lossless and has the last sample that it promises."""
    with suppress(soundfile.LibsndfileError, TypeError):  # the second for a .raw name
        file = soundfile.SoundFile(raw)
        if file.format not in _LOSSY and file.seekable() and 0 < file.frames < _NO_LENGTH:
            file.seek(file.frames - 1)
            if len(file.read(1)) == 1:
                return _Seekable(file)
    return None


@contextmanager
def opened(path: str) -> Iterator[_Seekable | _Measured]:
    """Give a file's `rate`, its `frames`, and `read` for float32 samples, `[count, channels]`."""
    with os_errors(path):
        try:
            status = os.stat(path)
        except ValueError as error:  # a NUL in the path
            raise InputError(f"{path!r}: not readable as audio: {error}") from error
        with open(path, "rb") as raw:
            try:
                yield _open_seekable(raw) or _measured(path, status.st_size, status.st_mtime_ns)
            except soundfile.LibsndfileError as error:
                raise InputError(f"{path}: not readable as audio: {error.error_string}") from error
