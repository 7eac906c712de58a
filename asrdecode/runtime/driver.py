"""The loop that runs any search's step until every utterance is done."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.states import one_utterance
from asrdecode.search.backtrace import Backpointers, FinalBeam, Trellis

STEPS_BETWEEN_CHECKS = 8  # on a GPU, where asking "all done?" stalls the stream


def drive(
    search: Any, state: Any = None, finished: Callable[[int, Any], None] | None = None
) -> list[Trellis]:
    """Run a `Search`, or a stream's, from the start or on from `state`.

    On a CPU an utterance leaves the batch as soon as it is done. `finished` is told each
    utterance's last state.
    """
    state = search.start() if state is None else state
    done = search.done(state)
    drops_done = can_sync_with_host(done.device)
    running = torch.arange(len(done))  # the utterance in each row of the state
    steps, running_by_step, finals = list[Backpointers](), list[Tensor](), dict[int, FinalBeam]()
    while len(running):
        for _ in range(1 if drops_done else STEPS_BETWEEN_CHECKS):
            state, pointers = search.step(state)
            steps.append(pointers)
            running_by_step.append(running)
        done = search.done(state)
        if not (done.any() if drops_done else done.all()):
            continue
        final, done = [field.cpu() for field in search.finalize(state)], done.cpu()
        for row in done.nonzero()[:, 0].tolist():
            finals[int(running[row])] = FinalBeam(*(field[row] for field in final))
            if finished:
                finished(int(running[row]), one_utterance(state, row, len(done)))
        running = running[~done]
        if len(running):
            state = search.select(state, (~done).nonzero()[:, 0])
    search.scorers.check()
    by_utterance = _by_utterance(steps, running_by_step)
    return [Trellis(pointers, finals[index]) for index, pointers in enumerate(by_utterance)]


def _by_utterance(steps: list[Backpointers], running_by_step: list[Tensor]) -> list[Backpointers]:
    """Regroup the back-pointers of a shrinking batch, from one for a step to one for a clip."""
    utterances, order = torch.cat(running_by_step).sort(stable=True)
    counts, columns = utterances.bincount().tolist(), zip(*steps, strict=True)
    fields = (torch.cat(column).cpu().index_select(0, order).split(counts) for column in columns)
    return [Backpointers(*pointers) for pointers in zip(*fields, strict=True)]
