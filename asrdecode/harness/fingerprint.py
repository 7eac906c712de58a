"""One digest of all that decides a run's results, so that resuming never mixes two runs."""

import os
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from asrdecode.core.hashing import content_hash, file_hash, source_hash, value_hash
from asrdecode.harness.provenance import versions

# They do not change what is decoded. `study` holds an experiment's other sweeps and its tables.
IDLE_KEYS = (
    "output_dir",
    "cache_dir",
    "cache_gb",
    "resume",
    "objective",
    "study",
    "label",
    "tuned",
)


def fingerprint(config: Mapping[str, Any], data_hash: str, model: object) -> str:
    """It covers the files that the config names, and the modules of its classes."""
    settings = {key: value for key, value in config.items() if key not in (*IDLE_KEYS, "shard")}
    named = list(
        named_files({key: x for key, x in settings.items() if key not in ("data", "model")})
    )
    return value_hash([settings, data_hash, model, named, _own_source(), versions()])


def input_files(node: Any) -> dict[str, str]:
    """The digest of each file that a config names, by its whole path."""
    if isinstance(node, dict):
        node = [value for key, value in node.items() if key not in IDLE_KEYS]
    if isinstance(node, list):
        return {path: digest for item in node for path, digest in input_files(item).items()}
    is_file = isinstance(node, str) and os.path.isfile(node)
    return {os.path.abspath(node): file_hash(node)} if is_file else {}


def named_files(node: Any) -> Iterator[str]:
    """A digest of each file that a config names, and of the modules of its classes."""
    if isinstance(node, dict):
        if "_target_" in node:
            with suppress(ImportError, AttributeError, ValueError):  # then it was never built
                target = pkgutil.resolve_name(node["_target_"])
                yield from map(source_hash, getattr(target, "__mro__", [target]))
        node = [node[key] for key in sorted(node, key=str)]
    if isinstance(node, list):
        for item in node:
            yield from named_files(item)
    elif isinstance(node, str) and (os.path.isfile(node) or os.path.isdir(node)):
        yield content_hash(Path(node))


@cache
def _own_source() -> list[str]:
    return sorted(map(file_hash, Path(__file__).parents[1].rglob("*.py")))
