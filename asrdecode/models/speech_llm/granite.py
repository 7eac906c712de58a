"""Granite Speech, which is told in words what to do with the audio."""

from torch import Tensor
from transformers import AutoModelForSpeechSeq2Seq

from asrdecode.core.errors import InputError, import_extra
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.speech_llm.model import SpeechLlm

# The prompts are IBM's, from its model cards and its granite-speech library.
_TRANSCRIBE = "can you transcribe the speech into a written format?"
_BEFORE_KEYWORDS = "transcribe the speech to text."
_SYSTEM = (
    "Knowledge Cutoff Date: April 2024.\nToday's Date: {}.\n"
    "You are Granite, developed by IBM. You are a helpful AI assistant"
)


class GraniteSpeech(SpeechLlm):
    """The adapter. `instruction` replaces the request to transcribe. A context lists keywords."""

    def __init__(self, checkpoint: Checkpoint, instruction: str | None = None) -> None:
        import_extra("torchaudio", "granite", "Granite Speech")
        if not isinstance(instruction, str | None):
            raise InputError(f"model.instruction must be text, not {instruction!r}")
        super().__init__(checkpoint, AutoModelForSpeechSeq2Seq)
        self.instruction, self.features = instruction, self.processor.audio_processor
        config, hop = checkpoint.config, self.features.melspec_kwargs["hop_length"]
        if config.has_lora_adapter and not getattr(self.network, "peft_config", None):
            raise ValueError("its config.json has has_lora_adapter, and it has no adapter files")
        self.frame_seconds = 2 * hop * config.downsample_rate / self.sample_rate
        self.is_plus = config.model_type == "granite_speech_plus"
        self.system_message = None
        if self.is_plus:
            self.system_message = _SYSTEM.format("December 19, 2024")
        elif "strftime_now" in self.tokenizer.get_chat_template():  # 3.x would write today's date
            self.system_message = _SYSTEM.format("April 9, 2025")

    def frames(self, wave: Tensor) -> Tensor:
        features = self.place(self.features(wave).input_features)
        return self.network.get_audio_features(features).pooler_output[0]

    def prompt_text(self, context: str) -> str:
        request = self.instruction
        if request is None:
            request = _BEFORE_KEYWORDS if context and not self.is_plus else _TRANSCRIBE
        if context:
            request += f" Keywords: {context.removeprefix('Keywords:').lstrip()}"
        if self.is_plus:
            request = f" {request}"
        chat = [{"role": "user", "content": self.processor.audio_token + request}]
        if self.system_message:
            chat.insert(0, {"role": "system", "content": self.system_message})
        return self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)

    def logits(self, hidden: Tensor) -> Tensor:
        return super().logits(hidden) / self.llm.config.logits_scaling
