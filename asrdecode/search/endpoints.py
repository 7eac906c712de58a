"""A frame search for audio that goes on: endpoints, and a bound on how long beams disagree.

Both are decided inside the step, from frame numbers alone, so no chunking can change them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.core import states as trees
from asrdecode.core.scores import NEG_INF
from asrdecode.core.states import take
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam
from asrdecode.search.base import Search, SearchState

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

    search: SearchState
    frame: Tensor  # [batch, slots], the next that each reads
    quiet: Tensor  # [batch, slots], frames that blanks have passed since its last token
    spoke: Tensor  # [batch, slots]
    ancestor: Tensor  # [batch, slots], the slot that it was in at the last mark
    front: Tensor  # [batch], the earliest frame of a live slot
    mark: Tensor  # [batch], the frame of the next
    banked: Tensor  # [batch, 1 + scorers], float64: what has been taken out of all slots' scores
    endpoint: Tensor  # [batch], an index into ENDPOINTS


class StreamSearch:
    """A stream is done when it needs a frame that has not come, or at an endpoint."""

    def __init__(self, search: Search, rules: Rules) -> None:
        self.search, self.scorers, self.rules = search, search.scorers, rules

    def start(self) -> State:
        state = self.search.start()
        zeros, parts = state.frame, state.parts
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
        """A state that was done, made to read this search's frames, a row for each stream."""
        limit = self.search.encoded.lengths[:, None].expand_as(state.frame)
        utterance = torch.arange(len(limit), device=limit.device)[:, None].expand_as(limit)
        return state._replace(search=state.search._replace(utterance=utterance, limit=limit))

    def select(self, state: State, utterances: Tensor) -> State:
        return trees.keep_utterances(state, utterances, len(state.frame))

    def done(self, state: State) -> Tensor:
        return self.search.done(state.search) | (state.endpoint > 0)

    def finalize(self, state: State) -> FinalBeam:
        """Its scores leave out what is `banked`."""
        return self.search.finalize(state.search)

    def step(self, state: State) -> tuple[State, Backpointers]:
        searched, pointers = self.search.step(state.search)
        frame, acoustic, parts = searched.frame, searched.acoustic, searched.parts
        leader = (acoustic + parts.sum(2)).argmax(1, keepdim=True)
        front = frame.masked_fill(acoustic == NEG_INF, UNLIMITED).amin(1)

        # Only a blank is silence. A token that reaches the cap on symbols moves on too, but is not.
        sounded = pointers.end > 0
        passed = frame - take(state.frame, pointers.parent)
        quiet = (take(state.quiet, pointers.parent) + passed).masked_fill(sounded, 0)
        spoke = take(state.spoke, pointers.parent) | sounded
        endpoint = self.endpoint(take(quiet, leader)[:, 0], take(spoke, leader)[:, 0], front)
        endpoint = endpoint * (front > state.front)

        stopped = self.scorers.stopped(searched.scorers, frame)
        if stopped is not None and trees.may_hold(stopped := take(stopped, leader)):
            # The search has skipped to its last frame, but the stream goes on after this token.
            frame = torch.where(stopped, torch.maximum(pointers.end, pointers.start + 1), frame)
            endpoint = endpoint.masked_fill(stopped[:, 0], ENDPOINTS.index("loop"))

        ancestor = take(state.ancestor, pointers.parent)
        after = State(
            searched, frame, quiet, spoke, ancestor, front, state.mark, state.banked, endpoint
        )
        if trees.may_hold(due := (front >= state.mark) & (endpoint == 0)):
            after = self.settled(after, due, leader)
        if trees.may_hold(waiting := self.done(state)):
            # A frame search pads a finished utterance with blanks, which a stream must not hear.
            after = trees.where_utterances(waiting, state, after)
            slots, zeros = self.search.slots.expand_as(frame), torch.zeros_like(frame)
            idle = pointers._replace(parent=slots, token=zeros + NO_TOKEN, end=zeros)
            pointers = trees.where_utterances(waiting, idle, pointers)
        return after, pointers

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
        acoustic, parts = state.search.acoustic, state.search.parts
        due = due[:, None]
        level = torch.cat([take(acoustic, leader), take(parts, leader)[:, 0]], 1)
        level = level.masked_fill(~due, 0)
        parted = due & (state.ancestor != take(state.ancestor, leader))
        lowered = torch.where(parted, NEG_INF, -level[:, :1])
        return state._replace(
            search=self.search.shifted(state.search, lowered, -level[:, None, 1:]),
            ancestor=torch.where(due, self.search.slots, state.ancestor),
            front=state.frame.masked_fill(parted | (acoustic == NEG_INF), UNLIMITED).amin(1),
            mark=torch.where(due[:, 0], state.front + self.rules.settle, state.mark),
            banked=state.banked + level,
        )
