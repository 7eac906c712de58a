"""What the searches that read frames in order have in common. It is what lets them stream."""

import copy
from abc import abstractmethod
from typing import NamedTuple, Self

from torch import Tensor

from asrdecode.core.heads import Encoded
from asrdecode.runtime.driver import Search, State
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.search.strategies import Strategy


class BeamScores(NamedTuple):
    """Where each slot of the beam is, and with what score. Tensors are `[batch, slots]`."""

    frame: Tensor  # the next that it reads
    acoustic: Tensor
    parts: Tensor  # [batch, slots, scorers]


class FrameSearch(Search[State]):
    """An utterance is done at its last frame, and can go on when it is given more."""

    def __init__(self, blank: int, encoded: Encoded, fusion: ScorerSet, settings: Strategy) -> None:
        self.blank, self.encoded, self.fusion = blank, encoded, fusion
        self.blank_penalty = settings.blank_penalty

    def frames_at(self, utterance: Tensor, frame: Tensor) -> Tensor:
        """The frames are a ring, so a stream need only hold its latest."""
        return self.encoded.frames[utterance, frame % self.encoded.frames.shape[1]]

    def penalised(self, log_probs: Tensor) -> Tensor:
        """The penalty is on blank's logit. Taken off its log-probability, it would cost all of
        an RNN-T's paths the same."""
        if not self.blank_penalty:
            return log_probs
        logits = log_probs.clone()
        logits[:, self.blank] -= self.blank_penalty
        return logits.log_softmax(1)

    def over(self, encoded: Encoded) -> Self:
        """The same search over other frames."""
        other = copy.copy(self)
        other.encoded = encoded
        return other

    @abstractmethod
    def resume(self, state: State) -> State:
        """A state that was done, made to read this search's frames, a row for each utterance."""

    @abstractmethod
    def standing(self, state: State) -> BeamScores: ...

    @abstractmethod
    def shifted(self, state: State, acoustic: Tensor, parts: Tensor) -> State:
        """With these added to its scores. They broadcast to the beam's; NEG_INF empties a slot."""

    def stopped(self, state: State) -> Tensor | None:
        """The slots that a guard has stopped, `[batch, slots]`."""
        return None
