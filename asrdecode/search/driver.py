"""The loop that runs any search's step until every utterance is done."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from asrdecode.devices import skips_work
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


class Finish(NamedTuple):
    """An utterance that is done."""

    utterance: int
    lattice: Lattice
    state: Any  # of the utterances that were still in the batch
    row: int  # its place among those
    batch: int  # their number


def drive(search: Search[Any]) -> list[Lattice]:
    lattices = {each.utterance: each.lattice for each in finishes(search, search.start())}
    return [lattices[utterance] for utterance in sorted(lattices)]


def finishes(search: Search[State], state: State) -> Iterator[Finish]:
    """Search on from `state`. On a CPU an utterance leaves the batch as soon as it is done."""
    done = search.done(state)
    drops = skips_work(done.device)
    running = list(range(len(done)))
    stretches: list[list[tuple[list[Tensor], int]]] = [[] for _ in running]
    while running:
        moves: list[Move] = []
        while not moves or not (done.any() if drops else done.all()):
            for _ in range(1 if drops else STEPS_BETWEEN_CHECKS):
                state, move = search.step(state)
                moves.append(move)
            done = search.done(state)

        stretch = [torch.stack(field, 1).cpu() for field in zip(*moves, strict=True)]
        outcome = [field.cpu() for field in search.outcome(state)]
        ended = done.tolist()
        for row, utterance in enumerate(running):
            stretches[utterance].append((stretch, row))
            if ended[row]:
                own = ([field[at] for field in fields] for fields, at in stretches[utterance])
                lattice = Lattice(
                    Move(*(torch.cat(field) for field in zip(*own, strict=True))),
                    Outcome(*(field[row] for field in outcome)),
                )
                yield Finish(utterance, lattice, state, row, len(ended))
        running = [utterance for row, utterance in enumerate(running) if not ended[row]]
        if running:
            state = search.keep(state, (~done).nonzero()[:, 0], len(done))
