"""The error for mistakes that a user can put right, checks that raise it, and the log."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

log = logging.getLogger("asrdecode")
warn_once = lru_cache(maxsize=4096)(log.warning)  # since a file or a clip is read several times


class InputError(ValueError):
    """The error for a bad file, setting or clip, or for a part that breaks its interface.

    It is a `ValueError` whose message says what to put right. The command line prints it without a
    traceback, so raise it from your own classes too.

    Examples:
        >>> try:
        ...     asrdecode.Beam(beam_size=0)
        ... except asrdecode.InputError as error:
        ...     print(error)
        search.beam_size must be at least 1, not 0
    """


def check_number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, or_none: bool = False
) -> None:
    if value is None and or_none:
        return
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"{name} must be a number, not {value!r}")
    if value < low:
        raise InputError(f"{name} must be at least {low:g}, not {value!r}")
    if value > high:
        raise InputError(f"{name} must be at most {high:g}, not {value!r}")


def check_integer(
    name: str, value: object, low: float = 1, high: float = math.inf, or_none: bool = False
) -> None:
    if value is None and or_none:
        return
    if isinstance(value, bool) or not isinstance(value, int):
        remedy = "; convert it with int()" if type(value).__module__ == "numpy" else ""
        raise InputError(f"{name} must be a whole number, not {value!r}{remedy}")
    check_number(name, value, low, high)


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def first_few(names: Sequence[str]) -> str:
    """Quote the first three names for a message, and count the rest."""
    rest = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(map(repr, names[:3])) + rest


def import_extra(module: str, extra: str, needed_by: str) -> Any:
    """Import an optional package, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{needed_by} {needs_extra(extra)}") from error


def needs_extra(extra: str) -> str:
    return f"needs the {extra} extra: in asrdecode's folder, run pip install '.[{extra}]'"


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Turn any exception into an `InputError` that starts with `place`.

    It is for a library that reads a user's file, and has exceptions of its own for what is wrong.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        if not (cause and isinstance(error, OSError | ValueError)):  # those speak for themselves
            cause = f"{type(error).__name__}: {cause}".removesuffix(": ")
        root_cause = " ".join(str(error.__cause__ or "").split())  # as behind "An error occurred"
        if root_cause not in cause and not isinstance(error, OSError):
            cause += f": {root_cause}"
        raise InputError(f"{place}: {cause}") from error


@contextmanager
def os_errors(place: object) -> Iterator[None]:
    """Turn a failure to read or write a user's file into an `InputError` that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from error
