"""A frame search for audio that goes on: endpoints, and a bound on how long beams disagree.

Both are decided inside the step, from frame numbers alone, so no chunking can change them.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core import states as trees
from asrdecode.core.scores import NEG_INF
from asrdecode.core.states import take
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam
from asrdecode.search.base import Search, SearchState

ENDPOINTS = (None, "silence", "idle", "length", "loop")
_SILENCE, _IDLE, _LENGTH, _LOOP = range(1, len(ENDPOINTS))
UNLIMITED = 2**60


class Rules(NamedTuple):
    """When a segment ends, which is the stretch from one endpoint to the next.

    A frame search counts in frames, and an attention model's stream in seconds.
    """

    silence: float = UNLIMITED  # so much quiet after a token ends a segment
    idle: float = UNLIMITED  # so much quiet ends one that has no token
    length: float = UNLIMITED  # any segment ends at this length
    settle: int = UNLIMITED  # the frames between two marks; see `StreamSearch.settled`


def endpoint_code(rules: Rules, spoke: Any, quiet: Any, lasted: Any) -> Any:
    """Give the index in `ENDPOINTS` of the rule that ends a segment now, or 0 if none does.

    `spoke` is whether the segment has a token, `quiet` the silence at its end, and `lasted` its
    length. This is plain arithmetic, so that it serves tensors, Python's numbers and Numba alike.
    """
    silent = (spoke != 0) & (quiet >= rules.silence)
    idle = (spoke == 0) & (quiet >= rules.idle)
    too_long = ((silent | idle) == 0) & (lasted >= rules.length)
    return _SILENCE * silent + _IDLE * idle + _LENGTH * too_long


class StreamState(NamedTuple):
    """A search's state, and each stream's progress towards an endpoint.

    Frames count from the segment's start.
    """

    search: SearchState
    frame: Tensor  # [batch, slots], the next that each slot reads
    quiet: Tensor  # [batch, slots], frames that blanks have passed since its last token
    spoke: Tensor  # [batch, slots], whether it has a token
    ancestor: Tensor  # [batch, slots], the slot that it was in at the last mark
    front: Tensor  # [batch], the earliest frame of a live slot
    mark: Tensor  # [batch], the frame at which the beam is next made to settle
    banked: Tensor  # [batch, 1 + scorers], float64: what has been taken out of all slots' scores
    endpoint: Tensor  # [batch], an index into ENDPOINTS


class StreamSearch:
    """Steps a frame search until a stream needs a frame that has not come, or has an endpoint."""

    def __init__(self, search: Search, rules: Rules) -> None:
        self.search, self.scorers, self.rules = search, search.scorers, rules

    def start(self) -> StreamState:
        state = self.search.start()
        zeros, parts = state.frame, state.parts
        return StreamState(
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

    def resume(self, state: StreamState) -> StreamState:
        """Make a state that was done read this search's frames, which have a row per stream."""
        limit = self.search.encoded.lengths[:, None].expand_as(state.frame)
        utterance = torch.arange(len(limit), device=limit.device)[:, None].expand_as(limit)
        return state._replace(search=state.search._replace(utterance=utterance, limit=limit))

    def select(self, state: StreamState, utterances: Tensor) -> StreamState:
        return trees.keep_utterances(state, utterances, len(state.frame))

    def done(self, state: StreamState) -> Tensor:
        return self.search.done(state.search) | (state.endpoint > 0)

    def finalize(self, state: StreamState) -> FinalBeam:
        """Close the beam. Its scores leave out what is `banked`."""
        return self.search.finalize(state.search)

    def step(self, state: StreamState) -> tuple[StreamState, Backpointers]:
        searched, pointers = self.search.step(state.search)
        frame, acoustic, parts = searched.frame, searched.acoustic, searched.parts
        leader = (acoustic + parts.sum(2)).argmax(1, keepdim=True)
        front = frame.masked_fill(acoustic == NEG_INF, UNLIMITED).amin(1)

        # Only a blank is silence. A token that reaches the cap on symbols moves on too, but is not.
        sounded = pointers.end > 0
        passed = frame - take(state.frame, pointers.parent)
        quiet = (take(state.quiet, pointers.parent) + passed).masked_fill(sounded, 0)
        spoke = take(state.spoke, pointers.parent) | sounded
        leader_spoke, leader_quiet = take(spoke, leader)[:, 0], take(quiet, leader)[:, 0]
        endpoint = endpoint_code(self.rules, leader_spoke, leader_quiet, front)
        endpoint = endpoint.masked_fill(front <= state.front, 0)  # the beam is still in its frame

        stopped = self.scorers.stopped(searched.scorers, frame)
        if stopped is not None and trees.may_hold(stopped := take(stopped, leader)):
            # The search has skipped to its last frame, but the stream goes on after this token.
            frame = torch.where(stopped, torch.maximum(pointers.end, pointers.start + 1), frame)
            endpoint = endpoint.masked_fill(stopped[:, 0], _LOOP)

        ancestor = take(state.ancestor, pointers.parent)
        after = StreamState(
            searched, frame, quiet, spoke, ancestor, front, state.mark, state.banked, endpoint
        )
        if trees.may_hold(at_mark := (front >= state.mark) & (endpoint == 0)):
            after = self.settled(after, at_mark, leader)
        if trees.may_hold(waiting := self.done(state)):
            # A frame search pads a finished utterance with blanks, which a stream must not hear.
            after = trees.where_utterances(waiting, state, after)
            slots, zeros = self.search.slots.expand_as(frame), torch.zeros_like(frame)
            idle = pointers._replace(parent=slots, token=zeros + NO_TOKEN, end=zeros)
            pointers = trees.where_utterances(waiting, idle, pointers)
        return after, pointers

    def settled(self, state: StreamState, at_mark: Tensor, leader: Tensor) -> StreamState:
        """At a mark, drop the slots that had already parted from the leader at the mark before.

        The leader's scores are banked too, since float32 would lose small differences over hours.
        """
        acoustic, parts = state.search.acoustic, state.search.parts
        at_mark = at_mark[:, None]
        level = torch.cat([take(acoustic, leader), take(parts, leader)[:, 0]], 1)
        level = level.masked_fill(~at_mark, 0)
        parted = at_mark & (state.ancestor != take(state.ancestor, leader))
        lowered = torch.where(parted, NEG_INF, -level[:, :1])
        return state._replace(
            search=self.search.shifted(state.search, lowered, -level[:, None, 1:]),
            ancestor=torch.where(at_mark, self.search.slots, state.ancestor),
            front=state.frame.masked_fill(parted | (acoustic == NEG_INF), UNLIMITED).amin(1),
            mark=torch.where(at_mark[:, 0], state.front + self.rules.settle, state.mark),
            banked=state.banked + level,
        )
