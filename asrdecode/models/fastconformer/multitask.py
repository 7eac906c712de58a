"""What Canary's adapters share, whichever library stores the checkpoint."""

from abc import abstractmethod
from collections.abc import Sequence

from asrdecode.core.errors import check_flag
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.models.layers.transformer_decoder import Transformer, TransformerDecoder, read_audio
from asrdecode.models.pretrained import Pretrained


class Multitask(Pretrained, AttentionHead):
    """The task of a Canary, which cannot detect the language, and takes English by default."""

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

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        tokens = []
        for prompt in prompts:
            source = prompt.language or "en"
            target = self.target or prompt.target_language or source
            tokens.append(self.prompt_tokens(source, target, prompt.context))
        audio = read_audio(self.transformer, encoded)
        return TransformerDecoder(self.transformer, audio, encoded.lengths, tokens)
