"""A second pass that puts first the hypothesis which the others agree with most.

asrdecode run search=sample search.best_of=8 +second_pass._target_=examples.consensus.Consensus
python examples/consensus.py call.wav
"""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

import asrdecode


class Consensus(asrdecode.Pass):
    """Ranks by expected word errors. A hypothesis votes with its count, times its probability to
    the power of `scale`: 0 suits samples, and 1 a beam. One that has more words than the clip has
    loud tenths of a second gets no vote."""

    def __init__(self, scale: float = 0.0) -> None:
        self.scale = scale

    def apply(
        self,
        results: Sequence[asrdecode.Result],
        batch: asrdecode.EncodedBatch,
        model: asrdecode.Model,
    ) -> list[asrdecode.Result]:
        return [self.rerank(result, batch.audio(row)) for row, result in enumerate(results)]

    def rerank(self, result: asrdecode.Result, audio: np.ndarray) -> asrdecode.Result:
        peaks = np.maximum.reduceat(np.abs(audio), np.arange(0, len(audio), 1600))
        texts = [hypothesis.text.lower().split() for hypothesis in result.nbest]
        scores = np.array([hypothesis.score for hypothesis in result.nbest])
        votes = np.exp(self.scale * (scores - scores.max())) * [x.count for x in result.nbest]
        votes *= [len(text) <= (peaks > 0.05 * peaks.max()).sum() for text in texts]
        errors = np.array([[Levenshtein.distance(x, y) for y in texts] for x in texts])
        order = np.argsort(errors @ votes, kind="stable")
        if order[0]:
            logging.getLogger("asrdecode").info(f"{result.id}: chose hypothesis {order[0] + 1}")
        return replace(result, nbest=tuple(result.nbest[at] for at in order))


if __name__ == "__main__":
    model = asrdecode.load_model("openai/whisper-tiny")
    recognizer = asrdecode.Recognizer(model, asrdecode.Sample(best_of=8), passes=[Consensus()])
    print(recognizer.transcribe(sys.argv[1]).text)
