"""Cutting the loops that a guard has found, and searching on from the cuts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.detokenize import HIDDEN
from asrdecode.decoding.gaps import search_without_skips
from asrdecode.decoding.nbest import DecodeRequest, NBest, merged
from asrdecode.decoding.searcher import Searcher
from asrdecode.guards.base import Cut, Guard
from asrdecode.guards.pace import fits
from asrdecode.scorers.constraints import PrefixConstraint

_UNSURE = -1.0  # a mean log-probability, and the one at which openai-whisper falls back
_VARIED = 0.6  # the share of pairs of tokens that must differ. In speech, most of them do
_NEWS = 8  # pairs of tokens, which is more than a respelling of a true repeat brings


def search_guarded(
    searcher: Searcher, batch: EncodedBatch, requests: Sequence[DecodeRequest]
) -> list[NBest]:
    found, guard = search_without_skips(searcher, batch, requests), searcher.guard
    if guard is None:
        return found
    cuts: dict[frozenset[str], dict[int, Cut]] = defaultdict(dict)
    for at, whole in enumerate(found):
        found[at], cut = _cut(guard, whole)
        cut = cut or _doubt(guard, whole)
        if cut and _has_room_after(cut, whole, searcher):
            cuts[_feeders(whole, len(cut.removed))][at] = cut
    for feeders, group in cuts.items():
        if resumed := guard.resume_guard(list(group.values())):
            scorers = {name: x for name, x in searcher.scorers.items() if name not in feeders}
            scorers[HIDDEN] = PrefixConstraint([x.kept for x in group.values()], searcher.setup)
            eager = replace(searcher.engine, graphs=None)
            second = replace(searcher, scorers=scorers, guard=resumed, engine=eager)
            again = second.run(batch, [_request_after(found[at]) for at in group])
            for (at, cut), nbest in zip(group.items(), again, strict=True):
                found[at] = _decoded_on(found[at], nbest, cut)
    return found


def _cut(guard: Guard[Any], nbest: NBest) -> tuple[NBest, Cut | None]:
    """The list without what the guard takes back, and where its best hypothesis was cut."""
    kept, best = [], None
    for rank, each in enumerate(nbest.hypotheses):
        if each.stopped or each.truncated:
            text = nbest.text_of(each)
            tokens, log_probs = (
                [x.token for x in text.values()],
                [x.log_prob for x in text.values()],
            )
            count = max(guard.keep(tokens, log_probs, nbest.request.clip.seconds), 0)
            if count < len(tokens):
                each = replace(each.cut([*text][count]), stopped=True, truncated=False)
                best = best if rank else Cut(tokens[:count], tokens[count:])
        kept.append(each)
    return replace(nbest, hypotheses=merged(kept)), best


def _doubt(guard: Guard[Any], nbest: NBest) -> Cut | None:
    """Where the guard would cut a best hypothesis that ended by itself."""
    if not _ended(nbest):
        return None
    tokens = nbest.text
    count = max(guard.trust(tokens), 0)
    return Cut(tokens[:count], tokens[count:]) if count < len(tokens) else None


def _ended(nbest: NBest) -> bool:
    return bool(nbest.best and not (nbest.best.stopped or nbest.best.truncated))


def _has_room_after(cut: Cut, nbest: NBest, searcher: Searcher) -> bool:
    request = _request_after(nbest)
    has_steps = request.limit is None or request.limit > len(cut.kept)
    return has_steps and fits(cut.kept, searcher.setup.vocabulary, request.clip.seconds)


def _request_after(nbest: NBest) -> DecodeRequest:
    """For the search that goes on from a cut."""
    request = nbest.request
    if request.limit is None or request.budget is None:
        return request
    return request._replace(limit=min(request.limit, request.budget - nbest.steps))


def _feeders(nbest: NBest, removed: int) -> frozenset[str]:
    """The scorers that gained by a loop. With them, the next search would only find another."""
    gains = [each.gains for each in nbest.text_of(nbest.hypotheses[0]).values()][-removed:]
    return frozenset(name for at, name in enumerate(nbest.names) if sum(x[at] for x in gains) > 0)


def _decoded_on(first: NBest, second: NBest, cut: Cut) -> NBest:
    """The second search's hypotheses that ended by themselves if it helped, or else the first's."""
    ended = [replace(x, stopped=True) for x in second.hypotheses if not (x.stopped or x.truncated)]
    chosen = replace(second, hypotheses=ended) if _helped(first, second, cut) else first
    return replace(chosen, steps=first.steps + second.steps)


def _helped(first: NBest, second: NBest, cut: Cut) -> bool:
    """Where the model cannot make out the audio, what follows the cut is unsure, or is the loop
    again with variations. To replace a text that was only doubted, it must also hold new speech."""
    if not _ended(second):
        return False
    added = [*second.text_of(second.hypotheses[0]).values()][len(cut.kept) :]
    # The first is left out, since it pays for leaving the loop.
    if fmean([each.log_prob for each in added[1:]] or [0]) < _UNSURE:
        return False
    if len(set(pairwise(each.token for each in added))) < _VARIED * (len(added) - 1):
        return False
    before, after = (len(set(pairwise(each.text))) for each in (first, second))
    return not _ended(first) or after >= before + _NEWS
