"""What the searches that read frames in order have in common."""

from torch import Tensor

from asrdecode.core.heads import Encoded


def frames_at(encoded: Encoded, utterance: Tensor, frame: Tensor) -> Tensor:
    """Read a frame of each utterance. They are a ring, so a stream need only hold its latest."""
    return encoded.frames[utterance, frame % encoded.frames.shape[1]]


def penalise_blank(log_probs: Tensor, blank: int, penalty: float) -> Tensor:
    """Take `penalty` off blank's logit, and normalise again.

    Taken off its log-probability, it would cost all of an RNN-T's paths the same.
    """
    if not penalty:
        return log_probs
    logits = log_probs.clone()
    logits[..., blank] -= penalty
    return logits.log_softmax(-1)
