"""Reading a methods file, which has a name and its settings on each line."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from asrdecode.core.errors import InputError, os_errors
from asrdecode.core.textfile import numbered_lines
from asrdecode.harness.composing import explained
from asrdecode.harness.overrides import as_override, in_quotes, is_setting

_EXAMPLE = "write a line for each method, such as 'Beam 8: search.beam_size=8'"
_SET_BY_TUNE = ("data.path", "output_dir")
_QUOTED = re.compile(r"""(['"])(.*?)\1""", re.DOTALL)
# A quote opens only where a value starts, so the one in O'Brien is a letter. An escaped bracket is
# one piece, and opens nothing.
_PIECE = re.compile(r"""(?<![^\s=,:\[({])(?:"[^"]*"?|'[^']*'?)|\\[][(){}]|.""", re.DOTALL)
_NESTING = {"[": 1, "(": 1, "{": 1, "]": -1, ")": -1, "}": -1}

Axes = dict[str, list[str]]  # the values to try for each key, in Hydra's grammar


class Method(NamedTuple):
    name: str
    axes: Axes
    place: str  # for messages


def read_methods(methods: str | Path | Mapping[str, str]) -> list[Method]:
    """Read a methods file, or a mapping from names to settings."""
    if isinstance(methods, Mapping):
        lines = [(f"the method {name!r}", str(name), text) for name, text in methods.items()]
    else:
        lines = list(_named_lines(Path(str(methods))))
    if not lines:
        raise InputError(f"{methods}: there is no method; {_EXAMPLE}")
    by_name: dict[str, Method] = {}
    for place, name, settings in lines:
        if name in by_name:
            raise InputError(f"{place}: the name {name!r} is used twice; give each method its own")
        by_name[name] = Method(name, read_settings(place, settings), place)
    return list(by_name.values())


def _named_lines(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each method's place, name and settings.

    YAML's nodes are read, since its values would lose a repeated name and turn "No" into False.
    """
    with os_errors(path):
        text = "".join(line for _, line in numbered_lines(path))
    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}; {_EXAMPLE}") from error
    except yaml.YAMLError as error:  # a character that YAML forbids
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path}: {_EXAMPLE}")
    for name, settings in document.value:
        place = f"{path}, line {name.start_mark.line + 1}"
        if not isinstance(name, yaml.ScalarNode) or not isinstance(settings, yaml.ScalarNode):
            raise InputError(f"{place}: {_EXAMPLE}")
        yield place, name.value, "" if settings.tag.endswith(":null") else settings.value


def read_settings(place: str, text: str) -> Axes:
    """Read settings that are parted by spaces, each with its values parted by commas.

    Inside quotes or brackets, neither parts anything. A backslash stays as it is.
    """
    axes: Axes = {}
    try:
        for setting in map(_unquoted, filter(None, _split(text, r"\s"))):
            if not is_setting(setting):
                raise InputError(f"{setting!r} is not a setting; write key=value")
            key, _, values = setting.partition("=")
            if key in axes:
                raise InputError(f"{key} is set twice; to try several values, write {key}=a,b")
            if key.lstrip("+") in _SET_BY_TUNE:
                raise InputError(f"{key} cannot be set here; tune takes dev, test and output_dir")
            axes[key] = _values(key, values) if "=" in setting else [""]
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    return axes


def as_overrides(point: Mapping[str, str]) -> list[str]:
    """Give Hydra's overrides for a value of each key. A removal, such as ~lm.path, has none."""
    return [f"{key}={value}" if value else key for key, value in point.items()]


def _values(key: str, text: str) -> list[str]:
    """Give the values that a setting lists, or that a function such as range(2,5) stands for."""
    is_file = os.path.exists(os.path.expanduser(text))  # whose name may hold a comma
    values: list[str] = []
    for written in [text] if is_file else _split(text, ","):
        if not written:
            raise InputError(f"{key} lacks a value; put no space after = or a comma")
        value = as_override(f"{key}={_unquoted(written)}").partition("=")[2]
        if _QUOTED.fullmatch(written) and _is_free_text(value):
            value = in_quotes(value)
        with explained():
            override = OverridesParser.create().parse_override(f"{key}={value}")
            values += override.sweep_string_iterator() if override.is_sweep_override() else [value]
    return values


def _is_free_text(value: str) -> bool:
    """Whether a value that was in quotes still needs them: it is no number, list or function."""
    return not re.fullmatch(r"""[\w.+-]+|[\[{'"].*|(range|choice)\(.*\)""", value, re.DOTALL)


def _split(text: str, separator: str) -> list[str]:
    """Split a text at the characters that match `separator`, outside quotes and brackets."""
    parts, depth = [""], 0
    for piece in _PIECE.findall(text):
        if piece[0] in "'\"" and len(piece) > 1 and piece[-1] != piece[0]:
            raise InputError(f"the quote in {piece} is not closed")
        depth += _NESTING.get(piece, 0)
        if depth == 0 and re.fullmatch(separator, piece):
            parts.append("")
        else:
            parts[-1] += piece
    if depth:
        raise InputError(f"the brackets in {parts[-1]} do not match; put that value in quotes")
    return parts


def _unquoted(text: str) -> str:
    """Drop the quotes that a text starts with, as a shell would."""
    quoted = _QUOTED.match(text)
    return quoted[2] + text[quoted.end() :] if quoted else text
