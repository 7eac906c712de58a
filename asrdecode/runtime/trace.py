"""The operator calls of a function, written down so that they can be made again without it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Slot(NamedTuple):
    """Stands for a tensor: an argument or a call's result, or if negative, `read[~index]`."""

    place: int


class Call(NamedTuple):
    operator: Any
    args: Any
    kwargs: Any  # pairs of a name and a value


class Program(NamedTuple):
    """Equal for two runs that differ only in the values in their tensors."""

    calls: tuple[Call, ...]
    results: tuple[Slot, ...]

    def run(self, arguments: Sequence[Tensor], read: Sequence[Tensor]) -> list[Tensor]:
        known = list(arguments)
        for operator, args, kwargs in self.calls:
            named = {name: _fill(x, known, read) for name, x in kwargs}
            known += _tensors(operator(*_fill(args, known, read), **named))
        return _fill(self.results, known, read)


def _fill(value: Any, known: Sequence[Tensor], read: Sequence[Tensor]) -> Any:
    """Not a closure, which would refer to itself and keep the tensors until the next collection."""
    if isinstance(value, Slot):
        return known[value.place] if value.place >= 0 else read[~value.place]
    return [_fill(item, known, read) for item in value] if isinstance(value, tuple) else value


class Trace(NamedTuple):
    program: Program
    results: list[Tensor]
    read: list[Tensor]  # what the function used besides its arguments: weights, tables, frames
    host_reads: list[str]  # the operators that made it wait for the device


def record(
    function: Callable[[list[Tensor]], Sequence[Tensor]], arguments: Sequence[Tensor]
) -> Trace:
    """Call the function once. What it decides in Python is frozen in the program."""
    distinct = [tensor.detach() for tensor in arguments]
    with _Recorder(distinct) as recorder:
        results = list(function(distinct))
    program = Program(tuple(recorder.calls), recorder.describe(results))
    return Trace(program, results, recorder.read, recorder.host_reads)


class _Recorder(TorchDispatchMode):
    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.known, self.read = list(arguments), list[Tensor]()  # kept alive, so ids stay unique
        self.places = {id(tensor): place for place, tensor in enumerate(arguments)}
        self.calls, self.host_reads = list[Call](), list[str]()

    def describe(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if id(value) not in self.places:
                self.places[id(value)] = ~len(self.read)
                self.read.append(value)
            return Slot(self.places[id(value)])
        return tuple(map(self.describe, value)) if isinstance(value, list | tuple) else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if _waits(func, args, result):
            self.host_reads.append(str(func.overloadpacket))
        named = tuple((name, self.describe(value)) for name, value in kwargs.items())
        self.calls.append(Call(func, self.describe(args), named))
        for tensor in _tensors(result):
            self.places[id(tensor)] = len(self.known)
            self.known.append(tensor)
        return result


def layout(tensor: Tensor) -> Hashable:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]


def _waits(operator: Any, args: Any, result: Any) -> bool:
    """Whether a value, a shape or a copy came back from the device."""
    if operator.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_):
        return any(index.dtype == torch.bool for index in _tensors(args[1]))
    if isinstance(result, Tensor) and result.is_cpu and not all(x.is_cpu for x in _tensors(args)):
        return True
    return isinstance(result, int | float) or torch.Tag.dynamic_output_shape in operator.tags
