"""Contrastive decoding (Li et al., 2023, arXiv 2210.15097) for Whisper: a token loses for being
as likely on noise or silence as on the clip. The result counts as the acoustic score.

asrdecode run model=whisper_tiny +model._target_=examples.contrastive.Contrastive +model.noise=0
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import asrdecode


class Contrastive(asrdecode.ModelWrapper):
    """`noise` is the amplitude of the white noise to contrast with, and 0 is silence."""

    def __init__(self, checkpoint: str, alpha: float = 0.3, noise: float = 0.05, **options: Any):
        super().__init__(asrdecode.load_model(checkpoint, **options))
        wave = noise * torch.randn(30 * 16_000, generator=torch.Generator().manual_seed(0))
        self.alpha, self.empty = alpha, self.model.encode([wave]).frames

    def decoder(self, encoded: asrdecode.Encoded, prompts: Sequence[asrdecode.Prompt]) -> "Pair":
        clip: Any = self.model.decoder(encoded, prompts)
        prompts = [x._replace(language=y) for x, y in zip(prompts, clip.languages, strict=True)]
        empty = encoded._replace(frames=self.empty.expand_as(encoded.frames))
        return Pair(clip, self.model.decoder(empty, prompts), self.alpha)


class Pair(asrdecode.Decoder):
    def __init__(self, clip: asrdecode.Decoder, empty: Any, alpha: float) -> None:
        self.clip, self.empty, self.alpha = clip, empty, alpha
        self.eos, self.token_limits, self.max_steps = clip.eos, clip.token_limits, clip.max_steps
        self.languages, self.first_control = clip.languages, clip.first_control
        vars(self).update(settled=clip.settled, no_speech_probs=clip.no_speech_probs)

    def start(self, beam: int) -> tuple[Any, Tensor]:
        cache, tokens = self.clip.start(beam)
        return (cache, self.empty.start(beam)[0]), tokens

    def step(self, cache: Any, tokens: Tensor) -> tuple[Any, Tensor]:
        first, expert = self.clip.step(cache[0], tokens)
        second, amateur = self.empty.step(cache[1], tokens)
        contrast = expert + self.alpha * (expert - amateur.clamp(min=-30))
        implausible = expert < expert.amax(-1, keepdim=True) - 2.3  # under a tenth of the best
        return (first, second), contrast.masked_fill(implausible, -torch.inf).log_softmax(-1)

    def reorder(self, cache: Any, parents: Tensor) -> Any:
        return self.clip.reorder(cache[0], parents), self.empty.reorder(cache[1], parents)

    def select(self, cache: Any, utterances: Tensor) -> Any:
        return self.clip.select(cache[0], utterances), self.empty.select(cache[1], utterances)

    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        return self.clip.align(utterance, tokens)
