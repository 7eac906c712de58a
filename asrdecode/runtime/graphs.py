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

from asrdecode.core import states
from asrdecode.core.devices import now
from asrdecode.core.errors import InputError
from asrdecode.runtime.driver import STEPS_BETWEEN_CHECKS
from asrdecode.runtime.trace import Trace, layout, record
from asrdecode.search.backtrace import Backpointers, FinalBeam, Trellis
from asrdecode.search.base import Search

_MAX_GRAPHS = 8  # each of which holds a batch's state


def bucket(size: int) -> int:
    """The power of two that a batch's rows and frames are padded to, so that few shapes occur."""
    return 1 << (size - 1).bit_length()


class Graphs:
    """Drives searches from graphs, and keeps those of the latest shapes."""

    def __init__(self) -> None:
        self.graphs: dict[Hashable, Graph] = {}  # the one used last comes last
        self.capture_s = 0.0  # spent on capturing them

    @torch.inference_mode()
    def drive(self, search: Search) -> list[Trellis]:
        """Run a search to its end, as `driver.drive` does."""
        try:
            return self._drive(search)
        except torch.OutOfMemoryError:
            self.graphs.clear()  # which leaves the memory to the halves of the batch
            raise

    def _drive(self, search: Search) -> list[Trellis]:
        state, done = search.start(), False
        history: list[Backpointers] = []  # of runs of steps, each `[batch, steps, ...]`
        while not done:
            state, done = self._run_while_shapes_hold(search, state, history)
        runs = zip(*history, strict=True)
        pointers = Backpointers._make(torch.cat(field, 1).cpu() for field in runs)
        # Copied, since a field may be a graph's buffer, which the next batch overwrites.
        final = FinalBeam._make(field.to("cpu", copy=True) for field in search.finalize(state))
        search.scorers.check()
        return [Trellis(_row(pointers, row), _row(final, row)) for row in range(len(final.rank))]

    def _run_while_shapes_hold(
        self, search: Search, start: Any, history: list[Backpointers]
    ) -> tuple[Any, bool]:
        """Take steps until all utterances are done, or the state has to grow and so needs another
        graph. Their back-pointers go to `history`. It gives the state, and whether all are done."""
        steps_taken = sum(run.parent.shape[1] for run in history) + 1  # with the recorded one
        start = search.reserve(start, steps_taken + STEPS_BETWEEN_CHECKS)
        step = record_step(search, start)
        if step.host_reads:
            raise InputError(
                f"cuda_graphs needs steps that never wait for the device, and one calls "
                f"{step.host_reads[0]}; change the scorer or guard, or use cuda_graphs=false"
            )
        state_tensors, pointers, _ = _split_results(step.results)
        history.append(Backpointers._make(field[:, None].clone() for field in pointers))

        graph = self._graph_for(step, state_tensors)
        graph.load(state_tensors, step.externals)
        state, form, done = states.refilled(start, graph.state), states.form(start), False
        earlier_capture_s = graph.capture_s
        while not done:
            steps_taken += STEPS_BETWEEN_CHECKS
            state = search.reserve(state, steps_taken)
            if states.form(state) != form:
                break
            pointers, finished = graph.replay()
            history.append(states.map_tensors(Tensor.clone, pointers))
            done = bool(finished.all())
        graph.copy_flags_to(step.externals)
        self.capture_s += graph.capture_s - earlier_capture_s
        return state, done

    def _graph_for(self, step: Trace, state: Sequence[Tensor]) -> "Graph":
        """The kept graph that makes this step's calls, or a new one in place of the oldest."""
        device = state[0].device
        externals = (_external_key(tensor, device) for tensor in step.externals)
        key = step.program, *map(layout, state), *externals
        graph = self.graphs.pop(key, None)
        if len(self.graphs) >= _MAX_GRAPHS:
            del self.graphs[next(iter(self.graphs))]
        self.graphs[key] = graph = graph or Graph(step, state)
        return graph


def record_step(search: Search, start: Any) -> Trace:
    """Take one step, and record it.

    Its results are the tensors of the next state, the back-pointers, and which utterances are done.
    """

    def step(tensors: list[Tensor]) -> list[Tensor]:
        state, pointers = search.step(states.refilled(start, tensors))
        if states.form(state) != states.form(start):
            raise InputError(
                "cuda_graphs needs states in which only the values in tensors change; "
                "change the scorer or guard, or use cuda_graphs=false"
            )
        return [*_contiguous_tensors(state), *pointers, search.done(state)]

    return record(step, _contiguous_tensors(start))


class Graph:
    """`STEPS_BETWEEN_CHECKS` steps that start from the buffers in `state`, and end there."""

    def __init__(self, step: Trace, state: Sequence[Tensor]) -> None:
        self.program, self.device = step.program, state[0].device
        self.state = [torch.empty_like(tensor) for tensor in state]
        self.externals = [
            tensor.clone() if _belongs_to_batch(tensor, self.device) else tensor
            for tensor in step.externals
        ]
        self.captured: torch.cuda.CUDAGraph | None = None
        self.capture_s = 0.0

    def load(self, state: Sequence[Tensor], externals: Sequence[Tensor]) -> None:
        """Copy a batch's tensors into the buffers."""
        buffers = [*self.state, *self.externals]
        for buffer, tensor in zip(buffers, [*state, *externals], strict=True):
            if _belongs_to_batch(buffer, self.device):
                buffer.copy_(tensor)

    def copy_flags_to(self, externals: Sequence[Tensor]) -> None:
        """Give a batch back the scalars that steps set in place, such as that a scorer gave NaN."""
        for tensor, buffer in zip(externals, self.externals, strict=True):
            if tensor.dim() == 0 and tensor is not buffer:
                tensor.copy_(buffer)

    def replay(self) -> tuple[Backpointers, Tensor]:
        """Take the steps. It gives their back-pointers, `[batch, steps, ...]`, and which utterances
        are done. The next replay overwrites both."""
        if self.device.type != "cuda":
            return self._take_steps()
        with torch.cuda.device(self.device):
            if self.captured is None:
                return self._take_steps_and_capture()
            self.captured.replay()
        return self.captured_results

    def _take_steps_and_capture(self) -> tuple[Backpointers, Tensor]:
        """Take the steps for real, and then capture them, which does not move the state on.

        Libraries set themselves up on a stream's first use, which a capture does not allow.
        """
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            results = self._take_steps()
        began = now(self.device)
        with torch.cuda.graph(graph, stream=stream):
            self.captured_results = self._take_steps()
        self.captured, self.capture_s = graph, now(self.device) - began
        return results

    def _take_steps(self) -> tuple[Backpointers, Tensor]:
        """Make the recorded calls one by one for each step, and store the last state."""
        state, steps = self.state, []
        for _ in range(STEPS_BETWEEN_CHECKS):
            state, pointers, done = _split_results(self.program.run(state, self.externals))
            steps.append(pointers)
        pointers = Backpointers._make(torch.stack(field, 1) for field in zip(*steps, strict=True))
        # A result may be a view of any buffer, so all are copied before a buffer is written.
        done = done.clone()
        pairs = zip(self.state, state, strict=True)
        changes = [(buffer, new.clone()) for buffer, new in pairs if not new.is_set_to(buffer)]
        for buffer, new in changes:
            buffer.copy_(new)
        return pointers, done


def _split_results(results: list[Tensor]) -> tuple[list[Tensor], Backpointers, Tensor]:
    """A recorded step's results as the state's tensors, the back-pointers, and who is done."""
    *rest, done = results
    fields = len(Backpointers._fields)
    return rest[:-fields], Backpointers._make(rest[-fields:]), done


def _contiguous_tensors(state: Any) -> list[Tensor]:
    return [tensor.contiguous() for tensor in states.tensors(state)]


def _row(batch: Any, row: int) -> Any:
    return states.map_tensors(lambda tensor: tensor[row], batch)


def _belongs_to_batch(tensor: Tensor, device: torch.device) -> bool:
    """Whether a graph needs a buffer for this tensor, since the next batch will have another.

    What is made for a batch is made in inference mode. Weights and prepared tables are not.
    """
    return tensor.is_inference() and tensor.device == device


def _external_key(tensor: Tensor, device: torch.device) -> Hashable:
    """What must be the same of an external tensor, for a graph to serve again."""
    if tensor.device != device:  # a number on the host, which is built into the graph
        return tensor.item()
    if _belongs_to_batch(tensor, device):
        return layout(tensor)
    return layout(tensor), tensor.data_ptr()
