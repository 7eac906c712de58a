"""Finding the rows in a state that is more than tensors and tuples.

A dict, list or dataclass may hold a row for each hypothesis, or a table that all of them share.
What `advance` does with it tells which. The search is then handed the rows as a plain tuple.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.states import tensors

Path = tuple[Any, ...]  # keys, indices and names of attributes


def leaves(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Walk a state, and yield each leaf with its path.

    An object that is no container is a leaf, and so is each tensor among its attributes.
    """
    children = _children(node)
    for key, child in children.items():
        yield from leaves(child, (*path, key))
    if not children:
        yield path, node
        for name, attribute in getattr(node, "__dict__", {}).items():
            if isinstance(attribute, Tensor):
                yield (*path, name), attribute


def changed_leaves(before: dict[Path, Any], after: Any) -> list[Path]:
    """List the leaves that differ in the state `after`. `before` is an earlier one's `leaves`."""

    def is_same(path: Path, old: Any) -> bool:
        with suppress(LookupError, AttributeError):
            new = _get(after, path)
            plain = isinstance(old, int | float | str | tuple) and type(new) is type(old)
            return new is old or (plain and new == old)
        return False

    return [path for path, old in before.items() if not is_same(path, old)]


def reachable(state_leaves: dict[Path, Any]) -> dict[Path, Tensor]:
    """Keep the tensors that lie in containers alone, and are no attribute of another leaf."""
    return {
        path: leaf
        for path, leaf in state_leaves.items()
        if isinstance(leaf, Tensor) and (not path or path[:-1] not in state_leaves)
    }


def row_paths(state: Any, rows: int, advance: Callable[[Any], Any]) -> list[Path]:
    """Find where the state has its rows. A container that `advance` leaves alone is shared."""
    before, in_tuples = dict(leaves(state)), {*map(id, tensors(state))}
    changing = {(), *(path[:-1] for path in changed_leaves(before, advance(state)))}
    return [
        path
        for path, tensor in reachable(before).items()
        if id(tensor) in in_tuples or (path[:-1] in changing and _has_rows(tensor, rows))
    ]


def _has_rows(leaf: Tensor, rows: int) -> bool:
    """Whether a tensor has these rows. One made before the batch has none, whatever its length."""
    return leaf.shape[:1] == (rows,) and leaf.is_inference() == torch.is_inference_mode_enabled()


class Layout:
    """A state, and the places in it whose tensors the search supplies."""

    def __init__(self, template: Any, paths: Sequence[Path]) -> None:
        self.template, self.paths = template, paths

    def pack(self, state: Any) -> "Packed":
        """Take the rows out of a state that has this layout."""
        return Packed(self, tuple(_get(state, path) for path in self.paths))


class Packed(NamedTuple):
    """A state as the search sees it: its rows, and the way to put them back."""

    layout: Layout
    rows: tuple[Tensor, ...]


def unpack(state: Any) -> Any:
    """Give the state as its author knows it."""
    if type(state) is not Packed:
        return state
    filled = state.layout.template
    for path, tensor in zip(state.layout.paths, state.rows, strict=True):
        filled = _put(filled, path, tensor)
    return filled


def _children(node: Any) -> dict[Any, Any]:
    """Give a container's items by their keys, or none for anything else."""
    if isinstance(node, tuple | list):
        return dict(enumerate(node))
    if is_dataclass(node):
        return {name: getattr(node, name) for name in node.__dataclass_fields__}
    return node if isinstance(node, dict) else {}


def _get(node: Any, path: Path) -> Any:
    for key in path:
        node = node[key] if isinstance(node, dict | list | tuple) else getattr(node, key)
    return node


def _put(node: Any, path: Path, value: Any) -> Any:
    """Give a copy of `node` with `value` at `path`."""
    if not path:
        return value
    key, child = path[0], _put(_get(node, path[:1]), path[1:], value)
    if isinstance(node, tuple):
        return getattr(node, "_make", tuple)((*node[:key], child, *node[key + 1 :]))
    node = copy.copy(node)
    setter: Any = type(node).__setitem__ if isinstance(node, dict | list) else object.__setattr__
    setter(node, key, child)
    return node
