"""States as nested tuples of tensors whose first dimension is rows.

A step walks its states many times, and torch's pytrees take over twice as long for that.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from asrdecode.core.devices import can_sync_with_host

State = TypeVar("State")


def map_tensors(function: Callable[..., Tensor], state: Any, *others: Any) -> Any:
    """Apply `function` to each tensor, with its counterparts in `others`. All else is kept."""
    if isinstance(state, Tensor):
        return function(state, *others)
    if not isinstance(state, tuple):
        return state
    if others:
        fields = [map_tensors(function, *field) for field in zip(state, *others, strict=True)]
    else:  # the usual case in a step, where the time of each call shows
        fields = [
            function(field) if isinstance(field, Tensor) else map_tensors(function, field)
            for field in state
        ]
    return tuple.__new__(type(state), fields)


def tensors(state: Any) -> list[Tensor]:
    """List a state's tensors, in order."""
    if isinstance(state, tuple):
        return [tensor for field in state for tensor in tensors(field)]
    return [state] if isinstance(state, Tensor) else []


def refilled(state: State, replacements: Sequence[Tensor]) -> State:
    """Put other tensors in the place of a state's `tensors`."""
    remaining = iter(replacements)
    return map_tensors(lambda _: next(remaining), state)


def select(state: State, rows: Tensor) -> State:
    """Pick these rows of each tensor."""
    return map_tensors(lambda tensor: tensor.index_select(0, rows), state)


def repeat(state: State, times: int) -> State:
    """Give each utterance's row to all its beams."""
    return map_tensors(lambda tensor: tensor.repeat_interleave(times, dim=0), state)


def keep_utterances(state: State, kept: Tensor, batch: int) -> State:
    """Select utterances from tensors that are `[batch, ...]` or `[batch * beam, ...]`."""

    def keep(tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (batch, len(tensor) // batch))[kept].flatten(0, 1)

    return map_tensors(keep, state)


def one_utterance(state: State, row: int, batch: int) -> State:
    """Give a view of one utterance's rows."""

    def view(tensor: Tensor) -> Tensor:
        width = tensor.shape[0] // batch
        return tensor[row * width : (row + 1) * width]

    return state if batch == 1 else map_tensors(view, state)


def where_utterances(wanted: Tensor, state: State, otherwise: State) -> State:
    """Take each utterance's rows from one state or the other. `wanted` is `[batch]`."""

    def choose(new: Tensor, old: Tensor) -> Tensor:
        rows = wanted[:, None].expand(-1, len(new) // len(wanted))
        return torch.where(rows.reshape(-1, *[1] * (new.dim() - 1)), new, old)

    return map_tensors(choose, state, otherwise)


def concatenate(states: Sequence[State]) -> State:
    """Join states that have the same `form` into one batch."""
    return states[0] if len(states) == 1 else map_tensors(lambda *parts: torch.cat(parts), *states)


def form(state: Any) -> Hashable:
    """Give a key that is equal for states that differ only in the values in their tensors."""
    if isinstance(state, Tensor):
        return state.shape, state.dtype
    if isinstance(state, tuple):
        return type(state), *map(form, state)
    return (state,) if isinstance(state, int | float | str | None) else id(state)


def may_hold(flags: Tensor) -> bool:
    """Whether any flag may be set. On a device where it costs to look, the answer is yes."""
    return not can_sync_with_host(flags.device) or bool(flags.any())


def flat_rows(slots: Tensor, beam: int) -> Tensor:
    """Turn slots within each utterance's beam, `[batch, n]`, into rows, `[batch * n]`."""
    first = torch.arange(0, slots.shape[0] * beam, beam, device=slots.device)
    return (slots + first.unsqueeze(1)).flatten()


def take(values: Tensor, slots: Tensor) -> Tensor:
    """Pick `slots`, `[batch, n]`, out of `values`, `[batch, slots, ...]`."""
    if values.dim() == 2:
        return values.gather(1, slots)
    return values.gather(1, slots.unsqueeze(2).expand(-1, -1, values.shape[2]))


def where_rows(
    wanted: Tensor,
    function: Callable[..., State],
    arguments: tuple[Any, ...],
    otherwise: State,
    keys: Callable[[], Tensor | None] | None = None,
) -> State:
    """Give `function(*arguments)` for the wanted rows and `otherwise` for the rest.

    A CPU computes the wanted rows alone, and only one of those that have equal `keys`. A GPU
    computes all of them, so shapes never change.
    """
    if not can_sync_with_host(wanted.device):

        def choose(old: Tensor, new: Tensor) -> Tensor:
            return torch.where(wanted.view(-1, *[1] * (old.dim() - 1)), new, old)

        return map_tensors(choose, otherwise, function(*arguments))
    [rows] = wanted.nonzero(as_tuple=True)
    if not (count := rows.shape[0]):
        return otherwise
    if keys and count > 1 and (row_keys := keys()) is not None:
        distinct, group = row_keys.take(rows).unique(sorted=False, return_inverse=True)
        examples = torch.empty_like(distinct).scatter_(0, group, rows)
        computed = select(function(*select(arguments, examples)), group)
    elif count == wanted.shape[0]:
        return function(*arguments)
    else:
        computed = function(*select(arguments, rows))
    return map_tensors(lambda old, new: old.index_copy(0, rows, new), otherwise, computed)
