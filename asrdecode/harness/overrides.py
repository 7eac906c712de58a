"""A setting as people type it, `key=value`, as an override in Hydra's grammar."""

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

from asrdecode.core.errors import InputError

# Keys whose values are paths or free text, where a space, comma or "=" is nothing special.
_TEXT_KEYS = re.compile(
    r"output_dir|data\.path|ref|hyp|baseline|hotwords\.file|lm\.path|model\.(checkpoint|context)"
    r"|audio|id|phrase|reference|text|path|output|runs?|cache_dir|stress\.noise|title|from"
    r"|lm\.prompt|(second_pass|joint)\.model|search\.draft|grammar\.(pattern|file)|label"
    r"|methods|dev|test|settings|hyp_column|working_dir"
)
_KEYS_OF_PATH_LISTS = ("runs", "dev", "test", "moved", "ensemble.models")
_ASSIGNMENT = re.compile(r"([+~]*)([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_REMOVAL = re.compile(r"~[\w.]+")
_HAS_QUOTING = re.compile(r"""[\[,]\s*['"]|\\|\$\{""")  # quotes, escapes or an interpolation


def is_setting(text: str) -> bool:
    return bool(_ASSIGNMENT.fullmatch(text) or _REMOVAL.fullmatch(text))


def as_override(setting: str, sweeping: bool = False) -> str:
    """Quote a setting's paths and texts. If `sweeping`, commas separate the values to try."""
    if not (assignment := _ASSIGNMENT.fullmatch(setting)):
        return setting
    prefix, key, value = assignment.groups()
    if key == "hotwords.phrases" and not _HAS_QUOTING.search(value):
        value = re.sub(r"\[([^][]*)]", _quoted_phrases, value)
    elif key in _KEYS_OF_PATH_LISTS and re.fullmatch(r"\[.*]", value) and not os.path.exists(value):
        value = f"[{','.join(_quoted_text(path.strip()) for path in value[1:-1].split(','))}]"
    elif _TEXT_KEYS.fullmatch(key):
        value = _quoted_text(value, may_sweep=sweeping and key != "output_dir")
    return f"{prefix}{key}={value}"


def in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quoted_text(value: str, may_sweep: bool = False) -> str:
    """Quote a path or a text, unless it is in Hydra's grammar already."""
    if value == "null" or re.fullmatch(r"""(['"]).*\1|choice\(.*\)""", value):
        return value
    if not value:
        raise InputError("a setting that names a file or a text is empty")
    if may_sweep and "," in value and not os.path.exists(os.path.expanduser(value)):
        return ",".join(map(_quoted_text, value.split(",")))
    return in_quotes(os.path.expanduser(value))


def _quoted_phrases(listed: re.Match[str]) -> str:
    phrases = filter(None, map(str.strip, listed[1].split(",")))
    return f"[{','.join(map(in_quotes, phrases))}]"
