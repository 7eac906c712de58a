"""One stream's beam between chunks, and searching many of them as one batch."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core import states as trees
from asrdecode.core.heads import Encoded, Head
from asrdecode.core.layouts import Packed
from asrdecode.core.scores import NEG_INF
from asrdecode.runtime.engine import Engine
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.scorers.speech import SPEECH
from asrdecode.search.backtrace import FinalBeam, TokenHypothesis, Trellis
from asrdecode.search.endpoints import ENDPOINTS, Rules, State, StreamSearch
from asrdecode.search.strategies import Strategy


class Progress(NamedTuple):
    """Where a beam stands after a search."""

    trellis: Trellis | None  # of the steps since the last progress
    live: dict[int, TokenHypothesis]  # by slot: its scores so far, as if it ended here
    frames: list[int]  # the next that each slot reads, from the segment's start
    endpoint: str | None


class LiveBeam:
    def __init__(self, head: Head, scorers: ScorerSet, strategy: Strategy, rules: Rules) -> None:
        def search_over(encoded: Encoded) -> StreamSearch:
            return StreamSearch(strategy.build(head, encoded, scorers), rules)

        frames = torch.zeros(1, 1, len(scorers.batch.vocabulary), device=scorers.batch.device)
        self.search_over, self.scorers = search_over, scorers
        self.search = search_over(Encoded(frames, frames.new_zeros(1, dtype=torch.long)))
        self.fresh = self.state = self.search.start()
        self.form = trees.form(self.state)
        self.chunk = frames[0, :0]  # the latest frames
        self.received = 0  # frames, with those
        self.origin = 0  # the frame at which the segment starts
        self.front = 0  # the earliest that a live slot needs, from the origin
        # For the speech bonus: the seconds of voice from the origin to each frame of the chunk.
        self.heard = np.zeros(1)

    def receive(self, frames: Tensor, voice: np.ndarray | None) -> None:
        self.chunk, self.received = frames, self.received + len(frames)
        if voice is not None:
            self.heard = np.append(self.heard[-1], voice).cumsum()

    def has_work(self) -> bool:
        return self.origin + self.front < self.received

    def restart(self, frame: int) -> None:
        """Begin a segment at this frame of the last one."""
        self.state, self.origin, self.front = self.fresh, self.origin + frame, 0
        self.heard -= self.heard.take(self.origin - self.received + len(self.chunk), mode="clip")

    def progress(self, trellis: Trellis | None = None) -> Progress:
        state = self.state
        acoustic, parts = state.search.acoustic[0].cpu(), state.search.parts[0].cpu()
        final = (
            trellis.final
            if trellis
            else FinalBeam(*(x[0].cpu() for x in self.search.finalize(state)))
        )
        if final.rank.max() == NEG_INF:  # the scorers allow no end here, but the audio has one
            final = final._replace(acoustic=acoustic, parts=parts, rank=acoustic + parts.sum(1))
        scores = torch.cat([final.acoustic[:, None], final.parts], 1) + state.banked.cpu()
        self.front, rows = int(state.front), zip(scores.tolist(), final.rank.tolist(), strict=True)
        found = [TokenHypothesis((), own[0], own[1:], rank) for own, rank in rows]
        live = {slot: found[slot] for slot in (acoustic > NEG_INF).nonzero()[:, 0].tolist()}
        return Progress(trellis, live, state.frame[0].tolist(), ENDPOINTS[int(state.endpoint)])


def search_together(beams: Sequence[LiveBeam], engine: Engine) -> Iterator[tuple[int, Progress]]:
    """Search each beam to the end of its chunk or to an endpoint, and say which and how far."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for at, beam in enumerate(beams):
        groups[beam.form].append(at)
    for group in groups.values():
        own = [beams[at] for at in group]
        device = own[0].chunk.device
        lengths = torch.tensor([beam.received - beam.origin for beam in own], device=device)
        search = own[0].search_over(Encoded(_rings([beam.chunk for beam in own], lengths), lengths))
        state = search.resume(trees.concatenate([beam.state for beam in own]))
        if listens := SPEECH in search.scorers.names:
            heard = [torch.tensor(x.heard[1:], dtype=torch.float, device=device) for x in own]
            state = _hearing(state, search, _rings(heard, lengths))
        ended: dict[int, State] = {}
        for at, trellis in enumerate(engine.drive(search, state, ended.__setitem__)):
            own[at].state = ended[at]
            if listens:  # without its table, whose length would keep it from joining other streams
                own[at].state = _hearing(ended[at], search, torch.zeros(1, 1, device=device))
            yield group[at], own[at].progress(trellis)


def _rings(chunks: list[Tensor], lengths: Tensor) -> Tensor:
    """Each chunk, which ends at its length, turned so that frame `f` of its segment is at
    `f % time`."""
    frames = pad_sequence(chunks, batch_first=True)
    device, (batch, time) = frames.device, frames.shape[:2]
    firsts = lengths - torch.tensor([len(chunk) for chunk in chunks], device=device)
    places = (torch.arange(time, device=device) - firsts[:, None]) % time
    return frames[torch.arange(batch, device=device)[:, None], places]


def _hearing(state: State, search: StreamSearch, heard: Tensor) -> State:
    """The state in which the speech bonus has this table, with a row for each stream."""
    scorers, at = list(state.search.scorers), search.scorers.names.index(SPEECH)
    scorers[at] = scorers[at]._replace(heard=heard.repeat_interleave(search.search.width, 0))
    return state._replace(search=state.search._replace(scorers=tuple(scorers)))


def share_tables(beams: Sequence[LiveBeam]) -> None:
    """Let beams that were started apart be searched together, where their scorers allow it."""
    states = [state for beam in beams for state in (beam.fresh, beam.state)]
    columns = [list(column) for column in zip(*(x.search.scorers for x in states), strict=True)]
    for column, scorer in zip(columns, beams[0].scorers.scorers, strict=False):
        column[:] = column if type(column[0]) is Packed else scorer.owner.share_tables(column)

    def joined(at: int) -> State:
        scorers = tuple(column[at] for column in columns)
        return states[at]._replace(search=states[at].search._replace(scorers=scorers))

    for at, beam in enumerate(beams):
        beam.fresh, beam.state = joined(2 * at), joined(2 * at + 1)
        beam.form = trees.form(beam.state)
