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
from asrdecode.commands.sweep import check_points, directions
from asrdecode.commands.workers import share_gpus, start_ray, warn_of_cpu
from asrdecode.core.errors import InputError, blamed_on, first_few, log
from asrdecode.core.ownership import locked
from asrdecode.harness.folder import POINTS, SHARD, load_run, read_json, typed_settings, writing
from asrdecode.harness.status import all_failed, find_runs, why_unfinished

# It holds the sweep's folder until the command ends. The callback cannot, as it is sent to workers.
SWEEP_LOCK = ExitStack()


def _stop(errors: Iterable[str]) -> None:
    """Exit with these errors. Hydra would turn an ordinary exception into a warning."""
    raise SystemExit("\n".join(f"asrdecode: error: {error}" for error in dict.fromkeys(errors)))


class Summary(Callback):
    def on_multirun_start(self, config: Any, **_: Any) -> None:
        self.folder = Path(str(config.hydra.sweep.dir))
        try:
            if config.hydra.job.config_name == "run":
                check_points(config)
            with writing(self.folder):
                SWEEP_LOCK.enter_context(locked(self.folder))
            for note in self.folder.glob(f"{POINTS}/*.json"):
                if note.stem != "0":  # by which the same command finds this folder again
                    note.unlink()
            if config.hydra.launcher._target_.endswith(".RayLauncher"):
                settings: Any = OmegaConf.to_container(config.hydra.launcher.ray.init, resolve=True)
                with blamed_on("cannot start or join Ray"):
                    start_ray(settings)
                    share_gpus(config)
        except InputError as error:
            _stop([str(error)])

    def on_multirun_end(self, config: Any, **_: Any) -> None:
        paths = sorted(self.folder.glob(f"{POINTS}/*.json"), key=lambda path: int(path.stem))
        notes = [read_json(path) for path in paths]
        folders = [Path(note["folder"]) for note in notes]
        runs = {folder: load_run(folder) for folder in folders if not why_unfinished(folder)}
        errors = list(filter(None, map(why_unfinished, folders)))
        warn_of_cpu(config, {run.provenance.get("device") for run in runs.values()})
        labels = [
            {"run": folder.name if folder in runs else f"{folder.name} failed", **settings}
            for folder, settings in zip(folders, _differing_settings(notes), strict=True)
        ]
        print_metrics(
            labels, [runs[folder].metrics if folder in runs else {} for folder in folders]
        )
        if len({(run.metrics["scored"], run.metrics["failed"]) for run in runs.values()}) > 1:
            print("These rates are not all of the same clips; asrdecode report allows for that.")
        if directions(config.hydra.sweeper) and runs:
            self._print_best()
        print(f"Saved in {self.folder}")
        self._warn_of_others(folders)
        if any((folder / SHARD).exists() for folder in folders):
            print(
                f"These are shards: asrdecode merge runs={self.folder} output_dir=... joins them."
            )
        if not errors:
            shutil.rmtree(self.folder / POINTS, ignore_errors=True)
        if any(map(all_failed, runs.values())):
            errors.append("every clip failed")
        if errors:
            _stop(errors)

    def _warn_of_others(self, points: list[Path]) -> None:
        with suppress(InputError):
            present = {folder.resolve() for folder in find_runs(self.folder).values()}
            if others := sorted(present - {folder.resolve() for folder in points}):
                names = first_few([folder.name for folder in others])
                log.warning(
                    f"{self.folder} also holds {names} of an earlier "
                    "command; report and merge read those too, unless you move them"
                )

    def _print_best(self) -> None:
        results = yaml.safe_load((self.folder / "optimization_results.yaml").read_text())
        for solution in results.get("solutions") or [{"params": results["best_params"]}]:
            print("Best:", *(f"{key}={value}" for key, value in solution["params"].items()))


def _differing_settings(notes: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Give each point's settings, without those that all points share."""
    points = list(map(typed_settings, notes))
    return [
        {
            key: value
            for key, value in point.items()
            if any(other.get(key) != value for other in points)
        }
        for point in points
    ]
