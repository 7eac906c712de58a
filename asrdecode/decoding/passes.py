"""The interface of a second pass."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result, flags_of
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.models.base import Model
from asrdecode.scorers.base import Setup


class Pass(ABC):
    """A second pass, which turns a batch's n-best lists into new ones after the search.

    It sees every hypothesis that the search ended with, whatever `nbest` is, and the lists are cut
    to `nbest` after the last pass. A long recording comes to it piece by piece.

    Example:
        >>> from dataclasses import replace
        >>> class Shortest(asrdecode.Pass):
        ...     def apply(self, results, batch, model):
        ...         ranked = (sorted(x.nbest, key=lambda y: len(y.text)) for x in results)
        ...         return [replace(x, nbest=tuple(y)) for x, y in zip(results, ranked)]
        >>> result = asrdecode.Recognizer(model, passes=[Shortest()]).transcribe("call.wav")
    """

    def prepare(self, setup: Setup) -> "Pass":
        """Give the pass that serves `setup`, as `Scorer.prepare` does for a scorer."""
        return self

    @abstractmethod
    def apply(
        self, results: Sequence[Result], batch: EncodedBatch, model: Model
    ) -> Sequence[Result]:
        """Give a result for each row of `batch`, with its hypotheses in their new order.

        `results` has one for each row, with the hypotheses, their scores and their counts.
        `batch` has the utterances, their audio and the encoder's output. To search again or to
        score a text, make a `Recognizer` of `model` and call its `decode` or `align`.
        """


def run_passes(
    passes: Sequence[Pass], results: list[Result], batch: EncodedBatch, model: Model, nbest: int
) -> list[Result]:
    """A clip that has failed is shown to no further pass."""
    for each in passes:
        rows = [row for row, result in enumerate(results) if not result.error]
        given = [results[row] for row in rows]
        found = list(each.apply(given, batch.select(rows), model) or ()) if rows else []
        ids = [x.id for x in found if isinstance(x, Result) and (x.nbest or x.error)]
        if ids != [x.id for x in given] or len(found) != len(given):
            raise InputError(
                f"{type(each).__name__}.apply must give a Result with a hypothesis for each row, "
                "in the order of the batch"
            )
        for row, new in zip(rows, found, strict=True):
            results[row] = replace(new, flags=flags_of(new.nbest[:1], *new.flags))
    return [replace(result, nbest=tuple(result.nbest[:nbest])) for result in results]
