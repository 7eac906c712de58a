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

    Examples:
        >>> from dataclasses import replace
        >>> class Shortest(asrdecode.Pass):
        ...     def apply(self, results, batch, model):
        ...         length = lambda hypothesis: len(hypothesis.text)
        ...         return [replace(old, nbest=sorted(old.nbest, key=length)) for old in results]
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
    passes: Sequence[Pass], results: Sequence[Result], batch: EncodedBatch, model: Model
) -> list[Result]:
    """Run each pass in turn, and check what it gives. A failed clip is shown to no further pass."""
    results = list(results)
    for second_pass in passes:
        rows = [row for row, result in enumerate(results) if not result.error]
        if not rows:
            break
        before = [results[row] for row in rows]
        after = list(second_pass.apply(before, batch.select(rows), model) or ())
        if len(after) != len(before) or not all(map(_answers, after, before)):
            raise InputError(
                f"{type(second_pass).__name__}.apply must give a Result with a hypothesis for each "
                "row, in the order of the batch"
            )
        for row, result in zip(rows, after, strict=True):
            results[row] = replace(result, flags=flags_of(result.nbest[:1], *result.flags))
    return results


def _answers(new: object, old: Result) -> bool:
    return isinstance(new, Result) and new.id == old.id and bool(new.nbest or new.error)
