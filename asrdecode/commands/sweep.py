"""One point of a sweep, and the table after the last."""

import json
import logging
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from hydra.types import RunMode

from asrdecode.commands.display import print_metrics
from asrdecode.errors import InputError
from asrdecode.harness.folder import FAILURE, PROVENANCE, Run, load_run, write_failure

log = logging.getLogger("asrdecode")

# Takes the config, the run's folder, notes for its provenance, and whether it is part of a sweep.
Command = Callable[[Any, Path, Mapping[str, Any], bool], Run]


def run_point(command: Command, config: Any, hydra: Any) -> None:
    """In a sweep, a failure is written down and the other points go on."""
    notes = {"overrides": list(hydra.overrides.task)}
    if hydra.mode != RunMode.MULTIRUN:
        run = command(config, Path(str(config["output_dir"])), notes, False)
        print_metrics([{}], [run.metrics])
        print(f"Saved in {run.folder}")
        if run.metrics["failed"] == run.metrics["utterances"]:
            raise InputError(f"every clip failed; the first: {next(run.rows())['error']}")
        return
    folder = Path(hydra.runtime.output_dir)
    log.info(f"[{hydra.job.num}] {' '.join(notes['overrides'])}")
    try:
        command(config, folder, notes, True)
    except InputError as error:
        write_failure(folder, {"error": str(error), **notes})
    except Exception as error:
        trace = traceback.format_exc()
        message = f"{type(error).__name__}: {error} (the traceback is in {FAILURE})"
        write_failure(folder, {"error": message, "traceback": trace, **notes})


class Summary(Callback):
    """Reads the points back from their folders, since a launcher may run them elsewhere."""

    def on_multirun_start(self, config: Any, **_: Any) -> None:
        self.folder = Path(str(config.hydra.sweep.dir))
        self.earlier = self._records()

    def on_multirun_end(self, config: Any, **_: Any) -> None:
        records = sorted(path for path, _ in self._records() - self.earlier)
        records.sort(key=lambda path: (len(str(path.parent)), path.parent))
        notes = [json.loads(path.read_text(encoding="utf-8")) for path in records]
        runs = [{} if x.name == FAILURE else load_run(x.parent).metrics for x in records]
        settings = [dict(item.partition("=")[::2] for item in x["overrides"]) for x in notes]
        labels = [
            {
                "run": path.parent.name + ("" if run else " failed"),
                **{
                    key.lstrip("+"): value.strip("'")
                    for key, value in own.items()
                    if any(other.get(key) != value for other in settings)
                },
            }
            for path, own, run in zip(records, settings, runs, strict=True)
        ]
        print_metrics(labels, runs)
        print(f"Saved in {self.folder}")
        errors = [x["error"] for x in notes if "error" in x]
        errors += ["every clip failed" for x in runs if x and x["failed"] == x["utterances"]]
        if errors:  # Hydra turns a callback's ordinary exceptions into warnings
            raise SystemExit("\n".join(f"asrdecode: error: {x}" for x in dict.fromkeys(errors)))

    def _records(self) -> set[tuple[Path, int]]:
        paths = (path for name in (PROVENANCE, FAILURE) for path in self.folder.glob(f"*/{name}"))
        return {(path, path.stat().st_mtime_ns) for path in paths}
