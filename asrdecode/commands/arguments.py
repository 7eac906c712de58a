"""A command line as people type it, in Hydra's grammar."""

import os
import re

from asrdecode.core.errors import InputError

# Keys whose values are paths or free text, where a space, comma or "=" is nothing special.
_TEXT_KEYS = re.compile(
    r"output_dir|data\.path|ref|hyp|baseline|hotwords\.file|lm\.path|model\.(checkpoint|context)"
    r"|audio|id|phrase|reference|text|path|output|runs?|cache_dir|stress\.noise|title|from"
    r"|lm\.prompt|second_pass\.model|search\.draft|grammar\.(pattern|file)|label"
    r"|methods|dev|test|settings|hyp_column"
)
_OVERRIDE = re.compile(r"([+~]*)([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_HAS_QUOTING = re.compile(r"""[\[,]\s*['"]|\\|\$\{""")  # quotes, escapes or an interpolation
_SWITCHES = ("-m", "--multirun", "--resolve")
_OPTIONS = ("--cfg", "-c", "--config-dir", "-cd", "--config-name", "-cn", "--package", "-p")


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Those for Hydra, and the others, which name files."""
    sweeping = bool({"-m", "--multirun"} & {*arguments})
    for_hydra, plain = [], []
    remaining = iter(arguments)
    for argument in remaining:
        override = _OVERRIDE.fullmatch(argument)
        if argument in _OPTIONS:
            for_hydra.append(f"{argument}={next(remaining, '')}")
        elif argument in _SWITCHES or argument.partition("=")[0] in _OPTIONS:
            for_hydra.append(argument)
        elif argument == "-" or os.path.isfile(argument):
            plain.append(argument)
        elif argument.startswith("-"):
            raise InputError(
                f"no option {argument}; settings are written key=value, without dashes"
            )
        elif override and _TEXT_KEYS.fullmatch(override[2]):
            value = _quoted(
                override[3],
                sweeping and override[2] != "output_dir",
                override[2] in ("runs", "dev", "test"),
            )
            for_hydra.append(f"{override[1]}{override[2]}={value}")
        elif override and override[2] == "hotwords.phrases" and not _HAS_QUOTING.search(argument):
            for_hydra.append(re.sub(r"\[([^][]*)]", _quoted_items, argument))
        elif override or re.fullmatch(r"~[\w.]+", argument):
            for_hydra.append(argument)
        else:
            plain.append(argument)
    return for_hydra, plain


def _quoted(value: str, may_sweep: bool, lists: bool = False) -> str:
    if value == "null" or re.fullmatch(r"""(['"]).*\1|choice\(.*\)""", value):
        return value
    if re.fullmatch(r"\[.*\]", value) and not os.path.exists(value) and lists:
        return f"[{','.join(_quoted(part.strip(), False) for part in value[1:-1].split(','))}]"
    if not value:
        raise InputError("a setting that names a file or a text is empty")
    if may_sweep and "," in value and not os.path.exists(os.path.expanduser(value)):
        return ",".join(_quoted(part, False) for part in value.split(","))
    return _in_quotes(os.path.expanduser(value))


def _quoted_items(listed: re.Match[str]) -> str:
    items = filter(None, map(str.strip, listed[1].split(",")))
    return f"[{','.join(map(_in_quotes, items))}]"


def _in_quotes(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(text, Quote.single).with_quotes()
