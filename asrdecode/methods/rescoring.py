"""Rescoring one model's n-best lists with another speech model."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asrdecode.core.errors import InputError, check_integer, check_number
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.passes import Pass
from asrdecode.methods.helpers import check_model_name, second_model
from asrdecode.models.base import Model
from asrdecode.models.cache import CachedModel
from asrdecode.recognizer import Recognizer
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

    Example:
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
        if not setup.model.reads_audio:
            raise InputError(f"a second model needs audio, which {setup.model!r} does not read")
        ready, other = copy.copy(self), second_model(self.model, setup.model)
        if isinstance(setup.model, CachedModel) and not isinstance(self.model, Model):
            other = setup.model.beside(other)
        ready.model = other.name
        ready._judge = Recognizer(other, Beam(speech_bonus=0))
        return ready

    _judge: Recognizer

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        texts = [list(dict.fromkeys(map(_words, each.nbest))) for each in results]
        rows = [row for row, own in enumerate(texts) if len(own) > 1]
        clips = [
            replace(batch.utterances[x], lang=results[x].language or batch.utterances[x].lang)
            for x in rows
        ]
        scores: list[dict[str, float]] = [{} for _ in results]
        for heard in self._judge.encode(clips, on_error=lambda index, result: None):
            pairs = [(at, text) for at, x in enumerate(heard.indices) for text in texts[rows[x]]]
            for first in range(0, len(pairs), self._judge.batch_size):
                places, own = zip(*pairs[first : first + self._judge.batch_size], strict=True)
                forced = self._judge.align(heard.select(places), own, beam_size=self.beam_size)
                for at, text, found in zip(places, own, forced, strict=True):
                    if found:
                        scores[rows[heard.indices[at]]][text] = self.weight * found.score
        return [self._ranked(x, scores[at]) if at in rows else x for at, x in enumerate(results)]

    def _ranked(self, result: Result, scores: dict[str, float]) -> Result:
        if _words(result.nbest[0]) not in scores:
            return replace(result, flags=(*result.flags, "not_rescored"))
        scored = [
            replace(x, parts={**x.parts, _PART: scores[_words(x)]})
            for x in result.nbest
            if _words(x) in scores
        ]
        others = (x for x in result.nbest if _words(x) not in scores)
        return replace(result, nbest=(*sorted(scored, key=lambda x: -x.score), *others))


def _words(hypothesis: Hypothesis) -> str:
    return " ".join(split_words(hypothesis.text))
