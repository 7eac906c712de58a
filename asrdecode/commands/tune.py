"""`asrdecode tune`: choose each method's values on a dev set, and report it on a test set."""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from asrdecode.commands.arguments import split_arguments
from asrdecode.commands.launch import launch
from asrdecode.core.errors import InputError, blamed_on, log
from asrdecode.core.textfile import numbered_lines
from asrdecode.data.inputs import read_manifest
from asrdecode.harness.folder import load_run
from asrdecode.reporting.build import report


def command(config: Mapping[str, Any]) -> Callable[[], None]:
    """The work is done once Hydra has returned, since it is made of other commands."""
    devs, tests, models = (_listed(config[key]) for key in ("dev", "test", "models"))
    if len(devs) not in (1, len(tests)):
        raise InputError(f"give one dev set, or one for each of the {len(tests)} test sets")
    pairs = list(zip(devs * (len(tests) // len(devs)), tests, strict=True))
    for dev, test in pairs:
        seen, unseen = ({(x.id, str(x.audio)) for x in read_manifest(path)} for path in (dev, test))
        if shared := len(seen & unseen):
            log.warning(f"{dev} and {test} share {shared} clips, so the figures are not held out")
    methods = _methods(Path(str(config["methods"])), shlex.split(config["settings"] or ""))
    return partial(_run_all, config, models, pairs, methods)


def _listed(given: Any) -> list[str]:
    return list(map(str, given)) if isinstance(given, list) else [str(given)]


def _methods(path: Path, common: list[str]) -> dict[str, list[list[str]]]:
    """Each method's settings, each as a list of the values to try."""
    with blamed_on(str(path)):
        found = yaml.safe_load("".join(line for _, line in numbered_lines(path)))
        if not isinstance(found, dict) or not all(
            isinstance(x, str | None) for x in found.values()
        ):
            raise ValueError("write a line for each method, such as 'Beam 8: search.beam_size=8'")
        return {
            str(name): [_values(each) for each in [*common, *shlex.split(settings or "")]]
            for name, settings in found.items()
        }


def _values(setting: str) -> list[str]:
    for_hydra, plain = split_arguments(["-m", setting])
    if plain:
        raise ValueError(f"{setting!r} is not a setting; write key=value")
    parsed = OverridesParser.create().parse_override(for_hydra[1])
    if not parsed.is_sweep_override():
        return [setting]
    return [f"{parsed.get_key_element()}={value}" for value in parsed.sweep_string_iterator()]


def _run_all(
    config: Mapping[str, Any],
    models: list[str],
    pairs: list[tuple[str, str]],
    methods: dict[str, list[list[str]]],
) -> None:
    top, finished = Path(str(config["output_dir"])), []
    for model, (number, (dev, test)), (at, (name, settings)) in product(
        models, enumerate(pairs), enumerate(methods.items())
    ):
        place, fixed = Path(model, str(number), str(at)), [f"model={model}", f"label={name}"]
        points = [[*fixed, *point] for point in product(*settings)]
        best = points[0]
        if len(points) > 1:
            folders = (top / "dev" / place / str(index) for index in range(len(points)))
            runs = [_run(point, dev, x) for point, x in zip(points, folders, strict=True)]
            losses = [_loss(load_run(x).metrics, str(config["objective"])) for x in runs]
            best = points[losses.index(min(losses))]
        chosen = [
            x for x, tried in zip(best[len(fixed) :], settings, strict=True) if len(tried) > 1
        ]
        for value, tried in zip(best[len(fixed) :], settings, strict=True):
            if (
                len(tried) > 2
                and value in (tried[0], tried[-1])
                and re.search(r"=-?[\d.]+$", value)
            ):
                log.warning(f"{name}: {value} is at the end of the values that were tried")
        tuned = ",".join('"{}"'.format(re.sub(r"""['"+]""", "", each)) for each in chosen)
        finished.append(_run([*best, f"+tuned=[{tuned}]"], test, top / "test" / place))
    page = report(finished, top / "report")
    print(f"Saved {page}; the table is {page.parent / 'tables' / 'comparison.tex'}")


def _run(settings: list[str], manifest: str, folder: Path) -> Path:
    """As a sweep of one point, which is not decoded again once it has finished."""
    launch(
        "run", ["-m", *map(_whole, [*settings, f"data.path={manifest}"]), f"output_dir={folder}"]
    )
    return folder / "0"


def _whole(setting: str) -> str:
    """A comma in a label or a path must not make a sweep."""
    return split_arguments([setting])[0][0]


def _loss(metrics: Mapping[str, Any], objective: str) -> float:
    if not isinstance(value := metrics.get(objective.lstrip("-")), int | float):
        raise InputError(f"objective={objective}, but the dev set gives no such number")
    return -value if objective.startswith("-") else value
