"""Running the compiled CTC search in place of `driver.drive`, an utterance to a thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from asrdecode.core.states import map_tensors, one_utterance
from asrdecode.runtime.compiled import scorers as scoring
from asrdecode.runtime.compiled.ctc import Prefixes, Room, commit, prune, stay
from asrdecode.runtime.compiled.endpoints import ENDPOINT, Segment, follow
from asrdecode.runtime.compiled.kernels import NEG_INF, Pointers, copy, fill, highest, stored
from asrdecode.runtime.compiled.node_pool import Pool
from asrdecode.runtime.compiled.scorers import Nodes, Scorers
from asrdecode.search import ctc
from asrdecode.search.backtrace import Backpointers, FinalBeam, Trellis
from asrdecode.search.base import SearchState
from asrdecode.search.endpoints import Rules, StreamState
from asrdecode.search.frames import penalise_blank


@stored
def search_frames(sources: int) -> Callable[..., int]:
    def search(
        frames: np.ndarray,
        blank: int,
        span: tuple[int, int],
        skips: np.ndarray,
        margin: float,
        beams: tuple[Prefixes, Prefixes],
        room: Room,
        scorers: Scorers,
        nodes: Nodes,
        pool: Pool,
        pointers: Pointers,
        segment: Segment,
        closed: np.ndarray,
    ) -> int:
        """Give the number of steps. They take turns at writing the two `beams`."""
        (frame, limit), (old, new), step, _ = span, beams, 0, sources
        for node in range(highest(old.node) + 1):
            scoring.load(scorers, nodes, node, blank)
        while frame < limit and not segment.status[ENDPOINT] and highest(old.acoustic) > NEG_INF:
            log_probs, start = frames[frame % len(frames)], frame
            label_end = onward = frame + 1
            if skips.size:
                label_end, onward = skips[0, frame], skips[1, frame]
            label_end, frame = min(label_end, limit), min(onward, limit)
            stay(log_probs, blank, old, room)
            prune(log_probs, blank, margin, old, room, scorers, nodes)
            times = start, label_end
            commit(log_probs, blank, old, new, room, scorers, nodes, pool, pointers, step, times)
            if frame > label_end:  # past a sure blank, every path ends in a blank
                copy(new.acoustic, new.ends_in_blank)
                fill(new.ends_in_label, NEG_INF)
            if len(segment.slots):
                follow(segment, new, pointers, step, frame)
            old, new, step = new, old, step + 1
        for slot in range(len(old.last)):
            copy(old.parts[slot], closed[slot])
            scoring.close(scorers, nodes, old.node[slot], closed[slot])
        return step

    return search


def drive(
    search: Any, state: Any = None, finished: Callable[[int, Any], None] | None = None
) -> list[Trellis]:
    """Search a batch with a `CtcBeam`, or with a `StreamSearch` over one."""
    state = search.start() if state is None else state
    batch = _Batch(search, state)
    if (threads := min(torch.get_num_threads(), len(state.frame))) == 1:
        outcomes = list(map(batch.search, range(len(state.frame))))
    else:
        with ThreadPoolExecutor(threads) as pool:
            outcomes = list(pool.map(batch.search, range(len(state.frame))))
    if finished:
        for row, last_state in enumerate(batch.last_states(outcomes)):
            finished(row, last_state)
    return [trellis for trellis, *_ in outcomes]


_Outcome = tuple[Trellis, Prefixes, np.ndarray, Segment]  # with the last beam and its scorers
_NO_SLOTS = np.zeros((0, 3), np.int64)
_OFFLINE = Segment(Rules(), _NO_SLOTS, _NO_SLOTS, np.zeros(2, np.int64), np.zeros(0))


class _Batch:
    """A batch's frames, scorers and first state, as arrays for the kernel."""

    def __init__(self, search: Any, state: Any) -> None:
        self.stream = state if isinstance(state, StreamState) else None
        self.rules = search.rules if self.stream else Rules()
        self.beam: ctc.CtcBeam = search.search if self.stream else search
        self.state: SearchState = state.search if self.stream else state
        beam, first = self.beam, self.state
        frames = penalise_blank(beam.encoded.frames, beam.blank, beam.strategy.blank_penalty)
        self.frames = frames.detach().float().contiguous().numpy()
        self.margin = float(beam.strategy.diversity_margin if beam.diverse else 0)
        rows = first.frame.numel()
        self.scorers, states = scoring.compile_scorers(beam.scorers, first.scorers, rows)
        self.states = states.reshape(*first.frame.shape, states.shape[1])
        self.fields = [field.numpy() for field in (*first.own, first.acoustic, first.parts)]
        self.spans = list(zip(first.frame[:, 0].tolist(), first.limit[:, 0].tolist(), strict=True))

    def search(self, row: int) -> _Outcome:
        """Search one utterance to its last frame, or to an endpoint."""
        width, (first, limit), vocab = self.beam.width, self.spans[row], self.frames.shape[2]
        node = np.arange(width) * (self.fields[-2][row] > NEG_INF)  # empty slots share the first
        start = Prefixes._make((*(np.array(field[row]) for field in self.fields), node))
        beams, closed = (start, Prefixes._make(map(np.copy, start))), np.copy(start.parts)
        nodes, segment = Nodes.of(Pool.size(width, vocab), vocab, self.scorers), self._segment(row)
        nodes.states[:width] = self.states[row]
        pointers = Pointers.of(max(limit - first, 0), width, closed.shape[1])
        skips, skipped = np.zeros((2, 0), np.int64), 0.0
        if planned := self.beam.skips:
            skips = np.stack([planned.repeats_end[row], planned.blanks_end[row]])
            skipped = float(planned.score[row])

        inputs = self.frames[row], int(self.beam.blank), (first, limit), skips, self.margin
        work = beams, Room.of(width, vocab), self.scorers, nodes, Pool.of(nodes)
        steps = search_frames(*inputs, *work, pointers, segment, closed)

        last = beams[steps % 2]
        taken = Backpointers._make(torch.from_numpy(field[:steps]) for field in pointers)
        acoustic, never = last.acoustic + np.float32(skipped), np.zeros(width, bool)
        final = acoustic, closed, acoustic + closed.sum(1), never, never
        trellis = Trellis(taken, FinalBeam._make(map(torch.from_numpy, final)))
        return trellis, last, nodes.states[last.node], segment

    def _segment(self, row: int) -> Segment:
        """Give a stream's progress towards its next endpoint."""
        if not (stream := self.stream):
            return _OFFLINE
        slots = np.stack([stream.quiet[row], stream.spoke[row], stream.ancestor[row]], 1)
        status = np.array([int(stream.mark[row]), int(stream.endpoint[row])])
        return Segment(self.rules, slots, slots.copy(), status, stream.banked[row].numpy().copy())

    def last_states(self, outcomes: list[_Outcome]) -> list[StreamState]:
        """Give streams their states as tensors, so that either kind of search can go on."""
        trellises, beams, states, segments = zip(*outcomes, strict=True)
        *fields, acoustic, parts, _ = _stacked(beams)
        slots, _, status, banked = _stacked([segment[1:] for segment in segments])  # less the rules
        steps = torch.tensor([[len(trellis.pointers.parent)] for trellis in trellises])
        frame, prefixes = self.state.frame + steps, ctc.Prefixes(*fields)
        scorers = scoring.as_tensors(
            self.beam.scorers, self.state.scorers, self.scorers, np.concatenate(states)
        )
        search = self.state._replace(
            frame=frame, acoustic=acoustic, parts=parts, scorers=scorers, own=prefixes
        )
        quiet, spoke, ancestor = slots.unbind(2)
        mark, endpoint = status.unbind(1)
        segment = quiet, spoke > 0, ancestor, frame[:, 0], mark, banked, endpoint
        whole = map_tensors(torch.Tensor.contiguous, StreamState(search, frame, *segment))
        return [one_utterance(whole, row, len(outcomes)) for row in range(len(outcomes))]


def _stacked(rows: Sequence[tuple[np.ndarray, ...]]) -> list[torch.Tensor]:
    """Stack each field of these tuples into a tensor."""
    return [torch.from_numpy(np.stack(field)) for field in zip(*rows, strict=True)]
