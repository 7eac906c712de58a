"""The pass that serves a recogniser's `Rescorer`s, and the one that then renews the slots."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.core.scores import NEG_INF, mask_undefined, ranked
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.passes.base import Pass
from asrdecode.decoding.results import BARRED
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.search.strategies import Strategy


class Rescoring(Pass):
    """Adds each rescorer's weighted score to the hypotheses, and ranks them as their search did."""

    def __init__(self, rescorers: Mapping[str, Rescorer]) -> None:
        self.rescorers = rescorers

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        return [self._rescored(result, model) for result in results]

    def _rescored(self, result: Result, model: Model) -> Result:
        kept = next(attempt for attempt in result.attempts if attempt.kept)
        if kept.silent and not result.text:
            [empty] = result.nbest
            parts = {**empty.parts, **dict.fromkeys(self.rescorers, 0.0)}
            return replace(result, nbest=(replace(empty, parts=parts),))
        nbest = self.ranked(result.nbest, kept.request.search, model)
        return replace(result, nbest=nbest, error=None if nbest else BARRED)

    def ranked(
        self, hypotheses: Sequence[Hypothesis], strategy: Strategy, model: Model
    ) -> tuple[Hypothesis, ...]:
        """Give the hypotheses with their new parts, best first, without any that is ruled out."""
        if not self.rescorers or not hypotheses:
            return tuple(hypotheses)
        added = self.scores([hypothesis.text for hypothesis in hypotheses])
        rescored = []
        for hypothesis, parts in zip(hypotheses, added, strict=True):
            scores = torch.tensor([hypothesis.score, sum(parts.values())])
            rank, gain = strategy.rank(model, scores, torch.tensor(len(hypothesis.tokens))).tolist()
            rank = (rank if hypothesis.rank is None else hypothesis.rank) + gain
            rescored.append(replace(hypothesis, parts={**hypothesis.parts, **parts}, rank=rank))
        ranks = mask_undefined(torch.tensor([[hypothesis.rank for hypothesis in rescored]]))
        order = ranked(ranks)[0].tolist()
        return tuple(rescored[index] for index in order if ranks[0, index] > NEG_INF)

    def scores(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """Give each text's weighted scores, by the rescorers' names."""
        parts: list[dict[str, float]] = [{} for _ in texts]
        for name, rescorer in self.rescorers.items():
            scores = [float(score) for score in rescorer.score(texts)]
            if len(scores) != len(texts) or any(map(math.isnan, scores)):
                raise InputError(
                    f"{type(rescorer).__name__}.score gave {scores} for {len(texts)} texts; it "
                    "must give a number for each, and -inf in place of NaN to rule one out"
                )
            for text_parts, score in zip(parts, scores, strict=True):
                text_parts[name] = rescorer.weight * score
        return parts


class RenewSlots(Pass):
    """Fills a grammar's slots from the hypothesis that rescoring has put first."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        return [self._renewed(result) for result in results]

    def _renewed(self, result: Result) -> Result:
        slots = None if "outside_grammar" in result.flags else self.grammar.slots(result.text)
        return result if slots is None else replace(result, slots=slots)
