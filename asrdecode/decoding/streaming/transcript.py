"""The tokens of a stream's hypotheses that have not been handed out, and handing them out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from asrdecode.core.hypothesis import WORD, Hypothesis, in_seconds
from asrdecode.core.script import join_words
from asrdecode.decoding.searcher import Searcher
from asrdecode.decoding.streaming.beams import Progress
from asrdecode.scorers.base import Rescorer
from asrdecode.search.backtrace import NO_TOKEN, TokenHypothesis
from asrdecode.search.pruning import NEG_INF


class Written(NamedTuple):
    token: int
    log_prob: float
    gains: list[float]
    start: int  # frames, from the segment's start
    end: int


class Transcript:
    """Of one segment at a time. Only whole words are handed out, and no hotword in two parts."""

    def __init__(self, searcher: Searcher, names: Sequence[str], hotwords: Sequence[str]) -> None:
        """`names` are those of the scorers in the search."""
        self.searcher, self.names, self.spellers = searcher, names, searcher.spellers(hotwords)
        self.vocabulary = searcher.setup.vocabulary
        self.rescorers: list[Rescorer] = list(searcher.active(Rescorer).values())
        self._begin(0)

    def _begin(self, origin: int) -> None:
        self.origin = origin
        self.open: dict[int, list[Written]] = {0: []}  # by live slot
        self.paid: list[float] = []  # of each part of the score, with what was handed out
        self.earlier: list[int] = []  # tokens handed out, which only a rescorer needs again

    def extend(self, progress: Progress) -> None:
        self.paid = self.paid or [0.0] * len(progress.scores[0])
        if progress.moves is not None:
            parents, *moves = (field.tolist() for field in progress.moves)
            live = (slot for slot, alive in enumerate(progress.alive) if alive)
            self.open = {slot: self._traced(slot, parents, moves) for slot in live}

    def _traced(self, slot: int, parents: list[list[int]], moves: list[Any]) -> list[Written]:
        """`moves` has a `[steps][slots]` list for each field of `Written`."""
        taken = []
        for step in reversed(range(len(parents))):
            if (move := Written(*(field[step][slot] for field in moves))).end:
                taken.append(move)
            slot = parents[step][slot]
        written = list(self.open[slot])
        for move in reversed(taken):
            if move.token != NO_TOKEN:
                written.append(move)
            elif written:  # a CTC label that is held
                written[-1] = written[-1]._replace(end=move.end)
        return written

    def settled(self, progress: Progress) -> tuple[Hypothesis, Hypothesis]:
        """The words that all hypotheses now share, and the rest of the best one."""
        first, *others = self.open.values()
        shared = 0
        for column in zip(first, *others, strict=False):
            if any(each != column[0] for each in column):
                break
            shared += 1
        words = first[: self._last_seam([each.token for each in first[:shared]])]
        score = [sum(x) for x in zip(*([x.log_prob, *x.gains] for x in words), strict=True)]
        score = score or [0.0] * len(self.paid)
        self.paid = [old + new for old, new in zip(self.paid, score, strict=True)]
        self.open = {slot: written[len(words) :] for slot, written in self.open.items()}
        if self.rescorers:
            self.earlier += (each.token for each in words)
        best = max(self.open, key=progress.ranks.__getitem__)
        return self._spell(words, score), self._spell(self.open[best], self._unpaid(progress, best))

    def close(self, progress: Progress, seconds: float | None = None) -> tuple[Hypothesis, int]:
        """The rest of the segment's best hypothesis, and the frame at which it stops.

        No time is later than `seconds`.
        """
        slots = [slot for slot in self.open if progress.ranks[slot] > NEG_INF]
        rescored: dict[int, list[float]] = {slot: [] for slot in slots}
        for rescorer in self.rescorers:
            tokens = ([*self.earlier, *(x.token for x in self.open[slot])] for slot in slots)
            scores = rescorer.score(list(map(self.vocabulary.decode, tokens)))
            for slot, score in zip(slots, scores, strict=True):
                rescored[slot].append(rescorer.weight * score)
        best = max(slots, key=lambda slot: progress.ranks[slot] + sum(rescored[slot]))
        rest = self._spell(self.open[best], self._unpaid(progress, best), rescored[best], seconds)
        self._begin(self.origin + progress.frames[best])
        return replace(rest, looped=progress.endpoint == "loop"), progress.frames[best]

    def _unpaid(self, progress: Progress, slot: int) -> list[float]:
        return [all_ - paid for all_, paid in zip(progress.scores[slot], self.paid, strict=True)]

    def _last_seam(self, tokens: Sequence[int]) -> int:
        """The most tokens that are whole words, by the start of another word after them."""
        text = self.vocabulary.decode(tokens)
        starts = {word.start() for word in WORD.finditer(text) if word[0][0] != "\ufffd"}
        for count in reversed(range(1, len(tokens))):
            after = self.vocabulary.decode(tokens[count:])
            if (seam := len(text) - len(after)) and seam in starts:
                joins = join_words([self.vocabulary.decode(tokens[:count]), after]) == text
                if joins and all(speller.is_seam(text, seam) for speller in self.spellers):
                    return count
        return 0

    def _spell(
        self,
        written: Sequence[Written],
        score: Sequence[float],
        rescored: Sequence[float] = (),
        latest: float | None = None,
    ) -> Hypothesis:
        path = TokenHypothesis(
            [each.token for each in written],
            [each.log_prob for each in written],
            [each.gains for each in written],
            [(self.origin + each.start, self.origin + each.end) for each in written],
            score[0],
            list(score[1:]),
            truncated=False,
        )
        times = in_seconds(path.frames, self.searcher.setup.model.frame_seconds, latest)
        return self.searcher.spell(path, times, self.names, self.spellers, rescored)
