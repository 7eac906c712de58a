"""Whisper."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoFeatureExtractor, AutoTokenizer, WhisperForConditionalGeneration
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from asrdecode.core.errors import InputError, check_choice, check_flag, check_integer
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.models.base import Model
from asrdecode.models.layers.language_id import language_probs
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.slot_cache import Audio
from asrdecode.models.layers.transformer_decoder import Transformer, read_audio
from asrdecode.models.pretrained import Checkpoint, Pretrained
from asrdecode.models.tokenizers import byte_level_vocabulary
from asrdecode.models.whisper.decoder import (
    Controls,
    TimestampDecoder,
    WhisperDecoder,
    whisper_transformer,
)
from asrdecode.models.whisper.draft import WhisperDraft
from asrdecode.models.whisper.encoder import embed, run_layers
from asrdecode.models.whisper.prompt import prompt_tokens
from asrdecode.scorers.defaults import WHISPER


class Whisper(Pretrained, AttentionHead):
    """The adapter. `suppress_tokens` replaces the checkpoint's list of symbols not to write."""

    writes_timestamps = reads_padding = True
    greedy_threshold = -0.35
    calibrated = WHISPER
    time_bias = 0.008, -0.12  # attention leaves a word for the next one well before its end

    def __init__(
        self,
        checkpoint: Checkpoint,
        task: str | None = None,
        timestamps: bool = False,
        suppress_tokens: Sequence[int] | None = None,
        suppress_blank: bool = True,
    ) -> None:
        super().__init__(checkpoint)
        if task is not None:
            check_choice("model.task", task, ("transcribe", "translate"))
        check_flag("model.timestamps", timestamps)
        check_flag("model.suppress_blank", suppress_blank)
        if isinstance(suppress_tokens, str) or not isinstance(suppress_tokens, Sequence | None):
            raise InputError(
                f"model.suppress_tokens must be a list of ids, not {suppress_tokens!r}"
            )
        config = checkpoint.config
        for token in suppress_tokens or ():
            check_integer("each of model.suppress_tokens", token, 0, config.vocab_size - 1)

        self.network = checkpoint.load(WhisperForConditionalGeneration)
        self.tokenizer = checkpoint.read_tokenizer(AutoTokenizer)
        self.features = checkpoint.read(AutoFeatureExtractor)
        self.vocabulary = byte_level_vocabulary(self.tokenizer, config.vocab_size)
        self.max_seconds = float(self.features.chunk_length)
        self.frame_seconds = self.max_seconds / config.max_source_positions

        generation = self.network.generation_config
        self.tokens = prompt_tokens(generation, self.network.config, self.tokenizer)
        self.languages, tuned_for = self.tokens.languages, self.tokens.language
        self.language = self.language_code(tuned_for) if tuned_for and self.languages else None
        self.detects_language = bool(self.languages) and not self.language
        self.task, self.timestamps = task or self.tokens.task, timestamps
        if self.task == "translate" and not self.languages:
            raise InputError(f"{self!r} knows only English, and cannot translate")
        start, no_timestamps = generation.decoder_start_token_id, self.tokens.no_timestamps
        self.controls = Controls(start, no_timestamps - 1, no_timestamps)
        self.first_timestamp = no_timestamps + 1

        masked = getattr(generation, "suppress_tokens", None) or []
        if suppress_tokens is not None:  # the control tokens stay masked
            masked = [*suppress_tokens, *(token for token in masked if token >= start)]
        blanks = getattr(generation, "begin_suppress_tokens", None) if suppress_blank else None
        use_onednn(self.network)
        self.transformer = whisper_transformer(self.network, masked, blanks or [])

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        # A batch's activations are so large that a CPU spends a tenth of its time mapping them.
        at_once = 1 if self.device.type == "cpu" else len(waves)
        encoder = self.network.model.encoder
        features, lengths = self.log_mel(waves)
        parts = [
            run_layers(encoder, embed(encoder, windows)) for windows in features.split(at_once)
        ]
        return Encoded(torch.cat(parts), lengths)

    def log_mel(self, waves: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Give the features of whole windows, and the number of encoded frames in each clip."""
        inputs = self.features(
            [wave.numpy() for wave in waves], sampling_rate=self.sample_rate, return_tensors="pt"
        )
        hop = round(self.sample_rate * self.frame_seconds)
        lengths = [math.ceil(len(wave) / hop) for wave in waves]
        return self.place(inputs.input_features), torch.tensor(lengths, device=self.device)

    def as_draft(self) -> Model:
        return WhisperDraft(self) if self.device.type == "cpu" else self

    def tokenize(self, text: str) -> list[int]:
        return super().tokenize(f" {text}") if text else []

    def language_code(self, language: str) -> str:
        return self.find_language(language, sorted(self.languages) or ["en"], TO_LANGUAGE_CODE)

    def target_code(self, language: str) -> str:
        if self.language_code(language) != "en" or not self.languages:
            raise InputError(f"{self!r} translates only into English, not into {language!r}")
        return "en"

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        audio = read_audio(self.transformer, encoded)
        return self.decoder_on(self.transformer, audio, encoded.lengths, prompts)

    def decoder_on(
        self, transformer: Transformer, audio: Audio, lengths: Tensor, prompts: Sequence[Prompt]
    ) -> Decoder:
        """Make a decoder of these layers and this audio, which a draft has cheaper forms of."""
        prompts = [prompt._replace(language=prompt.language or self.language) for prompt in prompts]
        probs = self._language_probs(transformer, audio, prompts)
        languages = [
            next(iter(likeliest), prompt.language)
            for likeliest, prompt in zip(probs, prompts, strict=True)
        ]
        windows = any(prompt.timestamps for prompt in prompts)
        timestamps = self.timestamps or windows
        if timestamps and self.first_timestamp >= len(self.vocabulary):
            raise InputError(f"{self!r} has no timestamp tokens")
        tokens = [
            self._prompt(prompt._replace(language=language, timestamps=timestamps))
            for language, prompt in zip(languages, prompts, strict=True)
        ]
        kind: Any = partial(TimestampDecoder, windows=windows) if timestamps else WhisperDecoder
        decoder = kind(self.controls, transformer, audio, lengths, tokens)
        decoder.languages, decoder.language_probs = languages, probs
        return decoder

    def _prompt(self, prompt: Prompt) -> list[int]:
        tokens, fit = [self.controls.start], self.transformer.fit_context
        context = fit(self.tokenize(prompt.context.strip()))
        if before := [*context, *fit([*context, *prompt.earlier])[len(context) :]]:
            tokens = [self.tokenizer.convert_tokens_to_ids("<|startofprev|>"), *before, *tokens]
        if prompt.language in self.languages:
            task = "translate" if prompt.target_language else self.task
            tokens += [self.languages[prompt.language], self.tokens.tasks[task]]
        return tokens if prompt.timestamps else [*tokens, self.controls.no_timestamps]

    def _language_probs(
        self, transformer: Transformer, audio: Audio, prompts: Sequence[Prompt]
    ) -> list[dict[str, float]]:
        """Give each clip's probability of each language, the likeliest first.

        It has none where a model that may have been fine-tuned without any goes straight to text.
        """
        if not self.languages:
            return [{} for _ in prompts]
        tokens = dict(self.languages)
        if self.tokens.guessed:
            tokens[""] = self.controls.no_timestamps
        rows = language_probs(transformer, audio, [self.controls.start], tokens, prompts)
        return [
            {name: prob for name, prob in probs.items() if name} if next(iter(probs), "") else {}
            for probs in rows
        ]
