"""Choosing each method's values on a dev set, and reporting it on a test set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from asrdecode.analysis.sweep import Sweep, load_sweep
from asrdecode.core.errors import InputError, first_few, log
from asrdecode.core.ownership import is_own, locked
from asrdecode.data.inputs import read_manifest
from asrdecode.harness.composing import compose_run, offer_configs
from asrdecode.harness.configured import run_config
from asrdecode.harness.evaluate import Progress
from asrdecode.harness.folder import Run, check_writable, write_json, writing
from asrdecode.harness.idle import LISTS, NO_LIST, idle_keys, idle_message, lacks_list
from asrdecode.harness.overrides import in_quotes
from asrdecode.harness.status import check_any_decoded
from asrdecode.harness.trials import Objective, Settings, choose, combinations
from asrdecode.reporting.build import report
from asrdecode.tuning.methods import Axes, Method, as_overrides, read_methods, read_settings
from asrdecode.tuning.overlap import shared_clips

TUNING = "tuning.json"  # the objective, and the dev runs that each test run was chosen among

Paths = str | Path | Sequence[str | Path]


def tune(
    methods: str | Path | Mapping[str, str],
    dev: Paths,
    test: Paths,
    output_dir: str | Path,
    *,
    models: str | Sequence[str] = "whisper_base",
    settings: str = "",
    objective: str = "wer",
    config_dir: str | Path | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Choose each method's values on a dev set, decode a test set with them, and write a report.

    It gives the runs on the test sets. Runs that an earlier call has finished are kept.

    Args:
        methods: A methods file, or each method's settings by its name, written as in that file.
        dev: The manifest to choose on, or a list with one for each test set.
        test: The manifest to report on, or a list of them.
        output_dir: The folder that gets dev, test and report.
        models: A choice of `model`, or a list of them.
        settings: Settings for all methods, such as "normalizer=english".
        objective: The key of metrics.json to make best. A minus sign makes any key highest.
        config_dir: A folder with choices of your own for the groups.
        progress: A function that is told how many clips of a run are done, and their total.

    Examples:
        >>> methods = {"Greedy": "search=greedy", "Beam": "search.beam_size=2,4"}
        >>> sweep = asrdecode.tune(methods, "set.jsonl", "set.jsonl", "paper", models="wav2vec2")
        >>> list(sweep.names["method"])
        ['Greedy', 'Beam']
    """
    check_writable(folder := Path(str(output_dir)))
    named_methods, common = read_methods(methods), read_settings("settings", settings or "")
    config_dir = str(config_dir) if config_dir else None
    tuner = _Tuner(common, Objective(str(objective)), config_dir, progress)
    tuner.check(named_methods, _listed(models), _listed(test))
    pairs = _pairs(_listed(dev), _listed(test))

    dev_runs: dict[str, list[str]] = {}  # by their test run, all as paths within the folder
    with writing(folder), locked(folder):
        if is_own(folder / TUNING, "tune"):  # the runs that it lists are about to be replaced
            (folder / TUNING).unlink()
        for model, (pair_index, pair), (method_index, method) in product(
            _listed(models), enumerate(pairs), enumerate(named_methods)
        ):
            place = Path(model, str(pair_index), str(method_index))
            runs = tuner.tune(method, model, pair, folder, place)
            *tried, chosen = (run.folder.relative_to(folder).as_posix() for run in runs)
            dev_runs[chosen] = tried
        write_json(folder / TUNING, {"objective": str(objective), "dev_runs": dev_runs}, "tune")
        sweep = load_sweep([folder / place for place in dev_runs])
        report(sweep, folder / "report")
    return sweep


@dataclass(frozen=True)
class _Pair:
    dev: str
    test: str
    shared_clips: int


def _pairs(devs: list[str], tests: list[str]) -> list[_Pair]:
    """Give each test set its dev set, and warn if they share clips."""
    if len(devs) not in (1, len(tests)):
        raise InputError(f"give one dev set, or one for each of the {len(tests)} test sets")
    pairs = []
    for index, test in enumerate(tests):
        dev = devs[index % len(devs)]
        if shared := shared_clips(dev, test):
            log.warning(
                f"{dev} and {test} share {first_few(shared)}, so the figures are not held out"
            )
        pairs.append(_Pair(dev, test, len(shared)))
    return pairs


def _listed(values: Paths) -> list[str]:
    if not (listed := values if isinstance(values, list | tuple) else [values]):
        raise InputError("dev, test and models each need at least one entry")
    return list(map(str, listed))


@dataclass(frozen=True)
class _Tuner:
    common: Axes  # the settings for all methods
    objective: Objective
    config_dir: str | None
    progress: Progress | None

    def tune(self, method: Method, model: str, pair: _Pair, folder: Path, place: Path) -> list[Run]:
        """Choose a method's values, and give its dev runs and then its test run."""
        points, runs = self._points(method, model), []

        def measure(points: Sequence[Settings]) -> Iterator[Mapping[str, Any]]:
            for index, point in enumerate(points):
                runs.append(self._run(method, point, pair.dev, folder / "dev" / place / str(index)))
                yield runs[-1].metrics

        chosen = points[0]
        if len(points) > 1:
            _, best = choose(method.name, points, measure, self.objective)
            chosen = best.settings
        tuned = [
            key.lstrip("+") + "=" + value.strip("'")
            for key, value in chosen.items()
            if any(point[key] != value for point in points)
        ]
        for_report = {"tuned": tuned, "shared_clips": pair.shared_clips}
        test_folder = folder / "test" / place / "0"
        return [*runs, self._run(method, chosen, pair.test, test_folder, **for_report)]

    def check(self, methods: Sequence[Method], models: Sequence[str], tests: list[str]) -> None:
        """Refuse, before any decoding, a setting that is unknown or that no decoding would use.

        The table would otherwise show "Beam + LM" for a method that has no LM.
        """

        @cache
        def rows_have_lists() -> bool:
            return any(row.hotwords for test in tests for row in read_manifest(test))

        all_configs = []
        for method in methods:
            offer_configs([*self.common, *method.axes], self.config_dir)
            points = [point for model in models for point in self._points(method, model)]
            configs = [self._compose(method, as_overrides(point))[0] for point in points]
            _refuse_idle(method, idle_keys(configs))
            if any(lacks_list(config, rows_have_lists) for config in configs):
                raise InputError(f"{method.place}: {NO_LIST}")
            all_configs += configs
        for key, remedy in idle_keys(all_configs).items():
            if key not in LISTS:
                raise InputError(f"settings: {idle_message(key, remedy)}")

    def _points(self, method: Method, model: str) -> list[Settings]:
        return combinations({"model": [model]} | self.common | method.axes)

    def _compose(self, method: Method, overrides: list[str]) -> tuple[dict[str, Any], Any]:
        try:
            return compose_run(overrides, self.config_dir)
        except InputError as error:
            raise InputError(f"{method.place}: {error}") from error

    def _run(
        self, method: Method, point: Settings, manifest: str, folder: Path, **for_report: Any
    ) -> Run:
        """Decode a set as a point of a sweep, so that frames are cached and finished runs kept."""
        paths = {"data.path": in_quotes(manifest), "output_dir": in_quotes(str(folder))}
        overrides = as_overrides({**point, **paths})
        log.info(f"{method.name}: {' '.join(overrides)}")
        config, choices = self._compose(method, overrides)
        config |= {"label": config["label"] or method.name, **for_report}
        options = ["--config-dir", self.config_dir] if self.config_dir else []
        command = ["asrdecode", "run", *options, *overrides]
        notes = {"overrides": overrides, "choices": choices, "command": command}
        run = run_config(config, folder, notes, swept=True, progress=self.progress)
        check_any_decoded(run)
        return run


def _refuse_idle(method: Method, idle: Mapping[str, str]) -> None:
    """Refuse a method's idle key. A list beside `hotwords=none` is meant to be counted."""
    for typed_key, values in method.axes.items():
        key = typed_key.lstrip("+")
        is_counted = key in LISTS and len(values) == 1 and "hotwords" in method.axes
        if key in idle and not is_counted:
            message = f"{method.place}: {idle_message(key, idle[key])}"
            if key in LISTS:
                message += "; to have the list only counted, write hotwords=none"
            raise InputError(message)
