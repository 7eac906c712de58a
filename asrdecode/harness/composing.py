"""Composing a config with Hydra, with one clear message for each mistake in it."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf, open_dict
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from asrdecode.core.errors import InputError, needs_extra
from asrdecode.core.hashing import value_hash
from asrdecode.core.ownership import cache_folder
from asrdecode.core.textfile import read_lines
from asrdecode.harness.overrides import in_quotes

_CONF, _EXPERIMENTS = "asrdecode.conf", "asrdecode.experiments"
_EXTRAS = {"ray": "ray", "submitit": "slurm", "optuna": "optuna"}  # by Hydra's plugins' names
_NOT_GLOBAL = (
    "the experiment's file changes no setting unless its first line is '# @package _global_'"
)
_BEFORE_HEADER = re.compile(rb"\A(\xef\xbb\xbf)?(\s*---)?(?=\s*#\s*@package)")


def offer_configs(overrides: Sequence[str], config_dir: str | None) -> None:
    """Make the files in experiments/ the choices of `experiment`.

    Hydra names a group after its folder, so these go into its store, which launchers pass on to
    their workers. An experiment of the user's with the same name takes the place of ours.
    """
    keys = (override.partition("=")[0] for override in overrides)
    if not config_dir and not any("experiment" in key for key in keys):
        return  # nothing can name one, so they need not be parsed
    for path in Path(str(files(_EXPERIMENTS))).glob("*.yaml"):
        if not (config_dir and Path(config_dir, "experiment", path.name).exists()):
            node = OmegaConf.load(path)
            ConfigStore.instance().store(path.stem, node, group="experiment", package="_global_")


def readable_by_hydra(config_dir: str) -> str:
    """Give a folder of configs as it is, or a mended copy if Hydra would miss a `# @package` line.

    Hydra stops looking for that line at a byte order mark or a `---`, as editors save them.
    """
    paths = sorted(filter(Path.is_file, Path(config_dir).rglob("*.yaml")))
    saved = {path.relative_to(config_dir): path.read_bytes() for path in paths}
    mended = {name: _BEFORE_HEADER.sub(b"", content) for name, content in saved.items()}
    if mended == saved:
        return config_dir
    copy = cache_folder() / "configs" / value_hash(repr(mended))[:32]
    for name, content in mended.items():
        if not (copy / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)
    return str(copy)


def compose_run(
    overrides: Sequence[str], config_dir: str | None = None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Give the config that `asrdecode run` makes of some overrides, and each group's choice."""
    if config_dir:
        source = in_quotes(f"file://{os.path.abspath(readable_by_hydra(config_dir))}")
        overrides = [f"hydra.searchpath=[{source}]", *overrides]
    with explained(config_dir), _fresh_hydra():
        composed = hydra.compose("run", list(overrides), return_hydra_config=True)
    with open_dict(composed):
        choices = group_choices(composed.pop("hydra"))
    return resolved(composed), choices


def sweep_configs(composed: Any) -> Iterator[dict[str, Any]]:
    """Yield the configs of the running sweep's points, with only the ends of each range of numbers.

    A point that cannot be composed is left out, since it says so itself when its turn comes.
    """
    loader = GlobalHydra.instance().config_loader()
    mistakes = HydraException, OmegaConfBaseException, yaml.YAMLError, InputError, ValueError
    with suppress(*mistakes):
        params = composed.hydra.sweeper.get("params") or {}
        typed = [*(f"{key}={params[key]}" for key in params), *composed.hydra.overrides.task]
        axes = {
            override.get_key_element(): _values_to_check(override)
            for override in OverridesParser.create(loader).parse_overrides(typed)
        }
        for values in product(*axes.values()):
            with suppress(*mistakes):
                overrides = [f"{key}={value}" for key, value in zip(axes, values, strict=True)]
                with open_dict(point := loader.load_sweep_config(composed, overrides)):
                    del point["hydra"]
                yield resolved(point)


def _values_to_check(override: Any) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if override.is_interval_sweep():
        return [str(override.value().start), str(override.value().end)]
    values = list(override.sweep_string_iterator())
    with suppress(ValueError):
        return list({min(values, key=float), max(values, key=float)})
    return values


@contextmanager
def _fresh_hydra() -> Iterator[None]:
    """Set aside the Hydra of a calling program, since a process can have only one."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module(_CONF, version_base="1.3"):
            yield
    finally:
        if callers:
            GlobalHydra.instance().initialize(callers)


def group_choices(hydra_config: Any) -> dict[str, str]:
    choices = hydra_config.runtime.choices
    return {group: choices[group] for group in choices if not group.startswith("hydra")}


def resolved(composed: Any) -> dict[str, Any]:
    """Give a config as plain values, with the defaults for what a choice of `data` leaves out."""
    with explained():
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    experiment = config.get("experiment")
    if isinstance(experiment, dict) and experiment.keys() & {*config, "hydra"}:
        raise InputError(_NOT_GLOBAL)
    _refuse_misnamed(config, str(OmegaConf.to_container(composed)))
    if isinstance(config.get("data"), dict):
        config["data"] = _packaged("data/demo.yaml") | config["data"]
    return config


def _refuse_misnamed(config: dict[str, Any], unresolved: str) -> None:
    """Refuse an added key that is a setting misspelt, or one without its group.

    Any other key may be a label or a value to interpolate, and so may these if they are.
    """
    known = _top_level_keys()
    groups = {name: node for name, node in config.items() if isinstance(node, dict)}
    grouped = {key: f"{name}.{key}" for name in sorted(known & {*groups}) for key in groups[name]}
    meant = {key: _nearest(key, known) or grouped.get(key) for key in config.keys() - known}
    data_keys = _packaged("data/demo.yaml")
    for key in groups.get("data", {}).keys() - data_keys:
        meant[f"data.{key}"] = (nearest := _nearest(key, data_keys)) and f"data.{nearest}"
    for key, setting in meant.items():
        name = re.escape(str(key).rpartition(".")[2])
        if setting and not re.search(rf"\$\{{[^}}]*\b{name}\b", unresolved):
            raise InputError(f"{key} is not a setting; did you mean {setting}?")


def _nearest(key: object, known: Collection[str]) -> str | None:
    return next(iter(get_close_matches(str(key), known, 1, 0.85)), None)


def _top_level_keys() -> set[str]:
    paths = list(files(_CONF).iterdir())
    configs = (_packaged(path.name) for path in paths if path.name.endswith(".yaml"))
    groups = {path.name for path in paths if path.is_dir()}
    return groups.union(*configs)


@cache
def _packaged(name: str) -> dict[str, Any]:
    return yaml.safe_load((files(_CONF) / name).read_text(encoding="utf-8"))


@contextmanager
def explained(config_dir: str | None = None) -> Iterator[None]:
    """Turn Hydra's exceptions into an `InputError` of one line."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise InputError(f"give {error.full_key}=...") from error
    except MissingConfigException as error:
        raise InputError(_missing_choice(error)) from error
    except OverrideParseException as error:
        raise InputError(
            f"cannot read {error.override!r}; put quotes round its value, inside the shell's own, "
            "as in \"key='a (b)'\""
        ) from error
    except UnicodeDecodeError:  # from a config, which Hydra does not name
        for path in Path(config_dir).rglob("*.yaml") if config_dir else ():
            list(read_lines(path))
        raise
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        message = " ".join(str(error).split())
        if re.search(r"Could not override '\w+@experiment\.", message):
            message = _NOT_GLOBAL
        elif unknown := re.match(r"Could not override '(.+?)'", message):
            message = f"there is no setting {unknown[1]} with these choices; --cfg job lists all"
        elif listed := re.match(r"Ambiguous value for argument '(.+?)' 1\.", message):
            message = f"{listed[1]} gives several values; add -m to sweep over them"
        raise InputError(message) from error
    except BrokenPipeError:
        raise
    except OSError as error:  # Hydra writes the sweep's folder, and a launcher may reach no cluster
        cause = error.strerror or " ".join(str(error).split())
        raise InputError(f"{error.filename}: {cause}" if error.filename else cause) from error


def _missing_choice(error: MissingConfigException) -> str:
    group, _, choice = str(error.missing_cfg_file).rpartition("/")
    if extra := _EXTRAS.get(choice.partition("_")[0]):
        return f"{group}={choice} {needs_extra(extra)}"
    if group.startswith("model/"):
        checkpoint = f"{group.removeprefix('model/')}/{choice}"
        return f"model= takes a family; write model.checkpoint={checkpoint}"
    choices = f"; the choices are {', '.join(error.options)}" if error.options else ""
    return f"there is no {group or 'config'}={choice}{choices}"
