"""Which files a command may replace, and which folder it has to itself.

A note in the user's cache folder says which command wrote a file, and what. So an output folder
holds nothing more for it, and a note that is lost costs only a needless backup.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from asrdecode.core.errors import InputError, log
from asrdecode.core.hashing import file_hash, value_hash

_LOCK = ".lock"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "asrdecode").expanduser()


def _note_for(path: Path) -> Path:
    name = value_hash(os.path.join(os.path.realpath(path.parent), path.name))
    return cache_folder() / "written" / name[:2] / name[2:32]


def note_as_own(path: Path, command: str) -> None:
    """Record that `command` wrote this file, with its present content."""
    with suppress(OSError, RuntimeError):  # the second if there is no home folder
        (note := _note_for(path)).parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"{command} {file_hash(path)}")


def is_own(path: Path, command: str) -> bool:
    """Say whether `command` wrote this file, and nothing has changed it since."""
    with suppress(OSError, RuntimeError):
        return _note_for(path).read_text() == f"{command} {file_hash(path)}"
    return False


def back_up_others(paths: Sequence[Path], command: str) -> None:
    """Rename all these files, which belong together, if `command` did not write one of them."""
    paths = [path for path in paths if path.is_file()]
    if all(is_own(path, command) for path in paths):
        return
    for number in count(1):
        ending = f".{number}.bak"
        if not any(os.path.lexists(f"{path}{ending}") for path in paths):
            break
    for path in paths:
        path.rename(f"{path}{ending}")
    kept = ", ".join(f"{path.name}{ending}" for path in paths)
    log.warning(f"{paths[0].parent} held what {command} had not written, which is now in {kept}")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes and threads from writing to a folder. A kill frees it too."""
    from filelock import FileLock, Timeout

    lock = FileLock(os.path.realpath(folder / _LOCK), timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another command is writing to {folder}; wait for it, or give another output_dir"
        ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                os.unlink(lock.lock_file)
        lock.release()
