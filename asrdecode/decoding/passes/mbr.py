"""Minimum Bayes risk decoding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from asrdecode.core.errors import check_choice, check_number
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.passes.base import Pass
from asrdecode.models.base import Model
from asrdecode.scorers.base import Setup
from asrdecode.text.normalizers import get_normalizer
from asrdecode.text.scripts import units


@dataclass(frozen=True)
class MinimumBayesRisk(Pass):
    """A pass that ranks each list by expected errors, if the truth is one of its hypotheses.

    This is minimum Bayes risk (MBR) decoding (Goel and Byrne, 2000), which Jinnai (2025, arXiv
    2510.19471) runs over samples. A hypothesis that a guard stopped comes last, and is no evidence.

    Args:
        unit: Whether errors are counted in words or in characters.
        weights: How likely each hypothesis is taken to be. With counts it is by how often it was
            drawn, and with scores by the softmax of `scale` times its score. With auto, samples
            have counts and a beam has scores.
        scale: What scores are multiplied by. Below 1 it makes the list more even.
        normalizer: How texts are normalised before they are compared.

    Examples:
        >>> search = asrdecode.Sample(temperature=1, epsilon=0.01, best_of=8)
        >>> mbr = asrdecode.MinimumBayesRisk()
        >>> recognizer = asrdecode.Recognizer(whisper, search, passes=[mbr])
        >>> len(recognizer.transcribe("call.wav").nbest)
        1
    """

    unit: str = "words"
    weights: str = "auto"
    scale: float = 1.0
    normalizer: str = "basic"

    def __post_init__(self) -> None:
        check_choice("second_pass.unit", self.unit, ("words", "characters"))
        check_choice("second_pass.weights", self.weights, ("auto", "counts", "scores"))
        check_number("second_pass.scale", self.scale, 0)
        get_normalizer(self.normalizer)

    def prepare(self, setup: Setup) -> Pass:
        if self.weights != "auto":
            return self
        return replace(self, weights="counts" if setup.greedy else "scores")

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        return [replace(result, nbest=self._ranked(result.nbest)) for result in results]

    def _ranked(self, nbest: Sequence[Hypothesis]) -> tuple[Hypothesis, ...]:
        stopped = [hypothesis for hypothesis in nbest if hypothesis.looped or hypothesis.truncated]
        sound = [hypothesis for hypothesis in nbest if hypothesis not in stopped]
        if len(sound) < 2:
            return tuple(nbest)
        texts = [get_normalizer(self.normalizer)(hypothesis.text) for hypothesis in sound]
        compared = list(map(units, texts)) if self.unit == "words" else texts
        if self.weights == "counts":
            shares = np.array([hypothesis.count for hypothesis in sound])
        else:
            scores = self.scale * np.array([hypothesis.score for hypothesis in sound])
            shares = np.exp(scores - scores.max())
        risks = cdist(compared, compared, scorer=Levenshtein.distance) @ shares
        return *(sound[index] for index in risks.argsort(kind="stable")), *stopped
