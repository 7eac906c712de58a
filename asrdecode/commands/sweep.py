"""One run, alone or as a point of a sweep.

A launcher may run the points elsewhere, so each leaves a note in the sweep's folder of where it is.
"""

import math
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf

from asrdecode.commands.display import print_metrics
from asrdecode.core.errors import InputError, log
from asrdecode.core.ownership import locked
from asrdecode.harness.fingerprint import IDLE_KEYS
from asrdecode.harness.folder import (
    FAILURE,
    POINTS,
    SHARD,
    UNFINISHED,
    Run,
    load_run,
    read_json,
    typed_settings,
    write_json,
)

# Takes the config, the run's folder, notes for its provenance, and whether it is part of a sweep.
Command = Callable[[Any, Path, Mapping[str, Any], bool], Run]


def interrupted(command_line: list[str]) -> Path | None:
    """The last dated folder that the same command left unfinished, unless it names a folder."""
    if any(x.startswith("output_dir=") or x == "resume=false" for x in command_line):
        return None
    for folder in sorted(Path("outputs").glob("????-??-??_??-??-??*"), reverse=True):
        for note in folder / UNFINISHED, *folder.glob(f"{POINTS}/*.json"):
            with suppress(InputError, OSError):
                if read_json(note).get("command") == command_line:
                    with locked(folder):  # or that command is still running
                        return folder
    return None


def run_point(
    command: Command, resolve: Callable[[], Any], hydra: Any, command_line: list[str]
) -> Any:
    """In a sweep, a failure is written down and the other points go on. Gives the objective."""
    choices = {key: x for key, x in hydra.runtime.choices.items() if not key.startswith("hydra")}
    notes = {"overrides": list(hydra.overrides.task), "choices": choices, "command": command_line}
    if hydra.mode != RunMode.MULTIRUN:
        config = resolve()
        run = command(config, Path(str(config["output_dir"])), notes, False)
        print_metrics([{}], [run.metrics])
        print(f"Saved in {run.folder}")
        if all_failed(run.folder, run.metrics):
            raise InputError(f"every clip failed; the first: {next(run.rows())['error']}")
        return None

    # Not `runtime.output_dir`, which a worker has resolved from the folder that it started in.
    top = Path(str(hydra.sweep.dir)).absolute()
    folder, points = top / str(hydra.sweep.subdir), top / POINTS
    log.info(f"[{hydra.job.num}] {' '.join(notes['overrides'])}")
    _warn_of_replacing(folder, notes)
    write_json(points / f"{hydra.job.num}.json", {"folder": str(folder), **notes})
    try:
        config = resolve()
        return _objective(config, command(config, folder, notes, True).metrics, hydra.sweeper)
    except InputError as error:
        write_json(folder / FAILURE, {"error": str(error), **notes})
    except Exception as error:
        trace = traceback.format_exc()
        message = f"{type(error).__name__}: {error} (the traceback is in {FAILURE})"
        write_json(folder / FAILURE, {"error": message, "traceback": trace, **notes})
    return _worst(hydra.sweeper)


def _warn_of_replacing(folder: Path, notes: Mapping[str, Any]) -> None:
    with suppress(InputError):
        earlier, own = typed_settings(load_run(folder).provenance), typed_settings(notes)
        changed = {key for key, _ in earlier.items() ^ own.items()}.difference(IDLE_KEYS)
        if other := [f"{key}={earlier.get(key, '(default)')}" for key in sorted(changed)]:
            log.warning(f"this point replaces the run in {folder}, which has {' '.join(other)}")


def directions(sweeper: Any) -> list[str]:
    """Only an optimising sweeper has any."""
    if (direction := sweeper.get("direction")) is None:
        return []
    return [str(x) for x in (direction if OmegaConf.is_list(direction) else [direction])]


def _objective(config: Any, metrics: Mapping[str, Any], sweeper: Any) -> Any:
    if not (wanted := directions(sweeper)):
        return None
    names = config.get("objective", "wer")
    names = names if isinstance(names, list) else [names]
    if len(names) != len(wanted):
        raise InputError("hydra.sweeper.direction needs an entry for each objective")
    for name in names:
        if not isinstance(metrics.get(name), int | float):
            raise InputError(f"objective={name}, but the run's metrics.json has no such number")
    return [metrics[name] for name in names] if len(names) > 1 else metrics[names[0]]


def _worst(sweeper: Any) -> Any:
    values = [-math.inf if "maximize" in each else math.inf for each in directions(sweeper)]
    return values[0] if len(values) == 1 else values


def all_failed(folder: Path, metrics: Mapping[str, Any]) -> bool:
    """A shard may have been dealt just the bad clips."""
    return metrics["failed"] == metrics["utterances"] and not (folder / SHARD).exists()
