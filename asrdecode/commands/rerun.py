"""`asrdecode rerun`."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from asrdecode.commands.display import progress_bar
from asrdecode.core.errors import InputError, first_few, log
from asrdecode.core.ownership import locked
from asrdecode.harness.differences import Differences
from asrdecode.harness.folder import METRICS, Run, check_writable, load_run, write_json, writing
from asrdecode.harness.relocation import Moves
from asrdecode.harness.rerun import Rerun
from asrdecode.harness.status import find_runs, why_unfinished
from asrdecode.tuning.retune import is_tuning, retune

_RESULTS_DIFFER, _ONLY_INPUTS_DIFFER = 2, 3  # exit statuses
_TEXTS_SHOWN, _FIGURES_SHOWN = 3, 8  # of each run
_SUMMARY = "rerun.json"


def command(config: Mapping[str, Any], *names: str) -> int:
    if len(folders := [*names, *filter(None, [config["run"]])]) != 1:
        raise InputError("name one folder, of a run, a sweep or a tuning: asrdecode rerun FOLDER")
    source = Path(str(folders[0])).resolve()
    runs, target = _finished_runs(source), _new_folder(config["output_dir"], source)
    rerun = Rerun(source, target, moves=_moves(config["moved"]), device=config["device"])
    if config["working_dir"]:
        rerun.working_folder = Path(config["working_dir"]).resolve()
        if not rerun.working_folder.is_dir():
            raise InputError(f"working_dir={config['working_dir']}: no such folder")
    with (
        writing(target),
        locked(target),
        TemporaryDirectory(prefix=".frames", dir=target) as cache_dir,
        progress_bar() as progress,
    ):
        rerun.cache_dir, rerun.progress = cache_dir if len(runs) > 1 else None, progress
        if is_tuning(source, runs):
            retune(rerun, runs)
        else:
            for run in runs:
                rerun.repeat(run)
        by_run = {place: asdict(differences) for place, differences in rerun.differences.items()}
        write_json(target / _SUMMARY, {"rerun_of": str(source), "runs": by_run})
    _print_differences(rerun.differences)
    print(f"Saved in {target}; its {_SUMMARY} lists every difference")
    return _verdict(rerun.differences)


def _finished_runs(source: Path) -> list[Run]:
    runs = []
    for folder in find_runs(source).values():
        if (folder / METRICS).exists():
            runs.append(load_run(folder))
        else:
            log.warning(f"{folder} is left out, since it never finished: {why_unfinished(folder)}")
    if not runs:
        raise InputError(f"{source} holds no finished run")
    return runs


def _new_folder(output_dir: str | None, source: Path) -> Path:
    """Give an empty folder outside the stored runs, whose reports would read the new ones too."""
    dated = Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    target = Path(output_dir or dated).resolve()
    if not output_dir and target.is_relative_to(source):
        target = source.with_name(f"{source.name}_{dated.name}")
    check_writable(target)
    if target.is_relative_to(source) or target.exists() and any(target.iterdir()):
        raise InputError(f"output_dir {target} must be a new or empty folder, outside {source}")
    return target


def _moves(moved: Any) -> Moves:
    if not isinstance(moved, list) or len(moved) % 2:
        raise InputError("moved takes pairs of an old path and a new one, as in moved=[/data,/mnt]")
    paths = [Path(os.path.abspath(str(name))) for name in moved]
    return list(zip(paths[::2], paths[1::2], strict=True))


def _print_differences(by_run: Mapping[str, Differences]) -> None:
    def print_once(heading: str, items_of: Callable[[Differences], Iterable[str]]) -> None:
        """Print each item once, with the runs that have it unless those are all."""
        places_by_item = defaultdict(list)
        for place, differences in by_run.items():
            for item in items_of(differences):
                places_by_item[item].append(place)
        for item, places in places_by_item.items():
            suffix = f" (for {first_few(places)})" if len(places) < len(by_run) else ""
            print(f"{heading}: {item}{suffix}")

    print_once("Working folder", lambda differences: filter(None, [differences.working_folder]))
    print_once("Not recorded", lambda differences: differences.unrecorded)
    print_once("Other set-up", lambda differences: map(_change, differences.setup.items()))
    print_once("Changed", lambda differences: differences.changed)
    for place, differences in by_run.items():
        if differences.texts or differences.figures:
            name = "The run" if place == "." else f"The run {place}"
            counts = f"{len(differences.texts)} of its texts and {len(differences.figures)} figures"
            print(f"{name} differs in {counts}")
        for figure in islice(differences.figures.items(), _FIGURES_SHOWN):
            print(f"  {_change(figure)}")
        for clip, (before, after) in islice(differences.texts.items(), _TEXTS_SHOWN):
            print(f"  {clip}\n    was: {before}\n    now: {after}")


def _change(item: tuple[str, tuple[Any, Any]]) -> str:
    key, values = item
    before, after = (round(value, 4) if isinstance(value, float) else value for value in values)
    return f"{key} was {before} and is {after}"


def _verdict(by_run: Mapping[str, Differences]) -> int:
    """Print what it all comes to, and give the exit status."""
    runs = by_run.values()
    if failed := [place for place in by_run if by_run[place].error]:
        which = "the run" if len(by_run) == 1 else first_few(failed)
        is_missing = any(change.endswith("is missing") for run in runs for change in run.changed)
        hint = "; working_dir= and moved= say where files now are" if is_missing else ""
        raise InputError(f"{which} could not be made again: {by_run[failed[0]].error}{hint}")
    if differing := sum(bool(run.texts or run.figures) for run in runs):
        print(f"Results differ in {differing} of {len(runs)} runs.")
        return _RESULTS_DIFFER
    if any(run.changed for run in runs):
        print("Inputs have changed, but every text and figure is the same.")
        return _ONLY_INPUTS_DIFFER
    print("No difference: every text and figure is the same. Times are not compared.")
    return 0
