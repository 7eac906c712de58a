"""Handing a command to Hydra, which may send it to other processes."""

import logging
import os
import pkgutil
import sys
from dataclasses import dataclass, field
from typing import Any

import hydra

from asrdecode.commands import sweep
from asrdecode.commands.arguments import MULTIRUN, split_arguments
from asrdecode.commands.display import LogLines
from asrdecode.commands.summary import SWEEP_LOCK
from asrdecode.core.errors import InputError, log
from asrdecode.harness.composing import explained, offer_configs, readable_by_hydra, resolved
from asrdecode.harness.overrides import as_override

_SWEEPS = ("run", "score")
_TAKE_FILES = ("transcribe", "stream", "explain", "align", "rerun")


def launch(name: str, function: str, arguments: list[str]) -> int:
    """Compose the config of the command `name`, call its `function`, and give the exit status."""
    for_hydra, files = split_arguments(arguments)
    if files and name not in _TAKE_FILES:
        raise InputError(
            f"{files[0]!r} is not a setting; write key=value (asrdecode {name} --help)"
        )
    # Hydra's parser wants all overrides in one stretch.
    flags = [argument for argument in for_hydra if argument.startswith("-")]
    overrides = [argument for argument in for_hydra if not argument.startswith("-")]
    options = dict(flag.partition("=")[::2] for flag in flags)
    if name not in _SWEEPS and options.keys() & MULTIRUN:
        raise InputError(f"only {' and '.join(_SWEEPS)} take -m")
    if "--resolve" in options and not options.keys() & {"--cfg", "-c"}:
        raise InputError("--resolve goes with --cfg job")

    task = _Task(name, function, ["asrdecode", name, *arguments], files, os.getcwd())
    task.set_up_process()
    if folder := sweep.interrupted(task.command_line):
        log.info(f"going on in {folder}")
        overrides.append(as_override(f"output_dir={folder}"))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints exceptions in its own way, and exits
    no_logging = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    config_dir = options.get("--config-dir") or options.get("-cd")
    with explained(config_dir), SWEEP_LOCK:
        if config_dir:  # of two such flags, the last counts
            flags.append(f"--config-dir={readable_by_hydra(config_dir)}")
        sys.argv = [f"asrdecode {name}", *flags, *overrides, *no_logging]  # `hydra.main` reads it
        offer_configs(overrides, config_dir)
        hydra.main("pkg://asrdecode.conf", name, version_base="1.3")(task.run)()
    if task.errors:
        raise task.errors[0]
    return task.status


@dataclass
class _Task:
    """What Hydra calls for each point. A launcher sends it to its workers."""

    name: str
    function: str
    command_line: list[str]
    files: list[str]
    working_folder: str
    # They are raised once Hydra has returned, since it adds a line of its own to each.
    errors: list[InputError] = field(default_factory=list)
    status: int = 0

    def set_up_process(self) -> None:
        """Set the log, the folder and the import path. A worker starts with none of them."""
        log.handlers, log.propagate = [LogLines()], False
        log.setLevel(logging.INFO)
        os.chdir(self.working_folder)
        if self.working_folder not in sys.path:
            sys.path.append(self.working_folder)  # for a user's own scorer module

    def run(self, composed: Any) -> Any:
        self.set_up_process()
        command = pkgutil.resolve_name(f"asrdecode.commands.{self.function}")
        try:
            if self.name in _SWEEPS:
                return sweep.run_point(command, composed, self.command_line)
            self.status = command(resolved(composed), *self.files) or 0
        except InputError as error:
            self.errors.append(error)
        return None
