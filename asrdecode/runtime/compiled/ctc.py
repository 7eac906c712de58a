"""`search/ctc.CtcBeam`, for one utterance.

A candidate is a slot and a token in one number. With blank for its token it is the prefix that
stays.
"""

from typing import Any, NamedTuple

import numpy as np

from asrdecode.runtime.compiled.kernels import (
    NEG_INF,
    NONE,
    Pointers,
    Ranking,
    copy,
    fill,
    hash_table,
    inlined,
    kernel,
    log_add,
    mix,
    offer,
    place_of,
    total,
)
from asrdecode.runtime.compiled.node_pool import Pool, make_room, node_after
from asrdecode.runtime.compiled.pruning import Shortlist, diversify
from asrdecode.runtime.compiled.scorers import (
    CLOSING,
    FIRST_LIST,
    KEY,
    Nodes,
    Scorers,
    work_out,
)


class Prefixes(NamedTuple):
    """A beam, as `search/ctc.Prefixes` with its scores. Arrays have a row for each slot."""

    ends_in_blank: np.ndarray
    ends_in_label: np.ndarray
    last: np.ndarray
    hash: np.ndarray
    parent_hash: np.ndarray
    acoustic: np.ndarray
    parts: np.ndarray
    node: np.ndarray  # of its scorers' states


class Room(NamedTuple):
    """What a step works in."""

    in_blank: np.ndarray  # [slots], each prefix's scores if it stays
    in_label: np.ndarray
    stayed: np.ndarray
    gained: np.ndarray
    reach: np.ndarray  # the most that it or a later slot can score, less a token's log-probability
    source: np.ndarray  # the parent prefix's slot if its last label starts anew, or else NONE
    first_child: np.ndarray  # the slots of the prefixes that are one label longer, as linked lists
    sibling: np.ndarray
    by_hash: np.ndarray
    labels: np.ndarray  # [vocab], those that may still make the beam
    kept: Ranking
    grown: Ranking
    shortlist: Shortlist

    @classmethod
    def of(cls, width: int, vocab: int) -> "Room":
        slots = *np.zeros((5, width), np.float32), *np.zeros((3, width), np.int64)
        rest = hash_table(width), np.zeros(vocab, np.int64)
        rankings = Ranking.of(width), Ranking.of(2 * width), Shortlist.of(4 * width)
        return cls._make((*slots, *rest, *rankings))


@inlined
def _candidate(slot: int, token: int) -> int:
    return slot << 32 | token


@inlined
def _slot_and_token(candidate: int) -> tuple[int, int]:
    return candidate >> 32, candidate & 0xFFFFFFFF


@inlined
def _score_before(beam: Prefixes, slot: int, label: int) -> Any:
    """Give the score of a prefix's paths that `label` can follow as a new label."""
    return beam.ends_in_blank[slot] if label == beam.last[slot] else beam.acoustic[slot]


@inlined
def _is_in_beam(beam: Prefixes, room: Room, slot: int, label: int) -> bool:
    """Whether the prefix in `slot`, with `label` added, has a slot already."""
    child = room.first_child[slot]
    while child != NONE and beam.last[child] != label:
        child = room.sibling[child]
    return child != NONE


@kernel
def stay(log_probs: np.ndarray, blank: int, beam: Prefixes, room: Room) -> None:
    """Score the prefixes that are in the beam, and offer them to `room.kept`.

    Each stays through a blank or by holding its last label, and is also reached from its parent
    prefix if that is in the beam.
    """
    fill(room.by_hash, NONE)
    fill(room.first_child, NONE)
    fill(room.kept.scores, NEG_INF)
    for slot in range(len(beam.last)):
        room.gained[slot] = total(beam.parts[slot])
        if beam.acoustic[slot] > NEG_INF:
            room.by_hash[place_of(room.by_hash, beam.hash, beam.hash[slot])] = slot
    for slot in range(len(beam.last)):
        room.stayed[slot], room.source[slot] = NEG_INF, NONE
        if beam.acoustic[slot] == NEG_INF:
            continue
        last = beam.last[slot]
        in_blank = beam.acoustic[slot] + log_probs[blank]
        in_label = beam.ends_in_label[slot] + log_probs[last]
        stayed = log_add(in_blank, in_label)
        parent = room.by_hash[place_of(room.by_hash, beam.hash, beam.parent_hash[slot])]
        if parent != NONE:
            room.sibling[slot], room.first_child[parent] = room.first_child[parent], slot
            joined = _score_before(beam, parent, last) + log_probs[last]
            room.source[slot] = parent if joined > stayed else NONE
            in_label = log_add(in_label, joined)
            stayed = log_add(in_blank, in_label)
        room.in_blank[slot], room.in_label[slot], room.stayed[slot] = in_blank, in_label, stayed
        offer(room.kept, _candidate(slot, blank), stayed + room.gained[slot])


@inlined
def grow(
    log_probs: np.ndarray,
    left_out: tuple[int, int],
    beam: Prefixes,
    room: Room,
    scorers: Scorers,
    nodes: Nodes,
    best: Ranking,
) -> None:
    """Offer each new prefix to `best`, unless a bound on its score shows that it has no place."""
    vocab, reach, floor = len(log_probs), NEG_INF, best.scores[-1]
    for slot in range(len(beam.last) - 1, -1, -1):
        bound = beam.acoustic[slot] + room.gained[slot] + nodes.highest[beam.node[slot]]
        room.reach[slot] = reach = max(reach, bound)
    count = 0
    for label in range(vocab):
        room.labels[count] = label
        count += label not in left_out and log_probs[label] + reach > floor
    for slot in range(len(beam.last)):
        gain, listed, count = nodes.gain[beam.node[slot]], count, 0
        reach, most = room.reach[slot], beam.acoustic[slot] + room.gained[slot]
        for index in range(listed):
            label = room.labels[count] = room.labels[index]
            count += log_probs[label] + reach > floor
            if most + log_probs[label] + gain[label] <= floor:
                continue
            score = _score_before(beam, slot, label) + log_probs[label] + room.gained[slot]
            if score + gain[label] > floor and not _is_in_beam(beam, room, slot, label):
                work_out(scorers, nodes, beam.node[slot], label)
                offer(best, _candidate(slot, label), score + gain[label])
                floor = best.scores[-1]


@kernel
def prune(
    log_probs: np.ndarray,
    blank: int,
    margin: float,
    beam: Prefixes,
    room: Room,
    scorers: Scorers,
    nodes: Nodes,
) -> None:
    """Leave the survivors in `room.kept`. With a `margin`, pruning looks at the scorers' keys."""
    width, vocab, shortlist = len(beam.last), len(log_probs), room.shortlist
    unbiased = blank
    if margin:
        unbiased = 0
        for label in range(vocab):
            unbiased = label if log_probs[label] > log_probs[unbiased] else unbiased
    fill(room.grown.scores, NEG_INF)
    best = room.grown if margin else room.kept
    grow(log_probs, (blank, unbiased), beam, room, scorers, nodes, best)
    if not margin:
        return
    count, part = 0, scorers.part[FIRST_LIST]
    # Each prefix as it stays, then each with the unbiased label, then the best that have grown.
    for index in range(4 * width):
        if index < width:
            slot, label, score = index, blank, room.stayed[index]
        elif index < 2 * width:
            slot, label = index - width, unbiased
            barred = label == blank or _is_in_beam(beam, room, slot, label)
            score = NEG_INF if barred else _score_before(beam, slot, label) + log_probs[label]
        elif best.scores[index - 2 * width] > NEG_INF:
            slot, label = _slot_and_token(best.ids[index - 2 * width])
            score = _score_before(beam, slot, label) + log_probs[label]
        else:
            break
        if score == NEG_INF:
            continue
        work_out(scorers, nodes, beam.node[slot], label)
        outcome = nodes.outcome[beam.node[slot], label]
        score += room.gained[slot] + total(outcome[:KEY])
        shortlist.ids[count], shortlist.keys[count] = _candidate(slot, label), outcome[KEY]
        shortlist.scores[count], shortlist.refunded[count] = score, score + outcome[CLOSING]
        biased = 0.0 if part == NONE else beam.parts[slot, part] + outcome[part]
        shortlist.unbiased[count] = score - biased
        count += score > NEG_INF
    diversify(shortlist, count, margin, room.kept)


@kernel
def commit(
    log_probs: np.ndarray,
    blank: int,
    old: Prefixes,
    new: Prefixes,
    room: Room,
    scorers: Scorers,
    nodes: Nodes,
    pool: Pool,
    pointers: Pointers,
    step: int,
    frames: tuple[int, int],
) -> None:
    """Write the survivors into `new`."""
    make_room(pool, old.node)
    for rank in range(len(new.last)):
        alive = room.kept.scores[rank] > NEG_INF
        slot, label = _slot_and_token(room.kept.ids[rank]) if alive else (0, blank)
        node, parent = old.node[slot], slot
        if label == blank:
            emitted, label = alive and room.source[slot] != NONE, old.last[slot]
            parent = room.source[slot] if emitted else slot
            new.hash[rank], new.parent_hash[rank] = old.hash[slot], old.parent_hash[slot]
            in_blank, in_label = room.in_blank[slot], room.in_label[slot]
            acoustic = room.stayed[slot]
            if emitted:
                work_out(scorers, nodes, old.node[parent], label)
        else:
            emitted, node = True, node_after(pool, scorers, nodes, node, label, blank)
            new.hash[rank], new.parent_hash[rank] = mix(old.hash[slot], label), old.hash[slot]
            in_label = acoustic = _score_before(old, slot, label) + log_probs[label]
            in_blank = NEG_INF
        if not alive:
            in_blank = in_label = acoustic = NEG_INF
        new.ends_in_blank[rank], new.ends_in_label[rank] = in_blank, in_label
        new.acoustic[rank], new.last[rank], new.node[rank] = acoustic, label, node
        gains = pointers.gains[step, rank]
        copy(nodes.outcome[old.node[parent], label if emitted else blank], gains)
        for part in range(len(gains)):
            new.parts[rank, part] = old.parts[parent, part] + gains[part]
        pointers.parent[step, rank] = parent
        pointers.token[step, rank] = label if emitted else NONE
        sounds = emitted or in_label > in_blank
        pointers.log_prob[step, rank] = log_probs[label if sounds else blank]
        pointers.start[step, rank], pointers.end[step, rank] = frames[0], frames[1] if sounds else 0
