"""The policies that decode a clip again in smaller parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from asrdecode.core.result import Attempt
from asrdecode.data.voice import FRAME_SECONDS, has_quiet_voice
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.cuts import STEP_DB, costs_of_cuts, cut_at_levels
from asrdecode.decoding.join import Piece, join
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Retry

_SHORTEST_PART = 1.5  # seconds
_LEEWAY = 0.5  # seconds by which a cut may move to find a pause
_SURE_LOG_PROB = -0.05  # a token's mean, above which a text holds no misheard sentence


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
        return whole if len(best) == 1 else _joined(whole, best)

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


class SplitLevels(Retry):
    """Decodes a short clip again in parts, if it has speech that is far quieter than the rest.

    A long recording is cut there from the start. A clip is looked at only if its text has a gap or
    is unsure, so clear speech costs nothing.
    """

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        pending = _level_parts(attempts[0])[len(attempts) - 1 :]
        return replace(attempts[0].request, clip=pending[0], reason="recut") if pending else None

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        whole, *parts = attempts
        if not parts or len(parts) < len(_level_parts(whole)):
            return whole
        return _joined(whole, parts)


def _level_parts(attempt: Attempt) -> list[Clip]:
    """Give the parts of a clip that each have one level, or none if it is to stay whole."""
    request, result, clip = attempt.request, attempt.result, attempt.request.clip
    is_piece = clip.known_voice is not None or request.prompt.timestamps
    is_one_text = request.prefix or result.unconstrained is not None  # as a grammar's sentence is
    if is_piece or is_one_text or (not result.gaps and attempt.mean_log_prob > _SURE_LOG_PROB):
        return []
    if (energy := clip.energy) is None or not has_quiet_voice(clip.utterance, energy, STEP_DB):
        return []
    cut_costs = costs_of_cuts(clip.voice, energy)
    spans = [*cut_at_levels(clip.voice, energy, cut_costs, 0, len(energy))]
    if len(spans) == 1:
        return []
    times = [*(start * FRAME_SECONDS for start, _ in spans), clip.seconds]
    return [clip.between(start, end) for start, end in pairwise(times)]


def _joined(whole: Attempt, parts: Sequence[Attempt]) -> Attempt:
    """Give an attempt whose result is made of those of its parts."""
    pieces = [Piece(part.request.clip, part.result) for part in parts]
    result = join(whole.request.clip, pieces, max(len(part.result.nbest) for part in parts))
    result = replace(result, language_prob=whole.result.language_prob)  # the parts were told it
    sources = tuple(source for part in parts for source in part.sources)
    return replace(whole, result=result, sources=sources)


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
