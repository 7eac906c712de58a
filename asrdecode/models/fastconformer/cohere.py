"""Cohere Transcribe, which is built like Canary and takes the same prompt."""

from collections.abc import Sequence

from torch import Tensor
from transformers import CohereAsrForConditionalGeneration
from transformers.models.cohere_asr.processing_cohere_asr import LANGUAGES
from transformers.models.whisper.tokenization_whisper import LANGUAGES as LANGUAGE_NAMES

from asrdecode.core.heads import Prompt
from asrdecode.models.fastconformer.canary import Canary
from asrdecode.models.layers.slot_cache import Audio
from asrdecode.models.pretrained import Checkpoint, Pretrained


class Cohere(Canary):
    """It does not translate."""

    network_class = CohereAsrForConditionalGeneration
    language_names = {code: LANGUAGE_NAMES[code] for code in LANGUAGES}

    def __init__(self, checkpoint: Checkpoint, punctuation: bool = True) -> None:
        super().__init__(checkpoint, punctuation=punctuation)
        self.max_seconds = float(self.features.max_audio_clip_s)  # past it, they split a clip

    def target_code(self, language: str) -> str | None:
        return Pretrained.target_code(self, language)

    def language_probs(self, audio: Audio, prompts: Sequence[Prompt]) -> list[dict[str, float]]:
        """Give all languages the same chance, since it is not known to predict the language."""
        english_first = sorted(self.known_languages(), key=lambda code: code != "en")
        allowed = [
            () if prompt.language else prompt.languages or english_first for prompt in prompts
        ]
        return [{code: 1 / len(codes) for code in codes} for codes in allowed]

    def project(self, frames: Tensor) -> Tensor:
        return self.network.model.decoder.proj(frames)

    def prompt_tokens(self, source: str, target: str, context: str) -> list[int]:
        space = self.tokenizer.convert_tokens_to_ids("▁")
        return [space, *super().prompt_tokens(source, target, context)]
