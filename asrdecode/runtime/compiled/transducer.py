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
    """What the kernels need of the strategy, the model and the speech bonus."""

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
    """The hypotheses of a batch. The constants above name the columns."""

    ints: np.ndarray  # [batch, slots, 4]: node, hash, frame and symbols
    floats: np.ndarray  # [batch, slots, 4 + parts]: acoustic, covered, clock, late and the parts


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
        by_candidate = *np.zeros((5, size), np.int64), *np.zeros((4, size), np.float32)
        rankings = Ranking.of(width), Ranking.of(width), Shortlist.of(size)
        return cls._make((*by_candidate, hash_table(size), np.zeros(2 * width, bool), *rankings))


@inlined
def _speech_gain(settings: Settings, utterance: int, frame: int, covered: float) -> float:
    """Give the weighted speech bonus of a token on this frame."""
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
    for rank in range(len(best.ids)):
        if unbiased == blank or unbiased == best.ids[rank] and best.scores[rank] > NEG_INF:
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
        ints, floats, row = beams.ints[utterance, slot], beams.floats[utterance, slot], rows[slot]
        if floats[ACOUSTIC] == NEG_INF:
            continue
        unbiased, gained = NONE, total(floats[PARTS:])
        if row != NONE:
            unbiased = _best_tokens(log_probs[row], blank, ints[NODE], scorers, nodes, room.tokens)
        speech = _speech_gain(settings, utterance, ints[FRAME], floats[COVERED])
        for rank in range(-1, 0 if row == NONE else width + 1):
            token = blank if rank < 0 else unbiased if rank == width else room.tokens.ids[rank]
            if token == NONE or 0 <= rank < width and room.tokens.scores[rank] == NEG_INF:
                continue
            hashed = ints[HASH] if rank < 0 else mix(ints[HASH], token)
            gain = 0.0 if rank < 0 else nodes.gain[ints[NODE], token] + speech
            for choice in range(1 if row == NONE else len(settings.durations)):
                log_prob, acoustic, jump = np.float32(0), floats[ACOUSTIC], 0
                duration = settings.durations[choice]
                stays = rank >= 0 and duration == 0 and ints[SYMBOLS] + 1 < settings.max_symbols
                if row != NONE:
                    log_prob, jump = log_probs[row, token], 0 if stays else max(duration, 1)
                    acoustic = acoustic + log_prob + duration_log_probs[row, choice]
                frame, symbols = ints[FRAME] + jump, ints[SYMBOLS] + 1 if stays else 0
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
    for index in range(count):
        place = place_of(room.leaders, room.future, room.future[index])
        leader, room.share[index] = room.leaders[place], 1
        if leader == NONE or acoustic[index] + gained[index] > acoustic[leader] + gained[leader]:
            room.leaders[place] = index
    for index in range(count):
        leader = room.leaders[place_of(room.leaders, room.future, room.future[index])]
        if leader != index:
            room.share[leader] += math.exp(acoustic[index] - acoustic[leader])
            acoustic[index] = NEG_INF
    if rule == LOGSUMEXP:
        for index in range(count):
            if room.share[index] != 1:
                acoustic[index] += math.log(room.share[index])


@kernel
def prune(
    count: int, utterance: int, margin: float, beams: Beams, room: Room, part: int, nodes: Nodes
) -> None:
    """Leave the survivors in `room.kept`. With a `margin`, keys count. `part` is the hotwords'."""
    shortlist, listed = room.shortlist, 0
    fill(room.kept.scores, NEG_INF)
    for index in range(count):
        score, slot = room.acoustic[index] + room.gained[index], room.parent[index]
        if not margin:
            offer(room.kept, index, score)
        elif score > NEG_INF:
            outcome = nodes.outcome[beams.ints[utterance, slot, NODE], room.token[index]]
            shortlist.ids[listed], shortlist.keys[listed] = index, outcome[KEY]
            shortlist.scores[listed], shortlist.refunded[listed] = score, score + outcome[CLOSING]
            biased = beams.floats[utterance, slot, PARTS + part] + outcome[part]
            shortlist.unbiased[listed] = score if part == NONE else score - biased
            listed += 1
    if margin:
        diversify(shortlist, listed, margin, room.kept)


@inlined
def _node_with(hashed: int, slots: np.ndarray) -> int:
    """Find the node of the text with this hash among the slots, or NONE."""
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
    """Write the survivors into `new`, and give the number of new texts among them.

    Each new text adds its parent's node, its token and its own node to `to_predict`.
    """
    before, first, free, added = old.ints[utterance], len(room.busy) * utterance, 0, 0
    fill(room.busy, False)
    for slot in range(len(before)):
        room.busy[before[slot, NODE] - first] = True
    for slot in range(len(before)):
        alive, chosen = room.kept.scores[slot] > NEG_INF, room.kept.ids[slot]
        parent, token = (room.parent[chosen], room.token[chosen]) if alive else (0, settings.blank)
        place = utterance, slot
        ints, floats = new.ints[place], new.floats[place]
        copy(before[parent], ints)
        copy(old.floats[utterance, parent], floats)
        node, start, gains = ints[NODE], ints[FRAME], pointers.gains[place]
        copy(nodes.outcome[node, token], gains)
        floats[ACOUSTIC] = room.acoustic[chosen] if alive else NEG_INF
        if alive:
            ints[FRAME], ints[SYMBOLS] = room.frame[chosen], room.symbols[chosen]
        pointers.parent[place], pointers.start[place] = parent, start
        pointers.token[place], pointers.end[place] = NONE, 0
        pointers.log_prob[place] = room.log_prob[chosen]
        if token == settings.blank:
            continue

        pointers.token[place], pointers.end[place] = token, max(ints[FRAME], start + 1)
        ints[HASH] = mix(ints[HASH], token)
        ints[NODE] = max(
            _node_with(ints[HASH], before), _node_with(ints[HASH], new.ints[utterance, :slot])
        )
        if ints[NODE] == NONE:
            while room.busy[free]:
                free += 1
            ints[NODE], room.busy[free] = first + free, True
            advance(scorers, nodes, node, token, ints[NODE])
            open_node(scorers, nodes, ints[NODE], settings.blank)
            guard.extend_tail(watch, node, token, ints[NODE])
            to_predict[added, 0], to_predict[added, 1] = node, token
            to_predict[added, 2] = ints[NODE]
            added += 1
        if settings.speech_part != NONE:
            gains[settings.speech_part] = _speech_gain(settings, utterance, start, floats[COVERED])
            floats[COVERED] = settings.heard[utterance, start % settings.heard.shape[1]]
        if len(watch.least):
            seconds = start * settings.frame_seconds
            floats[CLOCK], floats[LATE] = guard.after(watch, floats[CLOCK], token, seconds)
        for part in range(len(gains)):
            floats[PARTS + part] += gains[part]
    return added


@kernel
def halt(utterance: int, limit: int, beams: Beams, watch: Watch, stopped: np.ndarray) -> None:
    """Drop the hypotheses that the guard stops, or end the search if the leader is one of them."""
    ints, floats, leader, best = beams.ints[utterance], beams.floats[utterance], 0, NEG_INF
    for slot in range(len(ints)):
        stopped[slot] = guard.stops(watch, utterance, ints[slot, NODE], floats[slot, LATE])
        score = floats[slot, ACOUSTIC] + total(floats[slot, PARTS:])
        if score > best:
            leader, best = slot, score
    for slot in range(len(ints)):
        if slot != leader and (stopped[slot] or stopped[leader]):
            floats[slot, ACOUSTIC] = NEG_INF
        if stopped[leader]:
            ints[slot, FRAME] = limit
