"""A bonus for each token that follows the evidence of speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Scorer, Step

SPEECH = "(speech)"  # the name of its part of a score
LEAST_VOICE = 0.8  # seconds that call for it. Music can set the detector off for half as long
REACH_SECONDS = 0.6  # the most voice that one token can account for


class Coverage(NamedTuple):
    """In seconds of voice."""

    heard: Tensor  # [rows, time], up to each frame's end. It is a ring, as a stream's frames are
    covered: Tensor  # [rows], what had been heard by the last token

    def at(self, frames: Tensor) -> Tensor:
        return self.heard.gather(1, frames[:, None] % self.heard.shape[1])[:, 0]


class SpeechBonus(Scorer[Coverage]):
    """A token earns `weight` for each second of voice since the token before, within its reach.

    One path of blanks can outscore each of the many ways to write hard speech. Under this bonus all
    texts that keep up with the voice earn the same, however many tokens they have, and one that
    skips some earns less. Silence earns nothing. The idea is that of the coverage term of Chorowski
    and Jaitly (2017, arXiv 1612.02695), with a voice activity detector in place of attention.
    """

    def __init__(self, weight: float, voices: Sequence[np.ndarray]) -> None:
        """`voices` has the seconds of voice in each frame, for each clip of a batch."""
        super().__init__(weight)
        self.voices = voices

    def start(self, batch: Batch) -> Coverage:
        frames = batch.encoded.frames.shape[1] if batch.encoded else 1
        padded = np.stack([np.pad(voice, (0, frames))[:frames] for voice in self.voices])
        voices = torch.tensor(padded, dtype=torch.float, device=batch.device)
        return Coverage(voices.cumsum(1), voices.new_zeros(len(voices)))

    def gains_at(self, state: Coverage, step: Step) -> Tensor:
        return (state.at(step.frame) - state.covered).clamp(0, REACH_SECONDS)[:, None]

    def advance_at(
        self, state: Coverage, tokens: Tensor, log_probs: Tensor, frames: Tensor
    ) -> Coverage:
        return state._replace(covered=state.at(frames))
