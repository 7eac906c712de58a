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
    def __init__(self, owner: Any, weight: float, batch: Batch, alone: bool) -> None:
        """A row that is `alone` in its search is never reordered, so any state will do for it."""
        self.owner, self.name, self.weight = owner, type(owner).__name__, weight
        self.initial = owner.start(batch)
        self.timed = getattr(type(owner), "advance_at", Scorer.advance_at) is not Scorer.advance_at
        delayed = getattr(type(owner), "delayed_gain", Scorer.delayed_gain)
        self.delays = delayed is not Scorer.delayed_gain
        self.update = owner.advance_at if self.timed else owner.advance
        # A flag and not an error, since a GPU's step may not look at its data.
        self.gave_nan = torch.zeros((), dtype=torch.bool, device=batch.device)
        self.unchecked, in_tuples = not alone, len(tensors(self.initial))
        if self.unchecked and len(layouts.reachable(dict(leaves(self.initial)))) > in_tuples:
            token = next(at for at, piece in enumerate(batch.vocabulary.pieces) if piece)
            tokens = torch.full((len(batch),), token, device=batch.device)
            trial, told = owner.start(batch), (tokens * 0.0, tokens * 0)[: 1 + self.timed]
            paths = layouts.row_paths(trial, len(batch), lambda x: self.update(x, tokens, *told))
            if len(paths) > in_tuples:
                self.initial = layouts.Layout(self.initial, paths).pack(self.initial)
        if self.unchecked:
            self._check_rows("start", self.initial, len(batch))

    def ask(self, method: str, shape: tuple[int, ...], state: Any, *arguments: Any) -> Any:
        """What the method gives, as a tensor of `shape`. All but `gains` may give None."""
        found = getattr(self.owner, method)(unpack(state), *arguments)
        if found is None and not method.startswith("gains"):
            return None
        if isinstance(found, int | float):
            found = self.gave_nan.new_full((), found, dtype=torch.float32)
        try:
            return found if found.shape == shape else found.expand(shape)
        except (AttributeError, RuntimeError):
            given = list(found.shape) if isinstance(found, Tensor) else type(found).__name__
            raise InputError(
                f"{self.name}.{method.removesuffix('_at')} gave {given}; it must give a tensor "
                f"that broadcasts to {list(shape)}, which has a row for each hypothesis"
            ) from None

    def note_nan(self, scores: Tensor, matters: Tensor) -> None:
        """`matters` is -inf for an empty slot or an impossible token, where NaN does no harm."""
        self.gave_nan.logical_or_((scores.isnan() & (matters > NEG_INF)).any())

    def advance(self, state: Any, emitted: Tensor, tokens: Tensor, *told: Tensor) -> Any:
        """Advance the rows that emitted. The tensors are `[rows]`."""

        def keys() -> Tensor | None:
            has_keys = hasattr(self.owner, "advance_key")
            return self.owner.advance_key(unpack(state), tokens) if has_keys else None

        return where_rows(emitted, self._advance, (state, tokens, *told), state, keys)

    def _advance(self, state: Any, tokens: Tensor, *told: Tensor) -> Any:
        own = unpack(state)
        before = dict(leaves(own)) if self.unchecked else {}
        if (advanced := self.update(own, tokens, *told)) is None and state is not None:
            raise InputError(f"{self.name}.advance must return the new state")
        rows = {*map(id, tensors(state))} if before else ()
        for path in layouts.changed_leaves(before, advanced):
            if id(before[path]) not in rows:
                raise InputError(
                    f"{self.name}.advance changed state{''.join(f'[{x!r}]' for x in path)}, of "
                    f"type {type(before[path]).__name__}, which the search cannot reorder; keep "
                    "what changes in tensors with a row for each hypothesis, in tuples, dicts or "
                    "dataclasses"
                )
        advanced = state.layout.pack(advanced) if type(state) is Packed else advanced
        if before:
            self._check_rows("advance", advanced, len(tokens))
            self.unchecked = False
        return advanced

    def _check_rows(self, method: str, state: Any, rows: int) -> None:
        for tensor in tensors(state):
            if tensor.shape[:1] != (rows,):
                raise InputError(
                    f"{self.name}.{method} gave a state with a tensor of {list(tensor.shape)} for "
                    f"{rows} rows; put rows first, and keep a shared table on the scorer itself"
                )
