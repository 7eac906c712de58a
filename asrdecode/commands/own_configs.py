"""The mistakes in a user's own config files that Hydra lets pass."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any
from unittest.mock import patch

import yaml
from hydra.plugins.config_source import ConfigSource

from asrdecode.commands.main import COMMANDS
from asrdecode.core.errors import InputError, log

NOT_GLOBAL = (
    "the experiment's file changes no setting unless its first line is '# @package _global_'"
)
_OWN = (*COMMANDS, "decoding", "streaming")  # the configs whose keys are at the top level


def headers_as_saved() -> AbstractContextManager[Any]:
    """Hydra misses a config's `# @package` after a byte order mark or a line of `---`."""
    read = ConfigSource._get_header_dict

    def header(text: str) -> Any:
        return read(re.sub(r"(?m)^---\s*$", "", text.removeprefix("\ufeff"), count=1))

    return patch.object(ConfigSource, "_get_header_dict", staticmethod(header))


def checked(config: Any) -> Any:
    """With the defaults for what a choice of `data` leaves out."""
    if isinstance(node := config.get("experiment"), dict) and node.keys() & {*config, "hydra"}:
        raise InputError(NOT_GLOBAL)
    _warn_of_misspellings("", config, {"model", *(x for name in _OWN for x in _packaged(name))})
    if isinstance(config.get("data"), dict):
        _warn_of_misspellings("data.", config["data"], _packaged("data/demo"))
        config["data"] = _packaged("data/demo") | config["data"]
    return config


def _warn_of_misspellings(prefix: str, given: Collection[str], known: Collection[str]) -> None:
    """Other keys of a user's own are allowed, since a config may interpolate them."""
    for key in given:
        if key not in known and (close := get_close_matches(str(key), known, 1, 0.85)):
            log.warning(f"{prefix}{key} is not a setting; did you mean {prefix}{close[0]}?")


@cache
def _packaged(name: str) -> dict[str, Any]:
    return yaml.safe_load((files("asrdecode.conf") / f"{name}.yaml").read_text(encoding="utf-8"))
