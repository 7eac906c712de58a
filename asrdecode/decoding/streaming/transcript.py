"""The tokens of a live beam that have not been handed out, and handing them out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from asrdecode.core.hypothesis import Hypothesis, Word
from asrdecode.core.scores import NEG_INF
from asrdecode.decoding.confidence.evidence import EARLIER_WORDS
from asrdecode.decoding.detokenize import Detokenizer
from asrdecode.decoding.passes.rescoring import Rescoring
from asrdecode.search.backtrace import Emission, TokenHypothesis, Trellis


class Progress(NamedTuple):
    """Where a beam stands after a search."""

    trellis: Trellis | None  # of the steps since the last progress
    live: dict[int, TokenHypothesis]  # by slot: its scores so far, as if it ended here
    frames: list[int]  # the next that each slot reads, from the segment's start
    endpoint: str | None


class Transcript:
    """Holds one segment's hypotheses. It hands out whole words only, and no hotword in parts."""

    def __init__(self, detokenize: Detokenizer, names: Sequence[str], rescoring: Rescoring) -> None:
        """`names` are those of the scorers in the search."""
        self.detokenize, self.names, self.rescoring = detokenize, names, rescoring
        self.last_words: tuple[Word, ...] = ()  # that were handed out
        self._begin(0)

    def _begin(self, origin: int) -> None:
        self.origin = origin  # the frame at which the segment starts
        self.open: dict[int, list[Emission]] = {0: []}  # by live slot, what is not handed out
        self.paid: list[float] = []  # what has been handed out of each part of the score
        self.earlier: list[int] = []  # the tokens handed out, which only a rescorer needs again

    def extend(self, progress: Progress) -> None:
        """Add the latest steps to each live slot's tokens."""
        self.paid = self.paid or [0.0] * (1 + len(next(iter(progress.live.values())).parts))
        if trellis := progress.trellis:
            self.open = {slot: trellis.emissions(slot, self.open) for slot in progress.live}

    def settled(self, progress: Progress) -> tuple[Hypothesis, Hypothesis]:
        """Hand out the words that all hypotheses now share, with the rest of the best one."""
        shared = []
        for first, *others in zip(*self.open.values(), strict=False):
            if any(other != first for other in others):
                break
            shared.append(first)
        final = shared[: self.detokenize.last_seam([emission.token for emission in shared])]
        scores = ([emission.log_prob, *emission.gains] for emission in final)
        score = [sum(part) for part in zip(*scores, strict=True)] or [0.0] * len(self.paid)
        self.paid = [old + new for old, new in zip(self.paid, score, strict=True)]
        self.open = {slot: emissions[len(final) :] for slot, emissions in self.open.items()}
        if self.rescoring.rescorers:
            self.earlier += (emission.token for emission in final)
        best = max(self.open, key=lambda slot: progress.live[slot].rank)
        partial = self._rest(progress, best)
        return self._hand_out(TokenHypothesis(final, score[0], score[1:])), self._written(partial)

    def close(self, progress: Progress, seconds: float | None = None) -> tuple[Hypothesis, int]:
        """Hand out the rest of the segment's best hypothesis, with the frame at which it stops.

        No time is later than `seconds`.
        """
        slots = [slot for slot in self.open if progress.live[slot].rank > NEG_INF]
        rests = {slot: self._rest(progress, slot) for slot in slots}
        decode = self.detokenize.vocabulary.decode
        texts = [decode([*self.earlier, *rest.tokens]) for rest in rests.values()]
        rescored = dict(zip(slots, self.rescoring.scores(texts), strict=True))
        best = max(slots, key=lambda slot: rests[slot].rank + sum(rescored[slot].values()))
        final = self._hand_out(rests[best], seconds)
        final = replace(final, parts={**final.parts, **rescored[best]})
        self._begin(self.origin + progress.frames[best])
        return replace(final, looped=progress.endpoint == "loop"), progress.frames[best]

    def _rest(self, progress: Progress, slot: int) -> TokenHypothesis:
        """Give the tokens of a slot, and the share of its score, that are not handed out."""
        whole, (paid_acoustic, *paid_parts) = progress.live[slot], self.paid
        parts = [part - paid for part, paid in zip(whole.parts, paid_parts, strict=True)]
        return TokenHypothesis(self.open[slot], whole.acoustic - paid_acoustic, parts, whole.rank)

    def _hand_out(self, path: TokenHypothesis, latest: float | None = None) -> Hypothesis:
        final = self._written(path, latest)
        self.last_words = (*self.last_words, *final.words)[-EARLIER_WORDS:]
        return final

    def _written(self, path: TokenHypothesis, latest: float | None = None) -> Hypothesis:
        """Write a path as text, with times from the stream's start."""
        origin = self.origin
        frames = [(origin + emission.start, origin + emission.end) for emission in path.emissions]
        return self.detokenize(path.timed(frames), self.names, latest, self.last_words)
