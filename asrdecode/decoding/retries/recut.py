"""The policy that decodes a piece of a long recording again in smaller parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from asrdecode.core.result import Attempt
from asrdecode.data.voice import FRAME_SECONDS
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.join import Piece, join
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Retry

_SHORTEST_PART = 1.5  # seconds
_LEEWAY = 0.5  # seconds by which a cut may move to find a pause


class Recut(Retry):
    """Cuts a piece in two at a gap in its text, up to `rounds` times over.

    A model that stops early or skips a sentence rarely does so again once that sentence starts or
    ends a clip. The parts replace the piece if they have more words and fewer faults.
    """

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        for division in self._divisions(attempts):
            for part in division:
                if isinstance(part, Clip):
                    return replace(attempts[0].request, clip=part, reason="recut")
        return None

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        whole = attempts[0]
        best = [whole]
        for division in self._divisions(attempts):
            parts = [part for part in division if isinstance(part, Attempt)]
            if len(parts) == len(division) and _word_count(parts) > _word_count(best):
                best = min(best, parts, key=_faults)
        if len(best) == 1:
            return whole
        pieces = [Piece(part.request.clip, part.result) for part in best]
        result = join(whole.request.clip, pieces, max(len(part.result.nbest) for part in best))
        sources = tuple(source for part in best for source in part.sources)
        return replace(whole, result=result, sources=sources)

    def _divisions(self, attempts: Sequence[Attempt]) -> Iterator[list[Attempt | Clip]]:
        """Yield each round's parts of the piece. One that is yet to be decoded is just a clip."""
        decoded = {_span(attempt.request.clip): attempt for attempt in attempts}
        division: list[Attempt | Clip] = [attempts[0]]
        for _ in range(self.rounds):
            coarser, division = division, []
            for part in coarser:
                halves = _halves(part) if isinstance(part, Attempt) else []
                division += [decoded.get(_span(half), half) for half in halves] or [part]
            yield division


def _span(clip: Clip) -> tuple[float, float]:
    return clip.start, clip.seconds


def _halves(attempt: Attempt) -> list[Clip]:
    """Cut a clip at that end of its longest gap which is nearer to its middle, if it has a gap."""
    clip, gaps = attempt.request.clip, attempt.result.gaps
    if not gaps or clip.cut_costs is None or clip.seconds < 2 * (_SHORTEST_PART + _LEEWAY):
        return []
    middle = clip.seconds / 2
    longest_gap = max(gaps, key=lambda gap: gap[1] - gap[0])
    aim, leeway = min(longest_gap, key=lambda edge: abs(edge - middle)), _LEEWAY
    if abs(aim - middle) > middle - _SHORTEST_PART - _LEEWAY:  # it is all gap
        aim, leeway = middle, middle - _SHORTEST_PART
    first, last = (
        round((clip.start + aim + side) / FRAME_SECONDS) - round(clip.start / FRAME_SECONDS)
        for side in (-leeway, leeway)
    )
    cut = (first + int(clip.cut_costs[first:last].argmin())) * FRAME_SECONDS
    return [clip.between(0, cut), clip.between(cut, clip.seconds)]


def _word_count(parts: Sequence[Attempt]) -> int:
    return sum(len(part.result.words) for part in parts)


def _faults(parts: Sequence[Attempt]) -> tuple[bool, float]:
    """Give whether a part loops, and the seconds of gaps. A loop fills a gap too, but is worse."""
    results = [part.result for part in parts]
    loops = any(result.nbest[0].truncated or "loop" in result.flags for result in results)
    return loops, sum(end - start for result in results for start, end in result.gaps)
