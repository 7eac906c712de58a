"""Choosing among a beam's candidates: merging, halting and diverse pruning."""

import torch
from torch import Tensor

from asrdecode.core.scores import NEG_INF, mask_undefined, ranked
from asrdecode.scorers.scorer_set import Diversity


def first_slot_alive(batch: int, width: int, device: torch.device) -> Tensor:
    """Give the scores of a beam that holds the empty transcript alone."""
    scores = torch.full((batch, width), NEG_INF, device=device)
    scores[:, 0] = 0
    return scores


def leaders(keys: Tensor, scores: Tensor) -> Tensor:
    """Find the best candidate that has the same key as each one, `[batch, candidates]`."""
    by_score = ranked(scores)
    sorted_keys, by_key = keys.gather(1, by_score).sort(dim=1, stable=True)
    order = by_score.gather(1, by_key)
    group_start = torch.searchsorted(sorted_keys, sorted_keys)
    return torch.empty_like(order).scatter(1, order, order.gather(1, group_start))


def find(wanted: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Find where each wanted key is in its row of `keys`, and whether it is missing."""
    sorted_keys, order = keys.sort(dim=1)
    places = torch.searchsorted(sorted_keys, wanted).clamp_(max=keys.shape[1] - 1)
    return order.gather(1, places), sorted_keys.gather(1, places) != wanted


def is_leader(leader: Tensor) -> Tensor:
    """Whether each candidate is its own leader, given the result of `leaders`."""
    return leader == torch.arange(leader.shape[1], device=leader.device)


def merge(keys: Tensor, acoustic: Tensor, total: Tensor, rule: str) -> Tensor:
    """Merge candidates with equal keys into the best by `total`, and give the acoustic scores."""
    if rule == "none":
        return acoustic
    leader = leaders(keys, total)
    if rule == "logsumexp":
        share = (acoustic - acoustic.gather(1, leader)).exp().masked_fill(total == NEG_INF, 0)
        acoustic = acoustic + torch.zeros_like(share).scatter_add(1, leader, share).log()
    return acoustic.masked_fill(~is_leader(leader), NEG_INF)


def halt(acoustic: Tensor, parts: Tensor, stopped: Tensor) -> tuple[Tensor, Tensor]:
    """Give a beam's acoustic scores once a guard has `stopped` some of it, and whether it ends.

    A stopped hypothesis pays for no more audio, so it cannot compete with those that go on.
    It is dropped, unless it leads: then it alone stays.
    """
    leader = (acoustic + parts.sum(2)).argmax(1, keepdim=True)
    over = (stopped & (acoustic > NEG_INF)).gather(1, leader)
    dropped = (stopped | over).scatter(1, leader, False)
    return acoustic.masked_fill(dropped, NEG_INF), over


def diversified(scores: Tensor, diversity: Diversity, width: int, margin: float) -> Tensor:
    """Give priorities that keep a beam of `width` from filling with variants of one boosted word.

    The best candidate of each key comes first if it is within `margin` of the best of all. Two
    come before them all, to fall back on: the best once partial scores are refunded, and the best
    unbiased one, since a hypothesis can collect early what the right one collects later.
    """
    behind = scores - scores.amax(1, keepdim=True).nan_to_num(neginf=0)
    favoured = is_leader(leaders(diversity.keys, scores)) & (behind >= -margin)
    refunded, unbiased = scores + diversity.closing, mask_undefined(scores - diversity.gained)
    priority = behind + favoured * (margin + 1)
    for fallback in (refunded, unbiased)[: width - 1]:  # one slot is left for the best of all
        best, place = fallback.max(1, keepdim=True)
        first = torch.where(best > NEG_INF, margin + 2, priority.gather(1, place))
        priority = priority.scatter(1, place, first)
    return priority
