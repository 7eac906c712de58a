"""Choosing among candidates: hashes, merging, top-k and diverse pruning."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

NEG_INF = -math.inf  # the score of an empty slot or an impossible candidate


def mask_undefined(scores: Tensor) -> Tensor:
    """Turn NaN and +inf into NEG_INF, in place, since top-k would put them first.

    They come from a barred token under a negative weight, or a gain made from a probability of 0.
    """
    return scores.nan_to_num_(NEG_INF, NEG_INF, NEG_INF)


def mix(hashes: Tensor, values: Tensor) -> Tensor:
    """Extend running 64-bit hashes. The products are meant to wrap around."""
    mixed = (hashes + values + 1) * 0x2545F4914F6CDD1D
    return mixed ^ (mixed >> 29)


def first_slot_alive(batch: int, beam: int, device: torch.device) -> Tensor:
    """The scores of a beam that holds the empty transcript alone."""
    scores = torch.full((batch, beam), NEG_INF, device=device)
    scores[:, 0] = 0
    return scores


def top_columns(scores: Tensor, count: int, block: int = 64) -> tuple[Tensor, Tensor]:
    """`scores.topk(count)` for `[rows, columns]`, faster where there are many columns.

    The best columns lie in the blocks with the best maxima, and a maximum is vectorised where
    top-k and argmax are not. With a `count` of 1 it is the first of equals, as from argmax.
    """

    def top(values: Tensor) -> tuple[Tensor, Tensor]:
        return values.max(1, keepdim=True) if count == 1 else values.topk(count)

    rows, columns = scores.shape
    if columns < 8 * count * block:
        return top(scores)
    whole = columns - columns % block
    blocks = top(scores[:, :whole].unflatten(1, (-1, block)).amax(2))[1]
    offsets = torch.arange(block, device=scores.device)
    rest = torch.arange(whole, columns, device=scores.device).expand(rows, -1)
    shortlist = torch.cat([(blocks[:, :, None] * block + offsets).flatten(1), rest], 1)
    best, places = top(scores.gather(1, shortlist))
    return best, shortlist.gather(1, places)


def ranked(scores: Tensor) -> Tensor:
    """Candidates from best to worst; of equals, the earlier comes first."""
    return scores.argsort(dim=1, descending=True, stable=True)


def leaders(keys: Tensor, scores: Tensor) -> Tensor:
    """For each candidate, `[batch, candidates]`, the best candidate that has its key."""
    by_score = ranked(scores)
    sorted_keys, by_key = keys.gather(1, by_score).sort(dim=1, stable=True)
    order = by_score.gather(1, by_key)
    group_start = torch.searchsorted(sorted_keys, sorted_keys)
    return torch.empty_like(order).scatter(1, order, order.gather(1, group_start))


def find(wanted: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Where each wanted key is in its row of `keys`, and whether it is missing."""
    sorted_keys, order = keys.sort(dim=1)
    places = torch.searchsorted(sorted_keys, wanted).clamp_(max=keys.shape[1] - 1)
    return order.gather(1, places), sorted_keys.gather(1, places) != wanted


def is_leader(leader: Tensor) -> Tensor:
    return leader == torch.arange(leader.shape[1], device=leader.device)


def merge(keys: Tensor, acoustic: Tensor, total: Tensor, rule: str) -> Tensor:
    """Acoustic scores once candidates with equal keys have merged into the best by `total`."""
    if rule == "none":
        return acoustic
    leader = leaders(keys, total)
    if rule == "logsumexp":
        share = (acoustic - acoustic.gather(1, leader)).exp().masked_fill(total == NEG_INF, 0)
        acoustic = acoustic + torch.zeros_like(share).scatter_add(1, leader, share).log()
    return acoustic.masked_fill(~is_leader(leader), NEG_INF)


def halt(acoustic: Tensor, parts: Tensor, stopped: Tensor) -> tuple[Tensor, Tensor]:
    """A beam's acoustic scores once a guard has `stopped` some of it, and whether its search ends.

    A stopped hypothesis pays for no more audio, so it cannot compete with those that go on.
    It is dropped, unless it leads: then it alone stays.
    """
    leader = (acoustic + parts.sum(2)).argmax(1, keepdim=True)
    over = (stopped & (acoustic > NEG_INF)).gather(1, leader)
    dropped = (stopped | over).scatter(1, leader, False)
    return acoustic.masked_fill(dropped, NEG_INF), over


class Diversity(NamedTuple):
    """What the scorers that have keys say of each candidate, `[batch, candidates]`."""

    keys: Tensor
    gained: Tensor  # their gains so far
    closing: Tensor  # their gain if its transcript ended here


def prune(scores: Tensor, beam: int, diversity: Diversity | None, margin: float) -> Tensor:
    """The candidates to keep, `[batch, beam]`.

    With keys, the best candidate of each key comes first if it is within `margin` of the best of
    all. Otherwise hypotheses that a scorer has lifted for the same reason would fill the beam.
    Two come before them all, to fall back on: the best once unearned gains are taken back, and
    the best without any, since a hypothesis can collect early what the right one collects later.
    """
    if diversity is not None and margin > 0:
        behind = scores - scores.amax(1, keepdim=True).nan_to_num(neginf=0)
        favoured = is_leader(leaders(diversity.keys, scores)) & (behind >= -margin)
        settled, plain = scores + diversity.closing, mask_undefined(scores - diversity.gained)
        scores = behind + favoured * (margin + 1)
        for fallback in (settled, plain)[: beam - 1]:  # one slot is left for the best of all
            best, place = fallback.max(1, keepdim=True)
            first = torch.where(best > NEG_INF, margin + 2, scores.gather(1, place))
            scores = scores.scatter(1, place, first)
    return ranked(scores)[:, :beam]
