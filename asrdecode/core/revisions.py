"""Which commit of each checkpoint and dataset a run loads, and which it must load when made again.

Any part may load a model by name, so the loaders ask here and report here.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

Revisions = dict[str, str | None]  # commits by NAME or NAME@REVISION; a local folder has none
T = TypeVar("T")

_pins: ContextVar[tuple[tuple[str, str | None], ...]] = ContextVar("pins", default=())
_loaded: ContextVar[Revisions | None] = ContextVar("loaded", default=None)


def pinned(name: str, revision: str | None = None) -> str | None:
    """Give the revision to load: the commit that is pinned, or else the one asked for."""
    return dict(_pins.get()).get(_key(name, revision)) or revision


def note_loaded(name: str, revision: str | None, commit: str | None) -> None:
    """Record the commit that a name and the revision asked for have led to."""
    if (loaded := _loaded.get()) is not None:
        loaded[_key(name, revision)] = commit


@contextmanager
def recording() -> Iterator[Revisions]:
    """Give a mapping that gets all that is loaded within."""
    token = _loaded.set(loaded := Revisions())
    try:
        yield loaded
    finally:
        _loaded.reset(token)


@contextmanager
def pinning(revisions: Mapping[str, str | None]) -> Iterator[None]:
    """Make all that is loaded within take the commits that `recording` gave."""
    token = _pins.set(tuple(revisions.items()))
    try:
        yield
    finally:
        _pins.reset(token)


def keeping_last(load: Callable[..., T]) -> Callable[..., T]:
    """Keep a loader's last result while the pins stay, and record it again whenever it is used."""

    @lru_cache(maxsize=1)
    def load_recorded(pins: object, *arguments: Any) -> tuple[T, Revisions]:
        with recording() as loaded:
            return load(*arguments), loaded

    def load_once(*arguments: Any) -> T:
        result, loaded = load_recorded(_pins.get(), *arguments)
        for key, commit in loaded.items():
            note_loaded(key, None, commit)
        return result

    return load_once


def _key(name: str, revision: str | None) -> str:
    return f"{name}@{revision}" if revision else name
