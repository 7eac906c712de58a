"""Joint decoding: a CTC model scores the hypotheses of an attention model or a transducer."""

from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from asrdecode.core.errors import InputError, check_integer, check_number
from asrdecode.core.heads import Encoded, require_kind
from asrdecode.core.states import select
from asrdecode.decoding.batches import merge_batches
from asrdecode.decoding.second_model import check_model_name
from asrdecode.models.base import Model, count_weights
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.ctc_prefix import CtcPrefixScorer
from asrdecode.text.languages import language_of

_EQUALS_WEIGHT = 0.4
_WORST_LOSS = 20  # nats a frame, below which a model's log-probabilities tell nothing more
_NEARBY_SECONDS = 2.0  # on each side of a frame, over which the model's certainty is taken


class JointCtc(Scorer[Any]):
    """A scorer that adds a CTC model's score for each hypothesis's text so far.

    The two models may have any vocabularies. The CTC model has less say where it is unsure of the
    letters around, and none about case, punctuation, numerals and letters that it lacks.

    Args:
        model: A CTC `Model`, a checkpoint, or a name that `model=` takes, such as wav2vec2. With
            None, a hybrid's own CTC head reads the frames that its encoder has already given.
        weight: What its score is multiplied by where it is sure. With None it is 0.4 for models of
            equal size, times the square root of how much larger the CTC model is, and at most 1.
        doubt: The power of its mean probability for the tokens nearby by which that weight falls.
            At 0 the weight is the same everywhere.
        pre_beam_size: How many of a hypothesis's best next tokens it scores. No other is taken.

    Examples:
        >>> joint = asrdecode.JointCtc("facebook/wav2vec2-base-960h")
        >>> recognizer = asrdecode.Recognizer(whisper, scorers={"joint": joint})
        >>> recognizer.transcribe("call.wav").nbest[0].parts["joint"] <= 0
        True
    """

    kinds, can_stream = CtcPrefixScorer.kinds, False

    def __init__(
        self,
        model: str | Path | Model | None = None,
        weight: float | None = None,
        doubt: float = 15,
        pre_beam_size: int = 8,
    ) -> None:
        if model is not None:
            check_model_name("joint.model", model)
        check_number("joint.weight", weight, 0, 1000, or_none=True)
        check_number("joint.doubt", doubt, 0, 1000)
        check_integer("joint.pre_beam_size", pre_beam_size)
        self.weight = weight  # type: ignore[assignment]
        self.model, self.doubt, self.pre_beam_size = model, doubt, pre_beam_size

    def prepare(self, setup: Setup) -> Scorer[Any]:
        """Load the CTC model, and give the scorer that reads its frames."""
        if getattr(setup.model, "task", None) == "translate":
            raise InputError("a CTC model cannot score a translation; use joint=none")
        if self.model is not None:
            require_kind("joint.model", ["ctc"], ctc := setup.load_model(self.model))
            return _Prepared(self, setup, ctc)
        if not setup.model.has_ctc_head:
            raise InputError(
                f"{setup.model!r} has no CTC head of its own; give joint.model=wav2vec2, or "
                "another CTC model"
            )
        return _Prepared(self, setup, None)

    def start(self, batch: Batch) -> NoReturn:
        """Raise a `TypeError`, since only the scorer that `prepare` gives can search."""
        raise TypeError("JointCtc scores through the result of its `prepare`")


class _Prepared(CtcPrefixScorer):
    can_stream = False

    def __init__(self, joint: JointCtc, setup: Setup, second: Model | None) -> None:
        self.first = setup.model
        self.ctc: Any = second or setup.model
        weight = _default_weight(self.first, self.ctc) if joint.weight is None else joint.weight
        super().__init__(weight, setup, self.ctc.vocabulary, self.ctc.frame_seconds)
        self.recognizer = second and setup.recognizer(second, guard=None)
        self.doubt, self.pre_beam_size = joint.doubt, joint.pre_beam_size

    def frame_scores(self, batch: Batch) -> Encoded:
        log_probs, lengths = (tensor.to(batch.device) for tensor in self._log_probs(batch))
        best, tokens = log_probs.max(2)
        is_audio = torch.arange(best.shape[1], device=best.device) < lengths[:, None]
        writes = is_audio & (tokens != self.ctc.blank)
        certainty = _nearby_mean(
            best.exp(), writes, round(_NEARBY_SECONDS / self.ctc.frame_seconds)
        )
        losses = (log_probs - best[:, :, None]).clamp(min=-_WORST_LOSS)
        return Encoded(losses * certainty[:, :, None] ** self.doubt, lengths)

    def _log_probs(self, batch: Batch) -> Encoded:
        for utterance in batch.utterances:
            target = utterance.target_lang
            if target and language_of(target) != language_of(utterance.lang or ""):
                raise InputError(f"{utterance.id}: a CTC model cannot score a translation")
        if not self.recognizer:
            return self.first.ctc_log_probs(batch.encoded)
        clips = merge_batches(list(self.recognizer.encode(batch.utterances)))
        return select(clips.encoded, clips.encoded.lengths.new_tensor(clips.indices).argsort())


def _default_weight(first: Model, ctc: Model) -> float:
    """Weigh the CTC model by its size, since a small model is also wrong where it is sure."""
    sizes = count_weights(ctc), count_weights(first)
    return round(min(_EQUALS_WEIGHT * (sizes[0] / sizes[1] if all(sizes) else 1) ** 0.5, 1), 2)


def _nearby_mean(values: Tensor, counted: Tensor, reach: int) -> Tensor:
    """Give the mean of the `counted` values within `reach` of each place, or 1 if there is none."""
    sums = avg_pool1d(torch.stack([values * counted, counted], 1), 2 * reach + 1, 1, reach)
    return torch.where(sums[:, 1] > 0, sums[:, 0] / sums[:, 1], 1.0)
