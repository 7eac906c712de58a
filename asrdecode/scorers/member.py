"""One scorer or guard as a search calls it, with checks of all that it returns."""

from typing import Any

import torch
from torch import Tensor

from asrdecode.core import layouts
from asrdecode.core.errors import InputError
from asrdecode.core.layouts import Packed, leaves, unpack
from asrdecode.core.scores import NEG_INF
from asrdecode.core.states import tensors, where_rows
from asrdecode.scorers.base import Batch, Scorer


class Member:
    """A scorer or a guard, its `owner`, started for one batch.

    A row that is `alone` in its search is never reordered, so any state will do for it.
    """

    def __init__(self, owner: Any, weight: float, batch: Batch, alone: bool) -> None:
        self.owner, self.name, self.weight = owner, type(owner).__name__, weight
        self.initial = owner.start(batch)
        self.timed = _overrides(owner, "advance_at")
        self.delays = _overrides(owner, "delayed_gain")
        self.pre_beam_size: int | None = getattr(owner, "pre_beam_size", None)
        self._update = owner.advance_at if self.timed else owner.advance
        # A flag and not an error, since a GPU's step may not look at its data.
        self.gave_nan = torch.zeros((), dtype=torch.bool, device=batch.device)
        self._unchecked = not alone  # until its first `advance`
        if not alone:
            self.initial = self._packed(self.initial, batch)
            self._check_rows("start", self.initial, len(batch))

    def _packed(self, state: Any, batch: Batch) -> Any:
        """Pack a state that has rows outside tuples. Advancing a spare one shows where they are."""
        in_tuples = len(tensors(state))
        if len(layouts.reachable(dict(leaves(state)))) <= in_tuples:
            return state
        token = next(token for token, piece in enumerate(batch.vocabulary.pieces) if piece)
        tokens = torch.full((len(batch),), token, device=batch.device)
        arguments = [tokens, torch.zeros_like(tokens, dtype=torch.float32)]
        if self.timed:
            arguments.append(torch.zeros_like(tokens))
        spare = self.owner.start(batch)
        paths = layouts.row_paths(spare, len(batch), lambda old: self._update(old, *arguments))
        return layouts.Layout(state, paths).pack(state) if len(paths) > in_tuples else state

    def ask(self, method: str, shape: tuple[int, ...], state: Any, *arguments: Any) -> Any:
        """Call a method, and give its answer as a tensor of `shape`. Only gains cannot be None."""
        answer = getattr(self.owner, method)(unpack(state), *arguments)
        if answer is None and not method.startswith("gains"):
            return None
        if isinstance(answer, int | float):
            answer = self.gave_nan.new_full((), answer, dtype=torch.float32)
        try:
            return answer if answer.shape == shape else answer.expand(shape)
        except (AttributeError, RuntimeError):
            wrong = list(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
            raise InputError(
                f"{self.name}.{method.removesuffix('_at')} gave {wrong}; it must give a tensor "
                f"that broadcasts to {list(shape)}, which has a row for each hypothesis"
            ) from None

    def note_nan(self, scores: Tensor, possible: Tensor) -> None:
        """Flag any NaN among the scores, but not where `possible` is -inf and it does no harm."""
        self.gave_nan.logical_or_((scores.isnan() & (possible > NEG_INF)).any())

    def advance(self, state: Any, emitted: Tensor, tokens: Tensor, *arguments: Tensor) -> Any:
        """Advance the rows that emitted. The tensors are `[rows]`."""

        def keys() -> Tensor | None:
            has_keys = hasattr(self.owner, "advance_key")
            return self.owner.advance_key(unpack(state), tokens) if has_keys else None

        return where_rows(emitted, self._advance, (state, tokens, *arguments), state, keys)

    def _advance(self, state: Any, tokens: Tensor, *arguments: Tensor) -> Any:
        """Advance all rows, and the first time check that the search can reorder the result."""
        unpacked = unpack(state)
        before = dict(leaves(unpacked)) if self._unchecked else {}
        advanced = self._update(unpacked, tokens, *arguments)
        if advanced is None and state is not None:
            raise InputError(f"{self.name}.advance must return the new state")
        if self._unchecked:
            self._check_changes(state, before, advanced)
        if type(state) is Packed:
            advanced = state.layout.pack(advanced)
        if self._unchecked:
            self._check_rows("advance", advanced, len(tokens))
            self._unchecked = False
        return advanced

    def _check_changes(self, state: Any, before: dict[layouts.Path, Any], advanced: Any) -> None:
        """Refuse an `advance` that changed any of the leaves `before` it but the state's rows."""
        rows = {id(tensor) for tensor in tensors(state)}
        for path in layouts.changed_leaves(before, advanced):
            if id(before[path]) not in rows:
                place = "".join(f"[{key!r}]" for key in path)
                raise InputError(
                    f"{self.name}.advance changed state{place}, of type "
                    f"{type(before[path]).__name__}, which the search cannot reorder; keep what "
                    "changes in tensors with a row for each hypothesis, in tuples, dicts or "
                    "dataclasses"
                )

    def _check_rows(self, method: str, state: Any, rows: int) -> None:
        """Refuse a state with a tensor whose first dimension is not the rows."""
        for tensor in tensors(state):
            if tensor.shape[:1] != (rows,):
                raise InputError(
                    f"{self.name}.{method} gave a state with a tensor of {list(tensor.shape)} for "
                    f"{rows} rows; put rows first, and keep a shared table on the scorer itself"
                )


def _overrides(owner: Any, method: str) -> bool:
    """Whether a scorer defines this optional method. A guard's class lacks it altogether."""
    default = getattr(Scorer, method)
    return getattr(type(owner), method, default) is not default
