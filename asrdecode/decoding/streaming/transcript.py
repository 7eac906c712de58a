"""The tokens of a stream's hypotheses that have not been handed out, and handing them out."""

from collections.abc import Sequence
from dataclasses import replace

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.scores import NEG_INF
from asrdecode.decoding.detokenize import Detokenizer
from asrdecode.decoding.passes.rescoring import Rescoring
from asrdecode.decoding.streaming.beams import Progress
from asrdecode.search.backtrace import Emission, TokenHypothesis


class Transcript:
    """Of one segment at a time. Only whole words are handed out, and no hotword in two parts."""

    def __init__(self, detokenize: Detokenizer, names: Sequence[str], rescoring: Rescoring) -> None:
        """`names` are those of the scorers in the search."""
        self.detokenize, self.names, self.vocabulary = detokenize, names, detokenize.vocabulary
        self.rescoring = rescoring
        self._begin(0)

    def _begin(self, origin: int) -> None:
        self.origin = origin
        self.open: dict[int, list[Emission]] = {0: []}  # by live slot
        self.paid: list[float] = []  # of each part of the score, with what was handed out
        self.earlier: list[int] = []  # tokens handed out, which only a rescorer needs again

    def extend(self, progress: Progress) -> None:
        self.paid = self.paid or [0.0] * (1 + len(next(iter(progress.live.values())).parts))
        if trellis := progress.trellis:
            self.open = {slot: trellis.emissions(slot, self.open) for slot in progress.live}

    def settled(self, progress: Progress) -> tuple[Hypothesis, Hypothesis]:
        """The words that all hypotheses now share, and the rest of the best one."""
        first, *others = self.open.values()
        shared = 0
        for column in zip(first, *others, strict=False):
            if any(each != column[0] for each in column):
                break
            shared += 1
        words = first[: self.detokenize.last_seam([each.token for each in first[:shared]])]
        score = [sum(x) for x in zip(*([x.log_prob, *x.gains] for x in words), strict=True)]
        score = score or [0.0] * len(self.paid)
        self.paid = [old + new for old, new in zip(self.paid, score, strict=True)]
        self.open = {slot: written[len(words) :] for slot, written in self.open.items()}
        if self.rescoring.rescorers:
            self.earlier += (each.token for each in words)
        best = max(self.open, key=lambda slot: progress.live[slot].rank)
        final = TokenHypothesis(words, score[0], score[1:])
        return self._written(final), self._written(self._rest(progress, best))

    def close(self, progress: Progress, seconds: float | None = None) -> tuple[Hypothesis, int]:
        """The rest of the segment's best hypothesis, and the frame at which it stops.

        No time is later than `seconds`.
        """
        slots = [slot for slot in self.open if progress.live[slot].rank > NEG_INF]
        rests = [self._rest(progress, slot) for slot in slots]
        texts = [self.vocabulary.decode([*self.earlier, *rest.tokens]) for rest in rests]
        best, chosen, parts = max(
            zip(slots, rests, self.rescoring.scores(texts), strict=True),
            key=lambda scored: scored[1].rank + sum(scored[2].values()),
        )
        rest = self._written(chosen, seconds)
        rest = replace(rest, parts={**rest.parts, **parts})
        self._begin(self.origin + progress.frames[best])
        return replace(rest, looped=progress.endpoint == "loop"), progress.frames[best]

    def _rest(self, progress: Progress, slot: int) -> TokenHypothesis:
        """What a slot has not handed out, with the part of its score that has not been either."""
        whole, (acoustic, *paid) = progress.live[slot], self.paid
        parts = [x - y for x, y in zip(whole.parts, paid, strict=True)]
        return TokenHypothesis(self.open[slot], whole.acoustic - acoustic, parts, whole.rank)

    def _written(self, found: TokenHypothesis, latest: float | None = None) -> Hypothesis:
        frames = [(self.origin + x.start, self.origin + x.end) for x in found.emissions]
        return self.detokenize(found.timed(frames), self.names, latest)
