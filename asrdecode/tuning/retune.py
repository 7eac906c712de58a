"""Making a stored tuning again: its dev runs, the choices among them, its test runs and report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asrdecode.core.errors import InputError, blamed_on
from asrdecode.harness.folder import Run, load_run, read_json, typed_settings, write_json
from asrdecode.harness.origin import texts_in
from asrdecode.harness.rerun import Rerun
from asrdecode.harness.status import why_unfinished
from asrdecode.harness.trials import Objective, Trial
from asrdecode.reporting.build import report
from asrdecode.tuning.tune import TUNING

_PATHS = ("data.path=", "output_dir=")


def is_tuning(folder: Path, runs: Sequence[Run]) -> bool:
    """Say whether `tune` wrote this folder. Only its test runs have `tuned`."""
    return any(run.folder.is_relative_to(folder / "test") and "tuned" in run.config for run in runs)


def retune(rerun: Rerun, runs: Sequence[Run]) -> None:
    """Make a tuning's runs again, each test run with the values that are now best on dev."""
    if (path := rerun.source / TUNING).exists():
        tuning = read_json(path)
        with blamed_on(str(path)):
            objective, dev_runs = Objective(tuning["objective"]), dict(tuning["dev_runs"])
        tests = [
            _retuned(rerun, _stored(rerun, test), [_stored(rerun, dev) for dev in devs], objective)
            for test, devs in dev_runs.items()
        ]
        write_json(rerun.target / TUNING, tuning)
    else:
        repeated = [(old, rerun.repeat(old)) for old in runs]
        tests = [new for old, new in repeated if "tuned" in old.config]
        for old in filter(lambda run: run.config.get("tuned"), runs):
            rerun.differences_of(old).unrecorded.append("the objective, so the choices are kept")
    if all(tests):
        report([run.folder for run in tests if run], rerun.target / "report")


def _stored(rerun: Rerun, place: str) -> Run:
    folder = rerun.source / place
    if ".." in Path(place).parts or not folder.is_relative_to(rerun.source):
        raise InputError(f"{rerun.source / TUNING}: {place} is not within the tuning's folder")
    if why := why_unfinished(folder):
        raise InputError(f"{folder}, which {TUNING} lists, has not finished: {why}")
    return load_run(folder)


def _retuned(rerun: Rerun, test: Run, devs: Sequence[Run], objective: Objective) -> Run | None:
    repeated = list(filter(None, map(rerun.repeat, devs)))
    if len(repeated) < len(devs):
        rerun.differences_of(test).error = "one of its dev runs failed, so no values were chosen"
        return None
    if devs:
        trials = [Trial({"index": index}, run.metrics) for index, run in enumerate(repeated)]
        best = devs[objective.best(trials).settings["index"]]
        settings = typed_settings(best.provenance)
        keys = (setting.partition("=")[0] for setting in test.config["tuned"])
        if (tuned := [f"{key}={settings[key]}" for key in keys]) != test.config["tuned"]:
            change = f"the best values on dev are now {' '.join(tuned)}, and the test run has them"
            rerun.differences_of(test).changed.append(change)
            test = _with_settings_of(best, test, tuned)
    return rerun.repeat(test)


def _with_settings_of(dev: Run, test: Run, tuned: list[str]) -> Run:
    """Give a stored test run as if it had been decoded with a dev run's settings."""
    kept = {key: test.config[key] for key in ("label", "shared_clips")}
    data = dev.config["data"] | {"path": test.config["data"]["path"]}
    config = {**dev.config, **kept, "data": data, "tuned": tuned}
    overrides = [text for text in dev.provenance["overrides"] if not text.startswith(_PATHS)]
    overrides += [text for text in test.provenance["overrides"] if text.startswith(_PATHS)]
    origin, dev_origin = test.provenance["origin"], dev.provenance["origin"]
    digests = dev_origin["files"] | origin["files"]
    files = {name: digests[name] for name in texts_in(config) if name in digests}
    provenance = {
        **dev.provenance,
        "overrides": overrides,
        "data_hash": test.provenance["data_hash"],
        "revisions": test.provenance["revisions"] | dev.provenance["revisions"],
        "origin": origin | {"files": files, "code": dev_origin["code"]},
    }
    return replace(test, config=config, provenance=provenance)
