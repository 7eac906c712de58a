"""Finding a stored run's files, which may have moved since."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from asrdecode.harness.folder import Run
from asrdecode.harness.origin import texts_in
from asrdecode.harness.own_code import import_folder

Moves = Sequence[tuple[Path, Path]]  # what a file or a folder was called, and what it is called now


@dataclass(frozen=True)
class Relocation:
    """A run's `origin`, and the folder that now stands for its working folder."""

    origin: Mapping[str, Any]
    working_folder: Path
    moves: Moves = ()

    def path(self, name: str) -> str:
        """Give a path that the run recorded, as it must be written in the new working folder."""
        earlier = self.origin.get("working_folder")
        whole = Path(os.path.normpath(Path(earlier or self.working_folder, name)))
        for old, new in self.moves:
            if whole.is_relative_to(old):
                return str(new / whole.relative_to(old))
        if earlier and os.path.isabs(name) and whole.is_relative_to(earlier):
            moved = self.working_folder / whole.relative_to(earlier)
            return str(moved) if moved != whole and os.path.exists(moved) else name
        return name

    def config(self, node: Any) -> Any:
        """Give a config with its paths as they now are."""
        if isinstance(node, Mapping):
            return {key: self.config(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(self.config, node))
        is_path = isinstance(node, str) and (node in self.origin["files"] or os.path.isabs(node))
        return self.path(node) if is_path else node

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Work in the run's folder, and import its modules in place of any in the present one."""
        folders = [
            str(import_folder(module, self.path(source["file"])))
            for module, source in self.origin["code"].items()
        ]
        callers_path = sys.path[:]
        if sys.path[-1] == os.getcwd():  # where the command line has put it
            sys.path.pop()
        sys.path += [*folders, str(self.working_folder)]
        invalidate_caches()
        try:
            with chdir(self.working_folder):
                yield
        finally:
            sys.path[:] = callers_path


def find_working_folder(run: Run, origin: Mapping[str, Any]) -> Path:
    """Find the folder that holds the most of what the run read from its working folder.

    Of equals, one that has moved with the run comes first, so a project's copy uses its own files.
    """
    folder, earlier = run.folder.resolve(), origin.get("working_folder")
    modules = [source["file"] for source in origin["code"].values()]
    names = []
    for path in map(Path, [*(origin["files"] or texts_in(run.config)), *modules]):
        if earlier and path.is_relative_to(earlier):
            names.append(path.relative_to(earlier))
        elif not path.is_absolute() and path.parts:
            names.append(path)

    def files_held(candidate: Path) -> int:
        return sum(os.path.exists(candidate / name) for name in names)

    unmoved = [Path(earlier)] if earlier and os.path.isdir(earlier) else []
    candidates = [*unmoved, *folder.parents, Path.cwd()]
    if earlier and "run_folder" in origin:
        candidates.insert(0, (folder / os.path.relpath(earlier, origin["run_folder"])).resolve())
    best = max(candidates, key=files_held)
    return best if files_held(best) else [*unmoved, Path.cwd()][0]
