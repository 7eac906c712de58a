"""The user's own code: the modules of a config's classes, and those of the user's that they import.

Imports are read from the source, so one inside a function counts before it has run.
"""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from typing import Any

from asrdecode.core.hashing import file_hash, module_hash

_INSTALLED = {"site-packages", "dist-packages"}


def own_code(config: Any) -> dict[str, dict[str, str]]:
    """Give the `file` and the `hash` of each module, by its name."""
    named = _modules(_targets(config))
    pending, code = dict(named), {}
    while pending:
        name, file = pending.popitem()
        is_installed = not _INSTALLED.isdisjoint(file.parts)
        if name in code or is_installed and name not in named:
            continue
        digest = module_hash(sys.modules[name]) if name in sys.modules else file_hash(file)
        code[name] = {"file": str(file.absolute()), "hash": digest}
        if not is_installed:
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            pending |= _modules(_imported_names(file, package, digest))
    return dict(sorted(code.items()))


def import_folder(module: str, file: str) -> Path:
    """Give the folder that must be on the import path for a module to be found in this file."""
    return Path(file).parents[module.count(".") + (Path(file).stem == "__init__")]


def _targets(node: Any) -> Iterator[str]:
    """Yield the classes that a config names, by `_target_` or as a registered model."""
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"]).replace(":", ".")
        if "/" not in (checkpoint := str(node.get("checkpoint", "/"))):
            registered = entry_points(group="asrdecode.models", name=checkpoint)
            yield from (entry.module for entry in registered)
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from _targets(item)


def _modules(dotted_names: Iterable[str]) -> dict[str, Path]:
    """Give the file of each module along these names, but for Python's own and asrdecode's."""
    files = {}
    for parts in (name.split(".") for name in dotted_names):
        if parts[0] != "asrdecode" and parts[0] not in sys.stdlib_module_names:
            for name in accumulate(parts, "{}.{}".format):
                if (spec := _spec(name)) and spec.origin and Path(spec.origin).is_file():
                    files[name] = Path(spec.origin)
    return files


def _spec(name: str) -> ModuleSpec | None:
    """Find a module without importing it or its packages."""
    package, _, last = name.rpartition(".")
    if not package:
        with suppress(ImportError, ValueError):  # as for a notebook's __main__
            return find_spec(name)
    elif (parent := _spec(package)) and parent.submodule_search_locations:
        return PathFinder.find_spec(last, list(parent.submodule_search_locations))
    return None


@cache
def _imported_names(file: Path, package: str, digest: str) -> list[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError, ImportError):  # compiled, or importing it will say more
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
    return names
