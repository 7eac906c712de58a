"""Whisper."""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from asrdecode.errors import InputError
from asrdecode.models.alignment import upper_heads
from asrdecode.models.base import Checkpoint, Model
from asrdecode.models.tokenizers import byte_level_vocabulary
from asrdecode.models.transformer_decoder import (
    Attention,
    Audio,
    Layer,
    Transformer,
    TransformerDecoder,
    forward,
    read_audio,
)
from asrdecode.search.networks import AttentionNetwork, Decoder, Encoded, Prompt


class Whisper(Model, AttentionNetwork):
    calibrated = {
        "lm": (0.02, 0.1),
        "lm_insertion_bonus": (3, 3),
        "token_lm": (0.02, 0.1),
        "token_lm_insertion_bonus": (1.5, 1.5),
    }

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.network = checkpoint.load(WhisperForConditionalGeneration)
        processor = WhisperProcessor.from_pretrained(checkpoint.name)
        self.features, self.tokenizer = processor.feature_extractor, processor.tokenizer
        self.vocabulary = byte_level_vocabulary(self.tokenizer, checkpoint.config.vocab_size)
        self.max_seconds = float(self.features.chunk_length)
        self.frame_seconds = self.max_seconds / checkpoint.config.max_source_positions
        self.generation = self.network.generation_config
        # Empty for the English-only checkpoints, whose prompt names no language or task.
        tokens = getattr(self.generation, "lang_to_id", {})
        self.languages = {name.strip("<|>"): token for name, token in tokens.items()}
        self.transformer = self._transformer()

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        inputs = self.features(
            [wave.numpy() for wave in waves], sampling_rate=self.sample_rate, return_tensors="pt"
        )
        frames = self.network.model.encoder(self.place(inputs.input_features)).last_hidden_state
        hop = round(self.sample_rate * self.frame_seconds)
        lengths = [math.ceil(len(wave) / hop) for wave in waves]
        return Encoded(frames, torch.tensor(lengths, device=self.device))

    def tokenize(self, text: str) -> list[int]:
        return super().tokenize(f" {text}") if text else []

    def language_code(self, language: str) -> str:
        name = re.split("[-_]", language.lower())[0]
        code = TO_LANGUAGE_CODE.get(name, name)
        known = sorted(self.languages) or ["en"]
        if code not in known:
            raise InputError(f"{self!r} has no language {language!r}; it has {' '.join(known)}")
        return code

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        audio = read_audio(self.transformer, encoded)
        languages = [prompt.language for prompt in prompts]
        if self.languages and None in languages:
            detected = self._detect_languages(audio)
            languages = [given or heard for given, heard in zip(languages, detected, strict=True)]
        tokens = [self._prompt(x, y.context) for x, y in zip(languages, prompts, strict=True)]
        return TransformerDecoder(self.transformer, audio, encoded.lengths, tokens)

    def _prompt(self, language: str | None, context: str) -> list[int]:
        tokens = [self.generation.decoder_start_token_id]
        if earlier := self.transformer.fit_context(self.tokenize(context.strip())):
            tokens = [self.tokenizer.convert_tokens_to_ids("<|startofprev|>"), *earlier, *tokens]
        if self.languages:
            tokens += [self.languages[language], self.generation.task_to_id["transcribe"]]
        return [*tokens, self.generation.no_timestamps_token_id]

    def _detect_languages(self, audio: Audio) -> list[str]:
        zeros = torch.zeros(len(audio.memory[0][0]), 1, dtype=torch.long, device=self.device)
        start = zeros + self.generation.decoder_start_token_id
        hidden = forward(self.transformer, audio, start, zeros, (zeros == 0)[:, None])
        logits = self.transformer.logits(hidden)[:, 0, list(self.languages.values())]
        return [list(self.languages)[best] for best in logits.argmax(1).tolist()]

    def _transformer(self) -> Transformer:
        decoder, config = self.network.model.decoder, self.checkpoint.config

        def attention(norm: Any, module: Any) -> Attention:
            return Attention(norm, module.q_proj, module.k_proj, module.v_proj, module.out_proj)

        def token_ids(name: str) -> Tensor:
            ids = getattr(self.generation, name, None) or []
            return torch.tensor(ids, dtype=torch.long, device=self.device)

        return Transformer(
            embed=lambda tokens, positions: (
                decoder.embed_tokens(tokens)
                + nn.functional.embedding(positions, decoder.embed_positions.weight)
            ),
            layers=[
                Layer(
                    attention(layer.self_attn_layer_norm, layer.self_attn),
                    attention(layer.encoder_attn_layer_norm, layer.encoder_attn),
                    nn.Sequential(
                        layer.final_layer_norm, layer.fc1, layer.activation_fn, layer.fc2
                    ),
                )
                for layer in decoder.layers
            ],
            logits=nn.Sequential(decoder.layer_norm, self.network.proj_out),
            heads=config.decoder_attention_heads,
            positions=config.max_target_positions,
            eos=config.eos_token_id,
            barred=token_ids("suppress_tokens"),
            barred_first=token_ids("begin_suppress_tokens"),
            alignment_heads=getattr(self.generation, "alignment_heads", None)
            or upper_heads(config.decoder_layers, config.decoder_attention_heads),
            reads_padding=True,
        )
