"""What Hydra calls before a sweep's first point and after its last."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from omegaconf import OmegaConf

from asrdecode.commands.display import print_metrics
from asrdecode.commands.sweep import all_failed, directions
from asrdecode.commands.workers import share_gpus, start_ray, warn_of_cpu
from asrdecode.core.errors import InputError, blamed_on, first_few, log
from asrdecode.core.ownership import locked
from asrdecode.harness.folder import POINTS, SHARD, load_run, read_json, typed_settings, writing
from asrdecode.harness.status import find_runs, why_unfinished

HELD = ExitStack()  # until the command ends. A callback is sent to workers, and cannot hold it


def _stop(errors: Iterable[str]) -> None:
    """Hydra turns a callback's ordinary exceptions into warnings."""
    raise SystemExit("\n".join(f"asrdecode: error: {x}" for x in dict.fromkeys(errors)))


class Summary(Callback):
    def on_multirun_start(self, config: Any, **_: Any) -> None:
        self.folder = Path(str(config.hydra.sweep.dir))
        try:
            with writing(self.folder):
                HELD.enter_context(locked(self.folder))
        except InputError as error:
            _stop([str(error)])
        for note in self.folder.glob(f"{POINTS}/*.json"):
            if note.stem != "0":  # by which the same command finds this folder again
                note.unlink()
        if config.hydra.launcher._target_.endswith(".RayLauncher"):
            settings: Any = OmegaConf.to_container(config.hydra.launcher.ray.init, resolve=True)
            try:
                with blamed_on("cannot start or join Ray"):
                    start_ray(settings)
                    share_gpus(config)
            except InputError as error:
                _stop([str(error)])

    def on_multirun_end(self, config: Any, **_: Any) -> None:
        paths = sorted(self.folder.glob(f"{POINTS}/*.json"), key=lambda path: int(path.stem))
        notes = [read_json(path) for path in paths]
        folders = [Path(note["folder"]) for note in notes]
        errors = [why_unfinished(folder) for folder in folders]
        found = [None if why else load_run(x) for x, why in zip(folders, errors, strict=True)]
        runs = [run.metrics if run else {} for run in found]
        warn_of_cpu(config, {run.provenance.get("device") for run in found if run})
        settings = list(map(typed_settings, notes))
        labels = [
            {
                "run": folder.name + ("" if run else " failed"),
                **{
                    key: value
                    for key, value in own.items()
                    if any(other.get(key) != value for other in settings)
                },
            }
            for folder, own, run in zip(folders, settings, runs, strict=True)
        ]
        print_metrics(labels, runs)
        if directions(config.hydra.sweeper) and any(runs):
            self._print_best()
        print(f"Saved in {self.folder}")
        self._warn_of_others(folders)
        if any((folder / SHARD).exists() for folder in folders):
            print(
                f"These are shards: asrdecode merge runs={self.folder} output_dir=... joins them."
            )
        if not any(errors):
            shutil.rmtree(self.folder / POINTS, ignore_errors=True)
        if any(run and all_failed(x, run) for x, run in zip(folders, runs, strict=True)):
            errors.append("every clip failed")
        if any(errors):
            _stop(filter(None, errors))

    def _warn_of_others(self, own: list[Path]) -> None:
        with suppress(InputError):
            found = {x.resolve() for x in find_runs(self.folder).values()}
            if others := sorted(found - {folder.resolve() for folder in own}):
                log.warning(
                    f"{self.folder} also holds {first_few([x.name for x in others])} of an earlier "
                    "command; report and merge read those too, unless you move them"
                )

    def _print_best(self) -> None:
        found = yaml.safe_load((self.folder / "optimization_results.yaml").read_text())
        for each in found.get("solutions") or [{"params": found["best_params"]}]:
            print("Best:", *(f"{key}={value}" for key, value in each["params"].items()))
