"""An ensemble of models: others decode each clip too, and all vote on its words."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.ensemble import vote
from asrdecode.decoding.passes.base import Pass
from asrdecode.decoding.second_model import check_model_name, checkpoint_of
from asrdecode.models.base import Model, count_weights
from asrdecode.scorers.base import Setup
from asrdecode.scorers.hotwords.graph import HotwordGraph


class ModelVote(Pass):
    """A pass in which other models decode each clip, and all texts are merged by `vote`.

    They use the default search and the recogniser's `HotwordGraph`. A model's say grows with the
    square root of its number of weights, since a small model is also wrong where it is sure. A clip
    that another model cannot decode gets the flag not_rescored.

    Args:
        models: Each is a `Model`, a checkpoint, or a name that `model=` takes. The recogniser's own
            model always votes, and votes once even if it is named here.

    Examples:
        >>> recognizer = asrdecode.Recognizer(whisper, passes=[asrdecode.ModelVote([model])])
        >>> recognizer.transcribe("call.wav").error is None
        True
    """

    _recognizers: list[Any]
    _language: str | None
    _weights: list[float]

    def __init__(self, models: Sequence[str | Path | Model]) -> None:
        if isinstance(models, str) or not isinstance(models, Sequence):
            raise InputError(f"ensemble.models must be a list, such as [wav2vec2], not {models!r}")
        for model in models:
            check_model_name("each of ensemble.models", model)
        self.models = tuple(models)

    def prepare(self, setup: Setup) -> Pass:
        """Load the other models, and make a recogniser of each."""
        if getattr(setup.model, "task", None) == "translate":
            raise InputError("the models of an ensemble transcribe; use model.task=transcribe")
        others = dict.fromkeys(
            setup.load_model(model) for model in self.models if not _is_same(model, setup.model)
        )
        if not others:
            raise InputError(f"ensemble.models needs a model other than {setup.model!r}")
        scorers = {name: part for name, part in setup.scorers.items() if type(part) is HotwordGraph}
        prepared = copy.copy(self)
        prepared.models = tuple(model.name for model in others)
        prepared._recognizers = [setup.recognizer(model, scorers=scorers) for model in others]
        prepared._language = setup.language
        sizes = [count_weights(model) for model in (setup.model, *others)]
        prepared._weights = [math.sqrt(size) if all(sizes) else 1.0 for size in sizes]
        return prepared

    def apply(self, results: Sequence[Result], batch: EncodedBatch, model: Model) -> list[Result]:
        """Merge each result with the other models'. A clip without speech stays as it is."""
        rows = [row for row, result in enumerate(results) if "no_speech" not in result.flags]
        clips = [batch.utterances[row] for row in rows]
        clips = [
            replace(clip, lang=results[row].language or self._language or clip.lang)
            for row, clip in zip(rows, clips, strict=True)
        ]
        answers = [recognizer.transcribe_all(clips) for recognizer in self._recognizers]
        merged = list(results)
        for row, *others in zip(rows, *answers, strict=True):
            if any(other.error for other in others):
                merged[row] = replace(results[row], flags=(*results[row].flags, "not_rescored"))
            else:
                merged[row] = vote([results[row], *others], self._weights)
        return merged


def _is_same(named: str | Path | Model, model: Model) -> bool:
    return named is model if isinstance(named, Model) else checkpoint_of(named) == model.name
