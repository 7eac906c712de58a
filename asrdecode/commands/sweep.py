"""One point of a sweep, and the table after the last.

A launcher may run the points elsewhere, so each leaves a note in the sweep's folder of where it is.
"""

import logging
import math
import shutil
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import OmegaConf

from asrdecode.commands.display import print_metrics
from asrdecode.commands.ray_start import start_ray
from asrdecode.errors import InputError, blamed_on
from asrdecode.harness.folder import (
    FAILURE,
    POINTS,
    SHARD,
    UNFINISHED,
    Run,
    load_run,
    read_json,
    write_json,
    writing,
)
from asrdecode.harness.status import why_unfinished, write_failure

log = logging.getLogger("asrdecode")

# Takes the config, the run's folder, notes for its provenance, and whether it is part of a sweep.
Command = Callable[[Any, Path, Mapping[str, Any], bool], Run]


def interrupted(command_line: list[str]) -> Path | None:
    """The last dated folder that the same command left unfinished, unless it names a folder."""
    if any(x.startswith("output_dir=") or x == "resume=false" for x in command_line):
        return None
    for folder in sorted(Path("outputs").glob("????-??-??_??-??-??"), reverse=True):
        for note in folder / UNFINISHED, *folder.glob(f"{POINTS}/*.json"):
            with suppress(InputError):
                if read_json(note).get("command") == command_line:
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
        if _all_failed(run.folder, run.metrics):
            raise InputError(f"every clip failed; the first: {next(run.rows())['error']}")
        return None

    # Not `runtime.output_dir`, which a worker has resolved from the folder that it started in.
    top = Path(str(hydra.sweep.dir)).absolute()
    folder, points = top / str(hydra.sweep.subdir), top / POINTS
    log.info(f"[{hydra.job.num}] {' '.join(notes['overrides'])}")
    with writing(points):
        write_json(points / f"{hydra.job.num}.json", {"folder": str(folder), **notes})
    try:
        config = resolve()
        return _objective(config, command(config, folder, notes, True).metrics, hydra.sweeper)
    except InputError as error:
        write_failure(folder, {"error": str(error), **notes})
    except Exception as error:
        trace = traceback.format_exc()
        message = f"{type(error).__name__}: {error} (the traceback is in {FAILURE})"
        write_failure(folder, {"error": message, "traceback": trace, **notes})
    return _worst(hydra.sweeper)


def _directions(sweeper: Any) -> list[str]:
    """Only an optimising sweeper has any."""
    if (direction := sweeper.get("direction")) is None:
        return []
    return [str(x) for x in (direction if OmegaConf.is_list(direction) else [direction])]


def _objective(config: Any, metrics: Mapping[str, Any], sweeper: Any) -> Any:
    if not (directions := _directions(sweeper)):
        return None
    names = config.get("objective", "wer")
    names = names if isinstance(names, list) else [names]
    if len(names) != len(directions):
        raise InputError("hydra.sweeper.direction needs an entry for each objective")
    for name in names:
        if not isinstance(metrics.get(name), int | float):
            raise InputError(f"objective={name}, but the run's metrics.json has no such number")
    return [metrics[name] for name in names] if len(names) > 1 else metrics[names[0]]


def _worst(sweeper: Any) -> Any:
    values = [-math.inf if "maximize" in each else math.inf for each in _directions(sweeper)]
    return values[0] if len(values) == 1 else values


def _all_failed(folder: Path, metrics: Mapping[str, Any]) -> bool:
    """A shard may have been dealt just the bad clips."""
    return metrics["failed"] == metrics["utterances"] and not (folder / SHARD).exists()


def _stop(errors: Iterable[str]) -> None:
    """Hydra turns a callback's ordinary exceptions into warnings."""
    raise SystemExit("\n".join(f"asrdecode: error: {x}" for x in dict.fromkeys(errors)))


class Summary(Callback):
    def on_multirun_start(self, config: Any, **_: Any) -> None:
        self.folder = Path(str(config.hydra.sweep.dir))
        for note in self.folder.glob(f"{POINTS}/*.json"):
            if note.stem != "0":  # by which the same command finds this folder again
                note.unlink()
        if config.hydra.launcher._target_.endswith(".RayLauncher"):
            settings: Any = OmegaConf.to_container(config.hydra.launcher.ray.init, resolve=True)
            try:
                with blamed_on("cannot start or join Ray"):
                    start_ray(settings)
            except InputError as error:
                _stop([str(error)])

    def on_multirun_end(self, config: Any, **_: Any) -> None:
        paths = sorted(self.folder.glob(f"{POINTS}/*.json"), key=lambda path: int(path.stem))
        notes = [read_json(path) for path in paths]
        folders = [Path(note["folder"]) for note in notes]
        errors = [why_unfinished(folder) for folder in folders]
        runs = [{} if why else load_run(x).metrics for x, why in zip(folders, errors, strict=True)]
        settings = [dict(item.partition("=")[::2] for item in x["overrides"]) for x in notes]
        labels = [
            {
                "run": folder.name + ("" if run else " failed"),
                **{
                    key.lstrip("+"): value.strip("'")
                    for key, value in own.items()
                    if any(other.get(key) != value for other in settings)
                },
            }
            for folder, own, run in zip(folders, settings, runs, strict=True)
        ]
        print_metrics(labels, runs)
        if _directions(config.hydra.sweeper) and any(runs):
            self._print_best()
        print(f"Saved in {self.folder}")
        if any((folder / SHARD).exists() for folder in folders):
            print(
                f"These are shards: asrdecode merge runs={self.folder} output_dir=... joins them."
            )
        if not any(errors):
            shutil.rmtree(self.folder / POINTS, ignore_errors=True)
        if any(run and _all_failed(x, run) for x, run in zip(folders, runs, strict=True)):
            errors.append("every clip failed")
        if any(errors):
            _stop(filter(None, errors))

    def _print_best(self) -> None:
        found = yaml.safe_load((self.folder / "optimization_results.yaml").read_text())
        for each in found.get("solutions") or [{"params": found["best_params"]}]:
            print("Best:", *(f"{key}={value}" for key, value in each["params"].items()))
