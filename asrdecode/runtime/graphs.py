"""Driving a search by replaying its steps from a CUDA graph.

A graph reads and writes fixed addresses, and knows nothing of the Python that it came from. So each
batch's first step is recorded. If an earlier batch made the same calls on the same shapes, its
graph is used, once this batch's tensors are copied in. No search or scorer has to declare what it
reads. Without CUDA the same calls are replayed one by one, which is how the buffers are tested.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from asrdecode.core import states as trees
from asrdecode.core.devices import now
from asrdecode.core.errors import InputError
from asrdecode.runtime.driver import STEPS_BETWEEN_CHECKS
from asrdecode.runtime.trace import Trace, layout, record
from asrdecode.search.backtrace import Backpointers, FinalBeam, Trellis
from asrdecode.search.base import Search

_KEPT = 8  # graphs, each of which holds a batch's state


def bucket(size: int) -> int:
    """What a batch's rows and frames are padded to, so that few shapes occur."""
    return 1 << (size - 1).bit_length()


class Graphs:
    """The graphs of the latest shapes."""

    def __init__(self) -> None:
        self.graphs: dict[Hashable, Graph] = {}  # the last used comes last
        self.capture_s = 0.0  # spent on capturing them

    @torch.inference_mode()
    def drive(self, search: Search) -> list[Trellis]:
        try:
            return self._drive(search)
        except torch.OutOfMemoryError:
            self.graphs.clear()
            raise

    def _drive(self, search: Search) -> list[Trellis]:
        state, stretches, done = search.start(), list[list[Tensor]](), False
        while not done:
            state, done = self._replay(search, state, stretches)
        pointers = [torch.cat(field, 1).cpu() for field in zip(*stretches, strict=True)]
        final = [x.cpu().clone() for x in search.finalize(state)]
        search.scorers.check()
        rows = zip(zip(*pointers, strict=True), zip(*final, strict=True), strict=True)
        return [Trellis(Backpointers(*steps), FinalBeam(*beam)) for steps, beam in rows]

    def _replay(
        self, search: Search, start: Any, stretches: list[list[Tensor]]
    ) -> tuple[Any, bool]:
        """Add back-pointers to `stretches` until all are done, or the state has to grow."""
        taken = sum(each[0].shape[1] for each in stretches) + 1
        start = search.reserve(start, taken + STEPS_BETWEEN_CHECKS)
        step = record_step(search, start)
        if step.host_reads:
            raise InputError(
                f"cuda_graphs needs steps that never wait for the device, and one calls "
                f"{step.host_reads[0]}; change the scorer or guard, or use cuda_graphs=false"
            )
        tensors, first, _ = _split(step.results)
        graph, form = self._graph_for(step, tensors), trees.form(start)
        stretches.append([field[:, None].clone() for field in first])
        graph.load(tensors, step.read)
        state, done, earlier_s = trees.refilled(start, graph.state), False, graph.capture_s
        while not done:
            state = search.reserve(state, taken := taken + STEPS_BETWEEN_CHECKS)
            if trees.form(state) != form:
                break
            pointers, finished = graph.replay()
            stretches.append([field.clone() for field in pointers])
            done = bool(finished.all())
        self.capture_s += graph.capture_s - earlier_s
        for flag, buffer in zip(step.read, graph.read, strict=True):
            if flag.dim() == 0 and flag is not buffer:  # such as those that steps set on a NaN
                flag.copy_(buffer)
        return state, done

    def _graph_for(self, step: Trace, state: Sequence[Tensor]) -> "Graph":
        device = state[0].device
        key = step.program, *map(layout, state), *(_identity(x, device) for x in step.read)
        graph = self.graphs.pop(key, None)
        if len(self.graphs) >= _KEPT:
            del self.graphs[next(iter(self.graphs))]
        self.graphs[key] = graph = graph or Graph(step, state)
        return graph


def record_step(search: Search, start: Any) -> Trace:
    """Its results are the tensors of the next state, its back-pointers, and who is done."""

    def step(tensors: list[Tensor]) -> list[Tensor]:
        state, pointers = search.step(trees.refilled(start, tensors))
        if trees.form(state) != trees.form(start):
            raise InputError(
                "cuda_graphs needs states in which only the values in tensors change; "
                "change the scorer or guard, or use cuda_graphs=false"
            )
        return [*(x.contiguous() for x in trees.tensors(state)), *pointers, search.done(state)]

    return record(step, [tensor.contiguous() for tensor in trees.tensors(start)])


class Graph:
    """`STEPS_BETWEEN_CHECKS` steps that start from `state` and leave their result there."""

    def __init__(self, step: Trace, state: Sequence[Tensor]) -> None:
        self.program, self.device = step.program, state[0].device
        self.state = [torch.empty_like(tensor) for tensor in state]
        self.read = [x.clone() if _is_copied(x, self.device) else x for x in step.read]
        self.captured: torch.cuda.CUDAGraph | None = None
        self.capture_s = 0.0

    def load(self, state: Sequence[Tensor], read: Sequence[Tensor]) -> None:
        for buffer, tensor in zip([*self.state, *self.read], [*state, *read], strict=True):
            if _is_copied(buffer, self.device):
                buffer.copy_(tensor)

    def replay(self) -> tuple[list[Tensor], Tensor]:
        """Back-pointers, `[batch, steps, ...]`, and who is done, valid until the next replay."""
        if self.device.type != "cuda":
            return self._steps()
        with torch.cuda.device(self.device):
            if self.captured is None:
                return self._capture()
            self.captured.replay()
        return self.results

    def _capture(self) -> tuple[list[Tensor], Tensor]:
        """Libraries set themselves up on a stream's first use, which a capture does not allow.
        So the steps are first taken for real. Capturing them then moves nothing on."""
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            taken = self._steps()
        began = now(self.device)
        with torch.cuda.graph(graph, stream=stream):
            self.results = self._steps()
        self.captured, self.capture_s = graph, now(self.device) - began
        return taken

    def _steps(self) -> tuple[list[Tensor], Tensor]:
        state, steps = self.state, []
        for _ in range(STEPS_BETWEEN_CHECKS):
            state, pointers, done = _split(self.program.run(state, self.read))
            steps.append(pointers)
        results = [torch.stack(field, 1) for field in zip(*steps, strict=True)], done.clone()
        # A new tensor may be a view of another one's buffer, so all are read before any is written.
        pairs = zip(self.state, state, strict=True)
        for buffer, new in [(x, new.clone()) for x, new in pairs if not new.is_set_to(x)]:
            buffer.copy_(new)
        return results


def _split(results: list[Tensor]) -> tuple[list[Tensor], list[Tensor], Tensor]:
    first = -len(Backpointers._fields) - 1
    return results[:first], results[first:-1], results[-1]


def _is_copied(tensor: Tensor, device: torch.device) -> bool:
    """What is made for a batch is made in inference mode. Weights and prepared tables are not."""
    return tensor.is_inference() and tensor.device == device


def _identity(tensor: Tensor, device: torch.device) -> Hashable:
    """What a graph depends on, of a tensor that it reads. A number on the host is built in."""
    if tensor.device != device:
        return tensor.item()
    return layout(tensor), None if _is_copied(tensor, device) else tensor.data_ptr()
