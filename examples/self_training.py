"""Self-training at test time (Flynn and Ragni, 2024, arXiv 2406.12937), as an adaptation.

It gains nothing on the short groups of docs/study.md. The paper trains on long recordings.

asrdecode run model=wav2vec2 +adapt._target_=examples.self_training.SelfTraining +adapt.steps=2
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

import asrdecode

BANDS, WIDTH, GAIN = 4, 0.08, 0.03  # a band's width is a share of the mel scale


class SelfTraining(asrdecode.Adaptation):
    """Teaches the model to write its own sure tokens from audio in which some bands are masked."""

    def augment(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        mels = torch.log1p(torch.fft.rfftfreq(len(wave), 1 / 16_000) / 700)
        centres = torch.rand(BANDS, 1, generator=generator)
        is_masked = ((mels / mels[-1] - centres).abs() < WIDTH / 2).any(0)
        return torch.fft.irfft(torch.fft.rfft(wave) * torch.where(is_masked, GAIN, 1.0), len(wave))

    def loss(self, log_probs: Tensor, tokens: Sequence[asrdecode.Token]) -> Tensor:
        sure = [place for place, token in enumerate(tokens) if token.log_prob > math.log(0.5)]
        return -log_probs[sure, [tokens[place].id for place in sure]].sum()
