"""What Canary's adapters share, whichever library stores the checkpoint."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix

from asrdecode.core.errors import check_flag
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.models.layers.language_id import language_probs
from asrdecode.models.layers.slot_cache import Audio
from asrdecode.models.layers.transformer_decoder import Transformer, TransformerDecoder, read_audio
from asrdecode.models.pretrained import Pretrained


class Multitask(Pretrained, AttentionHead):
    """The task of a Canary. Told no language, it takes the one that it expects in its prompt."""

    confidence_like = "parakeet_tdt"  # Whisper's map is worse than a constant for Canary

    detects_language = True
    transformer: Transformer

    def set_task(self, target_language: str | None, punctuation: bool) -> None:
        check_flag("model.punctuation", punctuation)
        self.punctuation = punctuation
        self.target = None if target_language is None else self.language_code(str(target_language))
        self.max_seconds = 40.0  # the longest clips that it was trained on

    def target_code(self, language: str) -> str | None:
        return self.language_code(language)

    @abstractmethod
    def prompt_tokens(self, source: str, target: str, context: str) -> list[int]:
        """Give the prompt for speech in `source` that is to be written in `target`."""

    @abstractmethod
    def known_languages(self) -> list[str]:
        """List its codes for the languages of speech."""

    @cached_property
    def _language_slot(self) -> tuple[list[int], dict[str, int]]:
        """The prompt's tokens before the language of the speech, and each language's token."""
        prompts = {code: self.prompt_tokens(code, code, "") for code in self.known_languages()}
        opening = list(commonprefix(list(prompts.values())))[: len(min(prompts.values())) - 1]
        return opening, {code: tokens[len(opening)] for code, tokens in prompts.items()}

    def language_probs(self, audio: Audio, prompts: Sequence[Prompt]) -> list[dict[str, float]]:
        """Give each clip's probability of each language, unless it is told one."""
        return language_probs(self.transformer, audio, *self._language_slot, prompts)

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        audio = read_audio(self.transformer, encoded)
        probs = self.language_probs(audio, prompts)
        tokens, sources = [], []
        for prompt, likeliest in zip(prompts, probs, strict=True):
            sources.append(source := prompt.language or next(iter(likeliest)))
            target = self.target or prompt.target_language or source
            tokens.append(self.prompt_tokens(source, target, prompt.context))
        decoder = TransformerDecoder(self.transformer, audio, encoded.lengths, tokens)
        decoder.languages, decoder.language_probs = sources, probs
        return decoder
