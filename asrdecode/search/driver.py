"""The loop that runs any search's step until every utterance is done."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from asrdecode.search import rows
from asrdecode.search.lattice import Lattice, Move, Outcome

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
    def step(self, state: State) -> tuple[State, Move]: ...

    @abstractmethod
    def done(self, state: State) -> Tensor:
        """Whether each utterance is done, `[batch]`."""

    @abstractmethod
    def outcome(self, state: State) -> Outcome: ...

    def keep(self, state: State, utterances: Tensor, batch: int) -> State:
        return rows.keep_utterances(state, utterances, batch)


def drive(search: Search[Any]) -> list[Lattice]:
    """Search to the end. On a CPU an utterance leaves the batch as soon as it is done."""
    state = search.start()
    done = search.done(state)
    drops = rows.skips_work(done.device)
    running = list(range(len(done)))
    stretches: list[list[Move]] = [[] for _ in running]
    lattices: dict[int, Lattice] = {}
    while running:
        moves: list[Move] = []
        while not moves or not (done.any() if drops else done.all()):
            for _ in range(1 if drops else STEPS_BETWEEN_CHECKS):
                state, move = search.step(state)
                moves.append(move)
            done = search.done(state)

        stretch = [torch.stack(field, 1).cpu() for field in zip(*moves, strict=True)]
        outcome = [field.cpu() for field in search.outcome(state)]
        for row, (utterance, ended) in enumerate(zip(running, done.tolist(), strict=True)):
            stretches[utterance].append(Move(*(field[row] for field in stretch)))
            if ended:
                lattices[utterance] = Lattice(
                    Move(*(torch.cat(field) for field in zip(*stretches[utterance], strict=True))),
                    Outcome(*(field[row] for field in outcome)),
                )
        running = [utterance for utterance in running if utterance not in lattices]
        if running:
            state = search.keep(state, (~done).nonzero()[:, 0], len(done))
    return [lattices[utterance] for utterance in sorted(lattices)]
