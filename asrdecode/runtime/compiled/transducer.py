"""`search/transducer.TransducerBeam`, for one utterance, less the calls of the network.

Hypotheses with the same text share a node, which holds the scorers' states and names a row of the
predictor's. Utterance `u` has the nodes from `2 * width * u` on.
"""

import math
from typing import NamedTuple

import numpy as np

from asrdecode.runtime.compiled import guard
from asrdecode.runtime.compiled.guard import Watch
from asrdecode.runtime.compiled.kernels import (
    NEG_INF,
    NONE,
    Pointers,
    Ranking,
    copy,
    fill,
    hash_table,
    highest,
    highest_sum,
    inlined,
    kernel,
    mix,
    offer,
    place_of,
    total,
)
from asrdecode.runtime.compiled.pruning import Shortlist, diversify
from asrdecode.runtime.compiled.scorers import (
    CLOSING,
    KEY,
    Nodes,
    Scorers,
    advance,
    has_keys,
    open_node,
    work_out,
)
from asrdecode.scorers.speech import REACH_SECONDS

MERGES = ("none", "max", "logsumexp")
NO_MERGE, _, LOGSUMEXP = range(3)
NODE, HASH, FRAME, SYMBOLS = range(4)
ACOUSTIC, COVERED, CLOCK, LATE, PARTS = range(5)
_BLOCK = 128  # tokens that are passed over at once if none of them can matter


class Settings(NamedTuple):
    blank: int
    max_symbols: int
    merge: int
    margin: float
    frame_seconds: float
    durations: np.ndarray
    speech_part: int  # or NONE
    speech_weight: float
    heard: np.ndarray  # [batch, time]


class Beams(NamedTuple):
    whole: np.ndarray  # [batch, slots, 4]: node, hash, frame and symbols
    real: np.ndarray  # [batch, slots, 4 + parts]: acoustic, covered, clock, late and the parts


class Room(NamedTuple):
    """What a step works in. Arrays have an item for each candidate."""

    parent: np.ndarray
    token: np.ndarray
    frame: np.ndarray
    symbols: np.ndarray
    future: np.ndarray
    log_prob: np.ndarray
    acoustic: np.ndarray
    gained: np.ndarray
    share: np.ndarray  # of a leader: its merged paths' probability over its own
    leaders: np.ndarray  # a hash table
    busy: np.ndarray  # [nodes of an utterance]
    tokens: Ranking
    kept: Ranking
    shortlist: Shortlist

    @classmethod
    def of(cls, width: int, durations: int) -> "Room":
        size = width * (width + 2) * durations
        each = *np.zeros((5, size), np.int64), *np.zeros((4, size), np.float32)
        rankings = Ranking.of(width), Ranking.of(width), Shortlist.of(size)
        return cls._make((*each, hash_table(size), np.zeros(2 * width, bool), *rankings))


@inlined
def _speech_gain(settings: Settings, utterance: int, frame: int, covered: float) -> float:
    if settings.speech_part == NONE:
        return 0.0
    heard = settings.heard[utterance, frame % settings.heard.shape[1]]
    return settings.speech_weight * min(max(heard - covered, 0), REACH_SECONDS)


@kernel
def _best_tokens(
    log_probs: np.ndarray, blank: int, node: int, scorers: Scorers, nodes: Nodes, best: Ranking
) -> int:
    """Rank the tokens with their gains. It gives the unbiased one if that must be offered too."""
    fill(best.scores, NEG_INF)
    gain, floor, vocab = nodes.gain[node], NEG_INF, len(log_probs)
    unbiased, most = 0, log_probs[0]
    for first in range(0, vocab, _BLOCK):
        end = min(first + _BLOCK, vocab)
        block = log_probs[first:end]
        if highest_sum(block, gain[first:end]) <= floor and highest(block) <= most:
            continue
        for token in range(first, end):
            if log_probs[token] > most:
                unbiased, most = token, log_probs[token]
            if log_probs[token] + gain[token] > floor and token != blank:
                work_out(scorers, nodes, node, token)
                offer(best, token, log_probs[token] + gain[token])
                floor = best.scores[-1]
    if not has_keys(scorers) or len(best.ids) == 1:
        return NONE
    for at in range(len(best.ids)):
        if unbiased == blank or unbiased == best.ids[at] and best.scores[at] > NEG_INF:
            return NONE
    work_out(scorers, nodes, node, unbiased)
    return unbiased if nodes.gain[node, unbiased] > NEG_INF else NONE


@kernel
def expand(
    log_probs: np.ndarray,
    duration_log_probs: np.ndarray,
    rows: np.ndarray,
    utterance: int,
    settings: Settings,
    beams: Beams,
    room: Room,
    scorers: Scorers,
    nodes: Nodes,
) -> int:
    """List the candidates, and count them. `rows` has each slot's row of the joint's output, or
    NONE for one that waits."""
    count, blank, width = 0, settings.blank, len(rows)
    for slot in range(width):
        own, real, row = beams.whole[utterance, slot], beams.real[utterance, slot], rows[slot]
        if real[ACOUSTIC] == NEG_INF:
            continue
        unbiased, gained = NONE, total(real[PARTS:])
        if row != NONE:
            unbiased = _best_tokens(log_probs[row], blank, own[NODE], scorers, nodes, room.tokens)
        speech = _speech_gain(settings, utterance, own[FRAME], real[COVERED])
        for rank in range(-1, 0 if row == NONE else width + 1):
            token = blank if rank < 0 else unbiased if rank == width else room.tokens.ids[rank]
            if token == NONE or 0 <= rank < width and room.tokens.scores[rank] == NEG_INF:
                continue
            hashed = own[HASH] if rank < 0 else mix(own[HASH], token)
            gain = 0.0 if rank < 0 else nodes.gain[own[NODE], token] + speech
            for at in range(1 if row == NONE else len(settings.durations)):
                log_prob, acoustic, jump = np.float32(0), real[ACOUSTIC], 0
                duration = settings.durations[at]
                stays = rank >= 0 and duration == 0 and own[SYMBOLS] + 1 < settings.max_symbols
                if row != NONE:
                    log_prob, jump = log_probs[row, token], 0 if stays else max(duration, 1)
                    acoustic = acoustic + log_prob + duration_log_probs[row, at]
                frame, symbols = own[FRAME] + jump, own[SYMBOLS] + 1 if stays else 0
                room.parent[count], room.token[count], room.log_prob[count] = slot, token, log_prob
                room.frame[count], room.symbols[count] = frame, symbols
                room.future[count] = mix(hashed, frame * settings.max_symbols + symbols)
                room.acoustic[count] = acoustic
                room.gained[count] = gained + gain
                count += acoustic > NEG_INF
    return count


@kernel
def merge(room: Room, count: int, rule: int) -> None:
    """Candidates with the same future merge into the best of them."""
    if rule == NO_MERGE:
        return
    acoustic, gained = room.acoustic, room.gained
    fill(room.leaders, NONE)
    for at in range(count):
        place = place_of(room.leaders, room.future, room.future[at])
        leader, room.share[at] = room.leaders[place], 1
        if leader == NONE or acoustic[at] + gained[at] > acoustic[leader] + gained[leader]:
            room.leaders[place] = at
    for at in range(count):
        leader = room.leaders[place_of(room.leaders, room.future, room.future[at])]
        if leader != at:
            room.share[leader] += math.exp(acoustic[at] - acoustic[leader])
            acoustic[at] = NEG_INF
    for at in range(count if rule == LOGSUMEXP else 0):
        if room.share[at] != 1:
            acoustic[at] += math.log(room.share[at])


@kernel
def prune(
    count: int, utterance: int, margin: float, beams: Beams, room: Room, part: int, nodes: Nodes
) -> None:
    """Leave the survivors in `room.kept`. With a `margin`, keys count. `part` is the hotwords'."""
    found, listed = room.shortlist, 0
    fill(room.kept.scores, NEG_INF)
    for at in range(count):
        score, slot = room.acoustic[at] + room.gained[at], room.parent[at]
        if not margin:
            offer(room.kept, at, score)
        elif score > NEG_INF:
            outcome = nodes.outcome[beams.whole[utterance, slot, NODE], room.token[at]]
            found.ids[listed], found.keys[listed] = at, outcome[KEY]
            found.scores[listed], found.refunded[listed] = score, score + outcome[CLOSING]
            biased = beams.real[utterance, slot, PARTS + part] + outcome[part]
            found.unbiased[listed] = score if part == NONE else score - biased
            listed += 1
    if margin:
        diversify(found, listed, margin, room.kept)


@inlined
def _node_with(hashed: int, slots: np.ndarray) -> int:
    for slot in range(len(slots)):
        if slots[slot, HASH] == hashed:
            return slots[slot, NODE]
    return NONE


@kernel
def commit(
    utterance: int,
    settings: Settings,
    old: Beams,
    new: Beams,
    room: Room,
    scorers: Scorers,
    nodes: Nodes,
    watch: Watch,
    pointers: Pointers,
    to_predict: np.ndarray,
) -> int:
    """Write the survivors into `new`. Each new text adds its parent's node, its token and its own
    node to `to_predict`, and their number is given."""
    before, first, free, added = old.whole[utterance], len(room.busy) * utterance, 0, 0
    fill(room.busy, False)
    for slot in range(len(before)):
        room.busy[before[slot, NODE] - first] = True
    for slot in range(len(before)):
        alive, at = room.kept.scores[slot] > NEG_INF, room.kept.ids[slot]
        parent, token = (room.parent[at], room.token[at]) if alive else (0, settings.blank)
        own, real, place = new.whole[utterance, slot], new.real[utterance, slot], (utterance, slot)
        copy(before[parent], own)
        copy(old.real[utterance, parent], real)
        node, start, gains = own[NODE], own[FRAME], pointers.gains[place]
        copy(nodes.outcome[node, token], gains)
        real[ACOUSTIC] = room.acoustic[at] if alive else NEG_INF
        if alive:
            own[FRAME], own[SYMBOLS] = room.frame[at], room.symbols[at]
        pointers.parent[place], pointers.start[place] = parent, start
        pointers.token[place], pointers.log_prob[place], pointers.end[place] = (
            NONE,
            room.log_prob[at],
            0,
        )
        if token == settings.blank:
            continue

        pointers.token[place], pointers.end[place] = token, max(own[FRAME], start + 1)
        own[HASH] = mix(own[HASH], token)
        own[NODE] = max(
            _node_with(own[HASH], before), _node_with(own[HASH], new.whole[utterance, :slot])
        )
        if own[NODE] == NONE:
            while room.busy[free]:
                free += 1
            own[NODE], room.busy[free] = first + free, True
            advance(scorers, nodes, node, token, own[NODE])
            open_node(scorers, nodes, own[NODE], settings.blank)
            guard.extend_tail(watch, node, token, own[NODE])
            to_predict[added, 0], to_predict[added, 1], to_predict[added, 2] = (
                node,
                token,
                own[NODE],
            )
            added += 1
        if settings.speech_part != NONE:
            gains[settings.speech_part] = _speech_gain(settings, utterance, start, real[COVERED])
            real[COVERED] = settings.heard[utterance, start % settings.heard.shape[1]]
        if len(watch.least):
            real[CLOCK], real[LATE] = guard.after(
                watch, real[CLOCK], token, start * settings.frame_seconds
            )
        for part in range(len(gains)):
            real[PARTS + part] += gains[part]
    return added


@kernel
def halt(utterance: int, limit: int, beams: Beams, watch: Watch, stopped: np.ndarray) -> None:
    """Drop the hypotheses that the guard stops, or end the search if the leader is one of them."""
    whole, real, leader, best = beams.whole[utterance], beams.real[utterance], 0, NEG_INF
    for slot in range(len(whole)):
        stopped[slot] = guard.stops(watch, utterance, whole[slot, NODE], real[slot, LATE])
        score = real[slot, ACOUSTIC] + total(real[slot, PARTS:])
        if score > best:
            leader, best = slot, score
    for slot in range(len(whole)):
        if slot != leader and (stopped[slot] or stopped[leader]):
            real[slot, ACOUSTIC] = NEG_INF
        if stopped[leader]:
            whole[slot, FRAME] = limit
