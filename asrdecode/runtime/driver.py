"""The loop that runs any search's step until every utterance is done."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

from asrdecode.core import states as trees
from asrdecode.core.devices import skips_work
from asrdecode.search.backtrace import Backpointers, FinalBeam, Trellis

State = TypeVar("State")

STEPS_BETWEEN_CHECKS = 8  # on a GPU, where asking "all done?" stalls the stream


class Search(ABC, Generic[State]):
    """A search over one batch.

    `step` has no loop over hypotheses, reads nothing back from the device, and has no shape that
    depends on data. It leaves the outcome of an utterance that is done as it is.
    """

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def step(self, state: State) -> tuple[State, Backpointers]: ...

    @abstractmethod
    def done(self, state: State) -> Tensor:
        """Whether each utterance is done, `[batch]`."""

    @abstractmethod
    def finalize(self, state: State) -> FinalBeam: ...

    def keep(self, state: State, utterances: Tensor, batch: int) -> State:
        return trees.keep_utterances(state, utterances, batch)


def drive(
    search: Search[State],
    state: State | None = None,
    finished: Callable[[int, State], None] | None = None,
) -> list[Trellis]:
    """Search from the start, or on from `state`. `finished` is told each utterance's last state.

    On a CPU an utterance leaves the batch as soon as it is done.
    """
    state = search.start() if state is None else state
    done = search.done(state)
    drops, running = skips_work(done.device), torch.arange(len(done))
    moves, movers, outcomes = list[Backpointers](), list[Tensor](), dict[int, FinalBeam]()
    while len(running):
        for _ in range(1 if drops else STEPS_BETWEEN_CHECKS):
            state, move = search.step(state)
            moves.append(move)
            movers.append(running)
        done = search.done(state)
        if not (done.any() if drops else done.all()):
            continue
        outcome, done = [field.cpu() for field in search.finalize(state)], done.cpu()
        for row in done.nonzero()[:, 0].tolist():
            outcomes[int(running[row])] = FinalBeam(*(field[row] for field in outcome))
            if finished:
                finished(int(running[row]), trees.one_utterance(state, row, len(done)))
        if len(running := running[~done]):
            state = search.keep(state, (~done).nonzero()[:, 0], len(done))

    utterances, order = torch.cat(movers).sort(stable=True)
    steps = utterances.bincount().tolist()
    fields = (
        torch.cat(field).cpu().index_select(0, order).split(steps)
        for field in zip(*moves, strict=True)
    )
    return [
        Trellis(Backpointers(*own), outcomes[at])
        for at, own in enumerate(zip(*fields, strict=True))
    ]
