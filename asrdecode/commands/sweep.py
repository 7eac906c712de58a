"""One run, alone or as a point of a sweep.

A launcher may run the points elsewhere, so each leaves a note in the sweep's folder of where it is.
"""

import math
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import OmegaConf

from asrdecode.commands.display import print_metrics
from asrdecode.core.errors import InputError, log
from asrdecode.core.ownership import locked
from asrdecode.harness.composing import group_choices, resolved, sweep_configs
from asrdecode.harness.fingerprint import IDLE_KEYS
from asrdecode.harness.folder import (
    FAILURE,
    POINTS,
    UNFINISHED,
    Run,
    load_run,
    read_json,
    typed_settings,
    write_json,
)
from asrdecode.harness.status import check_any_decoded
from asrdecode.metrics.accuracy import HIGHER_IS_BETTER

# Takes the config, the run's folder, notes for its provenance, and whether it is part of a sweep.
Command = Callable[[Any, Path, Mapping[str, Any], bool], Run]


def interrupted(command_line: list[str]) -> Path | None:
    """Find the last dated folder that the same command left unfinished, if it names none."""
    if "resume=false" in command_line or any(
        word.startswith("output_dir=") for word in command_line
    ):
        return None
    for folder in sorted(Path("outputs").glob("????-??-??_??-??-??*"), reverse=True):
        for note in folder / UNFINISHED, *folder.glob(f"{POINTS}/*.json"):
            with suppress(InputError, OSError):
                if read_json(note).get("command") == command_line:
                    with locked(folder):  # or that command is still running
                        return folder
    return None


def check_points(composed: Any) -> None:
    """Refuse a sweep of runs, before its first point, if it has a key that no point reads."""
    from asrdecode.harness.idle import refuse_idle  # it imports torch, which `score` does without

    refuse_idle(list(sweep_configs(composed)))
    _check_objective(composed, composed.hydra.sweeper)


def _check_objective(config: Any, sweeper: Any) -> None:
    if config.get("objective", "wer") != "wer" and not directions(sweeper):
        raise InputError("objective does nothing without a sweeper such as hydra/sweeper=optuna")


def run_point(command: Command, composed: Any, command_line: list[str]) -> Any:
    """Make one run, and give an optimising sweeper its objective.

    In a sweep, a failure is written down and the other points go on.
    """
    hydra = HydraConfig.get()
    overrides = list(hydra.overrides.task)
    notes = {"overrides": overrides, "choices": group_choices(hydra), "command": command_line}
    if hydra.mode != RunMode.MULTIRUN:
        config = resolved(composed)
        _check_objective(config, hydra.sweeper)
        run = command(config, Path(str(config["output_dir"])), notes, False)
        print_metrics([{}], [run.metrics])
        print(f"Saved in {run.folder}")
        check_any_decoded(run)
        return None

    # Not `runtime.output_dir`, which a worker has resolved from the folder that it started in.
    top = Path(str(hydra.sweep.dir)).absolute()
    folder, points = top / str(hydra.sweep.subdir), top / POINTS
    log.info(f"[{hydra.job.num}] {' '.join(overrides)}")
    _warn_of_replacing(folder, notes)
    write_json(points / f"{hydra.job.num}.json", {"folder": str(folder), **notes})
    try:
        config = resolved(composed)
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
        earlier, current = typed_settings(load_run(folder).provenance), typed_settings(notes)
        changed = {key for key, _ in earlier.items() ^ current.items()}.difference(IDLE_KEYS)
        if other := [f"{key}={earlier.get(key, '(default)')}" for key in sorted(changed)]:
            log.warning(f"this point replaces the run in {folder}, which has {' '.join(other)}")


def directions(sweeper: Any) -> list[str]:
    """Give "minimize" or "maximize" for each objective. Only an optimising sweeper has any."""
    if (direction := sweeper.get("direction")) is None:
        return []
    return list(map(str, direction if OmegaConf.is_list(direction) else [direction]))


def _objective(config: Any, metrics: Mapping[str, Any], sweeper: Any) -> Any:
    if not (wanted := directions(sweeper)):
        return None
    names = config.get("objective", "wer")  # `score` has no such key
    names = names if isinstance(names, list) else [names]
    if len(names) != len(wanted):
        raise InputError("hydra.sweeper.direction needs an entry for each objective")
    for name, direction in zip(names, wanted, strict=True):
        if name in HIGHER_IS_BETTER and "maximize" not in direction:
            raise InputError(f"objective={name} needs hydra.sweeper.direction=maximize")
        if not isinstance(metrics.get(name), int | float):
            raise InputError(f"objective={name}, but the run's metrics.json has no such number")
    return [metrics[name] for name in names] if len(names) > 1 else metrics[names[0]]


def _worst(sweeper: Any) -> Any:
    """Give the objective of a point that failed."""
    values = [-math.inf if "maximize" in goal else math.inf for goal in directions(sweeper)]
    return values[0] if len(values) == 1 else values
