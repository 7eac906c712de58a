"""Where a run was made and from what, so that `rerun` can find and check those things."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from asrdecode.core.hashing import file_hash, value_hash
from asrdecode.harness.fingerprint import IDLE_KEYS
from asrdecode.harness.own_code import own_code


def origin_of(config: Mapping[str, Any], loaded: Iterable[str] = ()) -> dict[str, Any]:
    """Give the working folder, and digests of the user's code and files, by their names as written.

    `loaded` are more names that may be folders, such as that of an adapter's base model.
    """
    manifest = manifest_name(config)
    names = [
        name for name in (*texts_in(config), *loaded) if os.path.exists(os.path.expanduser(name))
    ]
    files = {  # a folder of audio is digested clip by clip
        name: None if name == manifest and os.path.isdir(name) else path_hash(name)
        for name in names
    }
    return {"working_folder": os.getcwd(), "files": files, "code": own_code(dict(config))}


def manifest_name(config: Mapping[str, Any]) -> str | None:
    return (config.get("data") or {}).get("path")


def texts_in(node: Any) -> Iterator[str]:
    """Yield each text among a config's settings. Any may be a path, as a user's class decides."""
    if isinstance(node, Mapping):
        node = [value for key, value in node.items() if key not in IDLE_KEYS]
    if isinstance(node, list):
        for item in node:
            yield from texts_in(item)
    elif isinstance(node, str):
        yield node


def path_hash(name: str) -> str | None:
    """Digest a file, or the visible files directly in a folder. Give None if there is neither."""
    path = Path(os.path.expanduser(name))
    with suppress(OSError):
        if path.is_file():
            return file_hash(path)
        files = filter(Path.is_file, path.iterdir())
        return value_hash({file.name: file_hash(file) for file in files if file.name[0] != "."})
    return None
