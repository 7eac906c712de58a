"""A frame search for audio that goes on: endpoints, and a bound on how long beams disagree.

Both are decided inside the step, from frame numbers alone, so no chunking can change them.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core import states as trees
from asrdecode.core.states import take
from asrdecode.runtime.driver import Search
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam
from asrdecode.search.frames import FrameSearch
from asrdecode.search.pruning import NEG_INF

ENDPOINTS = (None, "silence", "idle", "length", "loop")
UNLIMITED = 2**60


class Rules(NamedTuple):
    """In frames. A segment is the stretch from one endpoint to the next."""

    silence: int = UNLIMITED  # of blanks after a token end a segment
    idle: int = UNLIMITED  # of blanks end one that has no token
    length: int = UNLIMITED  # end any
    settle: int = UNLIMITED  # lie between two marks; see `settled`


class State(NamedTuple):
    """Frames count from the segment's start."""

    search: Any
    frame: Tensor  # [batch, slots], the next that each reads
    quiet: Tensor  # [batch, slots], frames that blanks have passed since its last token
    spoke: Tensor  # [batch, slots]
    ancestor: Tensor  # [batch, slots], the slot that it was in at the last mark
    front: Tensor  # [batch], the earliest frame of a live slot
    mark: Tensor  # [batch], the frame of the next
    banked: Tensor  # [batch, 1 + scorers], float64: what has been taken out of all slots' scores
    endpoint: Tensor  # [batch], an index into ENDPOINTS


class StreamSearch(Search[State]):
    """A stream is done when it needs a frame that has not come, or at an endpoint."""

    def __init__(self, search: FrameSearch[Any], rules: Rules) -> None:
        self.search, self.rules = search, rules

    def start(self) -> State:
        state = self.search.start()
        frame, _, parts = self.search.standing(state)
        zeros = torch.zeros_like(frame)
        return State(
            state,
            frame=zeros,
            quiet=zeros,
            spoke=zeros.bool(),
            ancestor=zeros,
            front=zeros[:, 0],
            mark=zeros[:, 0] + self.rules.settle,
            banked=parts.new_zeros(len(parts), 1 + parts.shape[2], dtype=torch.float64),
            endpoint=zeros[:, 0],
        )

    def resume(self, state: State) -> State:
        return state._replace(search=self.search.resume(state.search))

    def done(self, state: State) -> Tensor:
        return self.search.done(state.search) | (state.endpoint > 0)

    def finalize(self, state: State) -> FinalBeam:
        """Its scores leave out what is `banked`."""
        return self.search.finalize(state.search)

    def step(self, state: State) -> tuple[State, Backpointers]:
        searched, move = self.search.step(state.search)
        frame, acoustic, parts = self.search.standing(searched)
        leader = (acoustic + parts.sum(2)).argmax(1, keepdim=True)
        front = frame.masked_fill(acoustic == NEG_INF, UNLIMITED).amin(1)

        # Only a blank is silence. A token that reaches the cap on symbols moves on too, but is not.
        sounded = move.end > 0
        passed = frame - take(state.frame, move.parent)
        quiet = (take(state.quiet, move.parent) + passed).masked_fill(sounded, 0)
        spoke = take(state.spoke, move.parent) | sounded
        endpoint = self.endpoint(take(quiet, leader)[:, 0], take(spoke, leader)[:, 0], front)
        endpoint = endpoint * (front > state.front)

        stopped = self.search.stopped(searched)
        if stopped is not None and trees.may_hold(stopped := take(stopped, leader)):
            # The search has skipped to its last frame, but the stream goes on after this token.
            frame = torch.where(stopped, torch.maximum(move.end, move.start + 1), frame)
            endpoint = endpoint.masked_fill(stopped[:, 0], ENDPOINTS.index("loop"))

        ancestor = take(state.ancestor, move.parent)
        after = State(
            searched, frame, quiet, spoke, ancestor, front, state.mark, state.banked, endpoint
        )
        if trees.may_hold(due := (front >= state.mark) & (endpoint == 0)):
            after = self.settled(after, due, leader)
        if trees.may_hold(waiting := self.done(state)):
            # A frame search pads a finished utterance with blanks, which a stream must not hear.
            after = trees.where_utterances(waiting, state, after)
            move = trees.where_utterances(waiting, _no_move(move), move)
        return after, move

    def endpoint(self, quiet: Tensor, spoke: Tensor, front: Tensor) -> Tensor:
        """By the leader's silence. All are `[batch]`."""
        rules, code = self.rules, ENDPOINTS.index
        endpoint = (front >= rules.length) * code("length")
        endpoint = endpoint.masked_fill(~spoke & (quiet >= rules.idle), code("idle"))
        return endpoint.masked_fill(spoke & (quiet >= rules.silence), code("silence"))

    def settled(self, state: State, due: Tensor, leader: Tensor) -> State:
        """At a mark, drop the slots that had already parted from the leader at the mark before.

        The leader's scores are banked too, since float32 would lose small differences over hours.
        """
        _, acoustic, parts = self.search.standing(state.search)
        due = due[:, None]
        level = torch.cat([take(acoustic, leader), take(parts, leader)[:, 0]], 1)
        level = level.masked_fill(~due, 0)
        parted = due & (state.ancestor != take(state.ancestor, leader))
        lowered = torch.where(parted, NEG_INF, -level[:, :1])
        slots = torch.arange(acoustic.shape[1], device=acoustic.device)
        return state._replace(
            search=self.search.shifted(state.search, lowered, -level[:, None, 1:]),
            ancestor=torch.where(due, slots, state.ancestor),
            front=state.frame.masked_fill(parted | (acoustic == NEG_INF), UNLIMITED).amin(1),
            mark=torch.where(due[:, 0], state.front + self.rules.settle, state.mark),
            banked=state.banked + level,
        )


def _no_move(like: Backpointers) -> Backpointers:
    slots = torch.arange(like.parent.shape[1], device=like.parent.device)
    return like._replace(
        parent=slots.expand_as(like.parent),
        token=torch.full_like(like.token, NO_TOKEN),
        end=torch.zeros_like(like.end),
    )
