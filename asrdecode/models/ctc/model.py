"""Any CTC checkpoint of transformers, such as wav2vec2, HuBERT, WavLM, wav2vec2-bert and MMS."""

import inspect
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

from asrdecode.core.errors import InputError, first_few
from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.data.audio import resample
from asrdecode.models.base import long_enough, pad_clips
from asrdecode.models.ctc.front_end import read_in_stretches
from asrdecode.models.pretrained import Checkpoint, Pretrained
from asrdecode.models.tokenizers import vocabulary_of
from asrdecode.scorers.defaults import WAV2VEC2
from asrdecode.text.languages import codes_for

_TUNED_ON = "facebook/wav2vec2-base-960h"
_PROBE = 10_240  # samples, which every encoder's stride divides
_SHORTEST = {"lasr_ctc": 2320}  # samples, of which its unpadded convolutions make one frame
_WINDOWS = {"omniasr_ctc": 40.0}  # seconds; its authors' pipeline refuses more


class Ctc(Pretrained, CtcHead):
    """Any `AutoModelForCTC`. `language` picks the adapter of one that has several, as MMS does."""

    max_seconds = 120.0  # most have no window, but attention's cost grows with the square

    def __init__(self, checkpoint: Checkpoint, language: str | None = None) -> None:
        super().__init__(checkpoint)
        self.features = checkpoint.read(AutoFeatureExtractor)
        self.tokenizer = checkpoint.read_tokenizer(AutoTokenizer)
        self.languages = list(self.tokenizer.vocab) if self._has_adapters() else []
        self.network = checkpoint.load(AutoModelForCTC)
        read_in_stretches(self.network)
        config = self.network.config
        self.blank = getattr(config, "blank_token_id", config.pad_token_id)
        self.language: str | None = getattr(self.tokenizer, "target_lang", None)
        if self.languages and language:
            self._load_adapter(self._adapter_for(language))
        self.vocabulary = vocabulary_of(self.tokenizer, config.vocab_size)
        self.max_seconds = _WINDOWS.get(config.model_type, self.max_seconds)
        if checkpoint.name == _TUNED_ON:
            self.calibrated, self.time_bias = WAV2VEC2, (0.048, -0.036)

    @cached_property
    def frame_seconds(self) -> float:  # type: ignore[override]
        with torch.inference_mode():  # configs do not all count their subsampling
            shorter, longer = (len(self._log_probs(torch.zeros(n * _PROBE))) for n in (1, 2))
        return _PROBE / (longer - shorter) / self.sample_rate

    def _has_adapters(self) -> bool:
        """Say whether its vocab.json has a vocabulary for each language."""
        vocab = getattr(self.tokenizer, "vocab", {})
        return any(isinstance(entry, dict) for entry in vocab.values())

    def _adapter_for(self, language: str) -> str:
        matches = codes_for(language, self.languages)
        if len(matches) != 1:
            choices = first_few(matches or self.languages)
            has = "several adapters" if matches else "no adapter"
            raise InputError(f"{self!r} has {has} for {language!r}; name one, such as {choices}")
        return matches[0]

    def _load_adapter(self, language: str) -> None:
        self.network.load_adapter(language, revision=self.revision)
        self.network.to(self.device, self.checkpoint.dtype).requires_grad_(False)
        self.tokenizer = self.checkpoint.read_tokenizer(AutoTokenizer, target_lang=language)
        self.language, self.blank = language, self.tokenizer.pad_token_id

    def identity(self) -> str:
        return super().identity() + (f" {self.language}" if self.languages else "")

    def language_code(self, language: str) -> str | None:
        if self.languages and not codes_for(language, [self.language or ""]):
            raise InputError(
                f"the speech is in {language!r}, and {self!r} has its adapter for "
                f"{self.language!r}; give model.language={language}, or language= to load_model"
            )
        return self.language if self.languages else None

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        # One clip at a time: many of these normalise over time and take no attention mask, so
        # padding would change their output.
        return pad_clips([self._log_probs(wave) for wave in waves], self.device)

    def _log_probs(self, wave: Tensor) -> Tensor:
        wave = long_enough(wave, _SHORTEST.get(self.network.config.model_type, 0))
        rate = self.features.sampling_rate
        samples = resample(wave.numpy(), self.sample_rate, rate)
        inputs = self.features(samples, sampling_rate=rate, return_tensors="pt")
        taken = inputs.keys() & inspect.signature(self.network.forward).parameters
        inputs = inputs.to(self.device, dtype=self.checkpoint.dtype)
        logits = self.network(**{name: inputs[name] for name in taken}).logits[0]
        return logits.float().log_softmax(1)
