"""Recording a function's operator calls, so that they can be made again without the function."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Variable(NamedTuple):
    """Stands for a tensor in a recorded call.

    The function's arguments and the calls' results are counted together, in the order in which they
    came about. External tensors are those that it took from elsewhere, and have their own count.
    """

    number: int
    is_external: bool


class Call(NamedTuple):
    """One call of an operator, with a `Variable` for each tensor and a tuple for each list."""

    operator: Any
    args: Any
    kwargs: Any  # pairs of a name and a value


class Program(NamedTuple):
    """A function's calls. Two runs that differ only in their tensors' values have equal ones."""

    calls: tuple[Call, ...]
    results: tuple[Variable, ...]

    def run(self, arguments: Sequence[Tensor], externals: Sequence[Tensor]) -> list[Tensor]:
        """Make the calls again, on these tensors."""
        computed = list(arguments)
        for operator, args, kwargs in self.calls:
            keywords = {name: _resolve(value, computed, externals) for name, value in kwargs}
            computed += _tensors_in(operator(*_resolve(args, computed, externals), **keywords))
        return _resolve(self.results, computed, externals)


class Trace(NamedTuple):
    """One recorded run of a function."""

    program: Program
    results: list[Tensor]
    externals: list[Tensor]  # what it used besides its arguments: weights, tables, frames
    host_reads: list[str]  # the operators that made it wait for the device


def record(
    function: Callable[[list[Tensor]], Sequence[Tensor]], arguments: Sequence[Tensor]
) -> Trace:
    """Call the function once, and record it. What it decides in Python is frozen in the program."""
    # A tensor that is passed twice becomes two objects, since a later run may pass two there.
    distinct = [tensor.detach() for tensor in arguments]
    with _Recorder(distinct) as recorder:
        results = list(function(distinct))
    program = Program(tuple(recorder.calls), recorder.with_variables(results))
    return Trace(program, results, recorder.externals, recorder.host_reads)


def layout(tensor: Tensor) -> Hashable:
    """All that a kernel's launch depends on, of a tensor, but for its address."""
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


class _Recorder(TorchDispatchMode):
    """Notes each operator call that is made inside it."""

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.host_reads: list[str] = []
        # These two lists keep the tensors alive, so that no other one gets the same id.
        self.computed: list[Tensor] = []
        self.externals: list[Tensor] = []
        self.variables: dict[int, Variable] = {}  # by the id of the tensor
        self._add_computed(arguments)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if _waits_for_device(func, args, result):
            self.host_reads.append(str(func.overloadpacket))
        keywords = tuple((name, self.with_variables(value)) for name, value in kwargs.items())
        self.calls.append(Call(func, self.with_variables(args), keywords))
        self._add_computed(_tensors_in(result))
        return result

    def with_variables(self, value: Any) -> Any:
        """The value with a `Variable` for each tensor. One that is not known yet is external."""
        if isinstance(value, Tensor):
            if id(value) not in self.variables:
                self.variables[id(value)] = Variable(len(self.externals), is_external=True)
                self.externals.append(value)
            return self.variables[id(value)]
        if isinstance(value, list | tuple):
            return tuple(map(self.with_variables, value))
        return value

    def _add_computed(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            self.variables[id(tensor)] = Variable(len(self.computed), is_external=False)
            self.computed.append(tensor)


def _resolve(value: Any, computed: Sequence[Tensor], externals: Sequence[Tensor]) -> Any:
    """The value with its tensor for each `Variable`.

    As a closure in `run` it would refer to itself, and keep the tensors until the next collection.
    """
    if isinstance(value, Variable):
        return (externals if value.is_external else computed)[value.number]
    if isinstance(value, tuple):
        return [_resolve(item, computed, externals) for item in value]
    return value


def _tensors_in(nested: Any) -> list[Tensor]:
    if isinstance(nested, Tensor):  # the usual case, for which walking a tree is slow
        return [nested]
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, Tensor)]


def _waits_for_device(operator: Any, args: Any, result: Any) -> bool:
    """Whether a call brought a value, a shape or a copy back from the device."""
    if operator.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_):
        return any(index.dtype == torch.bool for index in _tensors_in(args[1]))
    on_host = isinstance(result, Tensor) and result.is_cpu
    if on_host and not all(tensor.is_cpu for tensor in _tensors_in(args)):
        return True
    return isinstance(result, int | float) or torch.Tag.dynamic_output_shape in operator.tags
