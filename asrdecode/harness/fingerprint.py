"""One digest of all that decides a run's results, so that resuming never mixes two runs."""

import os
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from asrdecode.core.hashing import content_hash, file_hash, source_hash, value_hash
from asrdecode.harness.own_code import own_code
from asrdecode.harness.provenance import versions

# They change what a report says of a run. `tune` adds the last two.
REPORT_KEYS = ("label", "tuned", "shared_clips")
# They do not change what is decoded. `study` holds an experiment's other sweeps and its tables.
IDLE_KEYS = ("output_dir", "cache_dir", "cache_gb", "resume", "objective", "study", *REPORT_KEYS)


def fingerprint(config: Mapping[str, Any], data_hash: str, model: object) -> str:
    """Digest the settings, data, model, code and versions, and the files that the config names."""
    settings = {key: value for key, value in config.items() if key not in (*IDLE_KEYS, "shard")}
    undigested = {key: settings[key] for key in settings if key not in ("data", "model")}
    named = list(named_files(undigested))
    code = {module: source["hash"] for module, source in own_code(settings).items()}
    return value_hash([settings, data_hash, model, named, code, _package_source(), versions()])


def input_files(node: Any) -> dict[str, str]:
    """Give the digest of each file that a config names, by its whole path."""
    if isinstance(node, dict):
        node = [value for key, value in node.items() if key not in IDLE_KEYS]
    if isinstance(node, list):
        return {path: digest for item in node for path, digest in input_files(item).items()}
    is_file = isinstance(node, str) and os.path.isfile(node)
    return {os.path.abspath(node): file_hash(node)} if is_file else {}


def named_files(node: Any) -> Iterator[str]:
    """Yield a digest of each file that a config names, and of the modules of its classes."""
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
def _package_source() -> list[str]:
    return sorted(map(file_hash, Path(__file__).parents[1].rglob("*.py")))
