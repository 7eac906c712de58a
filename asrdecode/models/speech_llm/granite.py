"""Granite Speech, which is told in words what to do with the audio."""

import re
from datetime import date

from torch import Tensor
from transformers import AutoModelForSpeechSeq2Seq

from asrdecode.core.errors import InputError, import_extra
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.speech_llm.model import SpeechLlm

_TRANSCRIBE = "can you transcribe the speech into a written format?"  # as it was trained
_TODAY = date(2025, 4, 9)  # its model card's. With the real date in it, no run could be repeated
_NOW = re.compile(r"strftime_now\((['\"])(.*?)\1\)")


class GraniteSpeech(SpeechLlm):
    """The adapter. `instruction` replaces the request to transcribe."""

    def __init__(self, checkpoint: Checkpoint, instruction: str = _TRANSCRIBE) -> None:
        import_extra("torchaudio", "granite", "Granite Speech")
        if not isinstance(instruction, str):
            raise InputError(f"model.instruction must be text, not {instruction!r}")
        super().__init__(checkpoint, AutoModelForSpeechSeq2Seq)
        self.instruction, self.features = instruction, self.processor.audio_processor
        config, hop = checkpoint.config, self.features.melspec_kwargs["hop_length"]
        if config.has_lora_adapter and not getattr(self.network, "peft_config", None):
            raise ValueError("its config.json has has_lora_adapter, and it has no adapter files")
        template = self.tokenizer.get_chat_template()
        self.template = _NOW.sub(lambda call: repr(_TODAY.strftime(call[2])), template)
        self.frame_seconds = 2 * hop * config.downsample_rate / self.sample_rate

    def frames(self, wave: Tensor) -> Tensor:
        features = self.place(self.features(wave).input_features)
        return self.network.get_audio_features(features).pooler_output[0]

    def prompt_text(self, context: str) -> str:
        request = self.processor.audio_token + self.instruction
        chat = [{"role": "user", "content": f"{request} {context}" if context else request}]
        return self.tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, chat_template=self.template
        )

    def logits(self, hidden: Tensor) -> Tensor:
        return super().logits(hidden) / self.llm.config.logits_scaling
