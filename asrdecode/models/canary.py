"""Canary, which transcribes and translates."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import nn
from transformers import CanaryForConditionalGeneration
from transformers.models.canary.processing_canary import LANGUAGE_CODE_TO_NAME

from asrdecode.core.errors import InputError, check_flag
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.models.alignment import upper_heads
from asrdecode.models.base import Checkpoint
from asrdecode.models.fastconformer import FastConformer
from asrdecode.models.linear import use_in_steps
from asrdecode.models.transformer_decoder import (
    Attention,
    Layer,
    Transformer,
    TransformerDecoder,
    read_audio,
)


class Canary(FastConformer, AttentionHead):
    """It cannot detect the language, and takes English unless it is told another."""

    network_class: ClassVar[Any] = CanaryForConditionalGeneration
    language_names: ClassVar[Mapping[str, str]] = LANGUAGE_CODE_TO_NAME

    def __init__(
        self, checkpoint: Checkpoint, target_language: str | None = None, punctuation: bool = True
    ) -> None:
        super().__init__(checkpoint)
        check_flag("model.punctuation", punctuation)
        self.punctuation = punctuation
        self.target = None if target_language is None else self.language_code(str(target_language))
        self.max_seconds = 40.0  # the longest clips that it was trained on
        self.network = checkpoint.load(self.network_class)
        self.encoder = self.network.model.encoder
        self.transformer = self._transformer()

    def language_code(self, language: str) -> str:
        wanted = re.split("[-_]", language.lower())[0]
        for code, name in self.language_names.items():
            if wanted in (code, name.lower()):
                return code
        known = " ".join(sorted(self.language_names))
        raise InputError(f"{self!r} has no language {language!r}; it has {known}")

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        audio = read_audio(self.transformer, encoded)
        tokens = [self._prompt(prompt) for prompt in prompts]
        return TransformerDecoder(self.transformer, audio, encoded.lengths, tokens)

    def _prompt(self, prompt: Prompt) -> list[int]:
        source, marks = prompt.language or "en", "pnc" if self.punctuation else "nopnc"
        names = ["startofcontext", "startoftranscript", "emo:undefined", source]
        names += [self.target or source, marks, "noitn", "notimestamp", "nodiarize"]
        first, *rest = self.tokenizer.convert_tokens_to_ids([f"<|{name}|>" for name in names])
        return [first, *self.transformer.fit_context(self.tokenize(prompt.context)), *rest]

    def _transformer(self) -> Transformer:
        decoder = self.network.model.decoder
        use_in_steps(decoder, self.network.proj_out)
        config = decoder.config
        nothing = torch.zeros(0, dtype=torch.long, device=self.device)

        def attention(norm: Any, module: Any) -> Attention:
            return Attention(norm, module.q_proj, module.k_proj, module.v_proj, module.o_proj)

        def embed(tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
            embedded = decoder.embed_tokens(tokens)
            return decoder.embedding_layernorm(embedded + decoder.pos_emb(positions).to(embedded))

        return Transformer(
            embed=embed,
            layers=[
                Layer(
                    attention(layer.input_layernorm, layer.self_attn),
                    attention(layer.post_attention_layernorm, layer.encoder_attn),
                    nn.Sequential(layer.final_layernorm, layer.mlp),
                )
                for layer in decoder.layers
            ],
            logits=nn.Sequential(decoder.norm, self.network.proj_out),
            heads=config.num_attention_heads,
            positions=config.max_position_embeddings,
            eos=config.eos_token_id,
            barred=nothing,
            barred_first=nothing,
            alignment_heads=upper_heads(config.num_hidden_layers, config.num_attention_heads),
            reads_padding=False,
        )
