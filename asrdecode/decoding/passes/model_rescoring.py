"""Rescoring one model's n-best lists with another speech model."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrdecode.core.errors import check_integer, check_number
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.passes.base import Pass
from asrdecode.decoding.second_model import check_model_name
from asrdecode.models.base import Model
from asrdecode.scorers.base import Setup
from asrdecode.search.strategies import Beam
from asrdecode.text.plain_words import split_words

_PART = "rescore"


class ModelRescoring(Pass):
    """A pass in which another speech model scores each hypothesis, by being forced to write it.

    That model may write the words in any case, punctuation and tokens. A list is then ranked by the
    plain sum of each hypothesis's `parts`, of which the new one is called "rescore". If the other
    model cannot write the first hypothesis, as wav2vec2 cannot write a numeral, or the clip is past
    its window, the list stays as it is and gets the flag not_rescored.

    Args:
        model: A `Model`, a checkpoint, or a name that `model=` takes, such as whisper_base.
        weight: What its log-probability is multiplied by.
        beam_size: The width of the search for its best way to write a text.

    Examples:
        >>> recognizer = asrdecode.Recognizer(whisper, passes=[asrdecode.ModelRescoring(model)])
        >>> recognizer.transcribe("call.wav").error is None
        True
    """

    def __init__(self, model: str | Path | Model, weight: float = 1.0, beam_size: int = 4) -> None:
        check_model_name("second_pass.model", model)
        check_number("second_pass.weight", weight, 0)
        check_integer("second_pass.beam_size", beam_size)
        self.model, self.weight, self.beam_size = model, weight, beam_size

    def prepare(self, setup: Setup) -> Pass:
        second = setup.load_model(self.model)
        prepared = copy.copy(self)
        prepared.model = second.name
        prepared._recognizer = setup.recognizer(second, Beam(speech_bonus=0), guard=None)
        return prepared

    _recognizer: Any  # of the second model

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        texts = [list(dict.fromkeys(map(_words, result.nbest))) for result in results]
        rows = [row for row in range(len(results)) if len(texts[row]) > 1]
        utterances = batch.utterances
        clips = [
            replace(utterances[row], lang=results[row].language or utterances[row].lang)
            for row in rows
        ]
        scores: dict[int, dict[str, float]] = {row: {} for row in rows}
        size = self._recognizer.batch_size
        for encoded in self._recognizer.encode(clips, on_error=lambda index, result: None):
            pairs = [
                (place, text)
                for place, index in enumerate(encoded.indices)
                for text in texts[rows[index]]
            ]
            for first in range(0, len(pairs), size):
                places, wanted = zip(*pairs[first : first + size], strict=True)
                paths = self._recognizer.align(
                    encoded.select(places), wanted, beam_size=self.beam_size
                )
                for place, text, path in zip(places, wanted, paths, strict=True):
                    if path:
                        scores[rows[encoded.indices[place]]][text] = self.weight * path.score
        return [
            _ranked(result, scores[row]) if row in scores else result
            for row, result in enumerate(results)
        ]


def _ranked(result: Result, scores: dict[str, float]) -> Result:
    """Rank a list with the second model's scores. What it could not write comes last."""
    if _words(result.nbest[0]) not in scores:
        return replace(result, flags=(*result.flags, "not_rescored"))
    scored, unscored = [], []
    for hypothesis in result.nbest:
        if (score := scores.get(_words(hypothesis))) is None:
            unscored.append(hypothesis)
        else:
            scored.append(replace(hypothesis, parts={**hypothesis.parts, _PART: score}))
    scored.sort(key=lambda hypothesis: -hypothesis.score)
    return replace(result, nbest=(*scored, *unscored))


def _words(hypothesis: Hypothesis) -> str:
    return " ".join(split_words(hypothesis.text))
