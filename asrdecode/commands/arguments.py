"""Sorting a command line into Hydra's arguments and the names of files."""

import os

from asrdecode.core.errors import InputError
from asrdecode.harness.overrides import as_override, is_setting

MULTIRUN = {"-m", "--multirun"}
_SWITCHES = (*MULTIRUN, "--resolve")
_OPTIONS = ("--cfg", "-c", "--config-dir", "-cd", "--config-name", "-cn", "--package", "-p")


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Give the arguments for Hydra, in its grammar, and the others, which name files."""
    sweeping = not MULTIRUN.isdisjoint(arguments)
    for_hydra, files = [], []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _OPTIONS:
            for_hydra.append(f"{argument}={next(remaining, '')}")
        elif argument in _SWITCHES or argument.partition("=")[0] in _OPTIONS:
            for_hydra.append(argument)
        elif argument == "-" or os.path.isfile(argument):
            files.append(argument)
        elif argument.startswith("-"):
            raise InputError(
                f"no option {argument}; settings are written key=value, without dashes"
            )
        elif is_setting(argument):
            for_hydra.append(as_override(argument, sweeping))
        else:
            files.append(argument)
    return for_hydra, files
