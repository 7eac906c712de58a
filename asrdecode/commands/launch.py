"""Handing a command to Hydra, which may send it to other processes."""

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from asrdecode.commands import sweep
from asrdecode.commands.arguments import split_arguments
from asrdecode.commands.display import LogLines
from asrdecode.commands.errors import explained
from asrdecode.commands.own_configs import checked, headers_as_saved
from asrdecode.commands.summary import HELD
from asrdecode.core.errors import InputError, log

SWEEPS = ("run", "score")


def launch(name: str, arguments: list[str]) -> None:
    for_hydra, plain = split_arguments(arguments)
    if plain and name not in ("transcribe", "stream", "explain", "align"):
        raise InputError(
            f"{plain[0]!r} is not a setting; write key=value (asrdecode {name} --help)"
        )
    if name not in SWEEPS and {"-m", "--multirun"} & {*for_hydra}:
        raise InputError(f"only {' and '.join(SWEEPS)} take -m")
    options = dict(x.partition("=")[::2] for x in for_hydra if x.startswith("-"))
    if "--resolve" in options and not options.keys() & {"--cfg", "-c"}:
        raise InputError("--resolve goes with --cfg job")
    task = _Task(name, arguments, plain, os.getcwd())
    task.settle()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints exceptions in its own way, and exits
    if folder := sweep.interrupted(task.command_line()):
        log.info(f"going on in {folder}")
        for_hydra += split_arguments([f"output_dir={folder}"])[0]

    # Hydra's parser wants all overrides in one stretch.
    ordered = sorted(for_hydra, key=lambda argument: not argument.startswith("-"))
    sys.argv = [f"asrdecode {name}", *ordered, "hydra/job_logging=none", "hydra/hydra_logging=none"]
    folders = (options[x] for x in ("--config-dir", "-cd") if x in options)
    with explained(folders), headers_as_saved(), HELD:
        hydra.main("pkg://asrdecode.conf", name, version_base="1.3")(task.run)()
    if task.errors:
        raise task.errors[0]
    if task.afterwards:
        task.afterwards()


@dataclass
class _Task:
    name: str
    arguments: list[str]
    files: list[str]
    working_folder: str
    # Held back, since Hydra adds a line of its own to each.
    errors: list[InputError] = field(default_factory=list)
    afterwards: Callable[[], None] | None = None  # what a command leaves for when Hydra is done

    def command_line(self) -> list[str]:
        return ["asrdecode", self.name, *self.arguments]

    def settle(self) -> None:
        """Also in a launcher's worker, which starts with none of this."""
        log.handlers, log.propagate = [LogLines()], False
        log.setLevel(logging.INFO)
        os.chdir(self.working_folder)
        if self.working_folder not in sys.path:
            sys.path.append(self.working_folder)  # for a user's own scorer module

    def run(self, composed: Any) -> Any:
        self.settle()
        command = import_module(f"asrdecode.commands.{self.name}").command

        def resolve() -> Any:
            with explained():
                config = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
            return checked(config)

        try:
            if self.name in SWEEPS:
                return sweep.run_point(command, resolve, HydraConfig.get(), self.command_line())
            self.afterwards = command(resolve(), *self.files)
        except InputError as error:
            self.errors.append(error)
        return None
