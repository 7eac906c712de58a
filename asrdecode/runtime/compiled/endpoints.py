"""The compiled twin of `search/endpoints.StreamSearch`, for one stream of a CTC model."""

from typing import NamedTuple

import numpy as np

from asrdecode.runtime.compiled.ctc import Prefixes
from asrdecode.runtime.compiled.kernels import NEG_INF, Pointers, copy, kernel, log_add, total
from asrdecode.search.endpoints import Rules, endpoint_code

QUIET, SPOKE, ANCESTOR = range(3)
MARK, ENDPOINT = range(2)
_endpoint_code = kernel(endpoint_code)


class Segment(NamedTuple):
    """A stream's progress towards its next endpoint."""

    rules: Rules
    slots: np.ndarray  # [slots, 3]: quiet, spoke and ancestor
    earlier: np.ndarray  # room for those of the step before
    status: np.ndarray  # the mark and the endpoint
    banked: np.ndarray  # what has been taken out of all slots' scores


@kernel
def follow(segment: Segment, beam: Prefixes, pointers: Pointers, step: int, frame: int) -> None:
    """Take in a step that has moved the beam to `frame`, and end or settle the segment there."""
    rules, slots, earlier, status, _ = segment
    leader, best = 0, NEG_INF
    for slot in range(len(slots)):
        copy(slots[slot], earlier[slot])
    for slot in range(len(slots)):
        parent, sounded = earlier[pointers.parent[step, slot]], pointers.end[step, slot] > 0
        slots[slot, QUIET] = 0 if sounded else parent[QUIET] + 1
        slots[slot, SPOKE], slots[slot, ANCESTOR] = parent[SPOKE] | sounded, parent[ANCESTOR]
        score = beam.acoustic[slot] + total(beam.parts[slot])
        if score > best:
            leader, best = slot, score
    status[ENDPOINT] = _endpoint_code(rules, slots[leader, SPOKE], slots[leader, QUIET], frame)
    if not status[ENDPOINT] and frame >= status[MARK]:
        _settle(segment, beam, leader)
        status[MARK] = frame + rules.settle


@kernel
def _settle(segment: Segment, beam: Prefixes, leader: int) -> None:
    """Drop the slots that had parted from the leader at the last mark, and bank its scores."""
    level, ancestor = beam.acoustic[leader], segment.slots[leader, ANCESTOR]
    segment.banked[0] += level
    for slot in range(len(segment.slots)):
        lowered = -level if segment.slots[slot, ANCESTOR] == ancestor else NEG_INF
        beam.ends_in_blank[slot] += lowered
        beam.ends_in_label[slot] += lowered
        beam.acoustic[slot] = log_add(beam.ends_in_blank[slot], beam.ends_in_label[slot])
        segment.slots[slot, ANCESTOR] = slot
    for part in range(beam.parts.shape[1]):
        level = beam.parts[leader, part]
        segment.banked[1 + part] += level
        for slot in range(len(segment.slots)):
            beam.parts[slot, part] -= level
