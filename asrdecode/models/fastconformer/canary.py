"""Canary, which transcribes and translates."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import nn
from transformers import CanaryForConditionalGeneration
from transformers.models.canary.processing_canary import LANGUAGE_CODE_TO_NAME

from asrdecode.models.fastconformer.encoder import FastConformer
from asrdecode.models.fastconformer.multitask import Multitask
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.transformer_decoder import Transformer, layers_of
from asrdecode.models.pretrained import Checkpoint


class Canary(FastConformer, Multitask):
    network_class: ClassVar[Any] = CanaryForConditionalGeneration
    language_names: ClassVar[Mapping[str, str]] = LANGUAGE_CODE_TO_NAME

    def __init__(
        self, checkpoint: Checkpoint, target_language: str | None = None, punctuation: bool = True
    ) -> None:
        super().__init__(checkpoint)
        self.set_task(target_language, punctuation)
        self.network = checkpoint.load(self.network_class)
        self.encoder = self.network.model.encoder
        self.transformer = self._transformer()

    def language_code(self, language: str) -> str:
        codes = {name.lower(): code for code, name in self.language_names.items()}
        return self.find_language(language, self.known_languages(), codes)

    def known_languages(self) -> list[str]:
        return sorted(self.language_names)

    def prompt_tokens(self, source: str, target: str, context: str) -> list[int]:
        names = ["startofcontext", "startoftranscript", "emo:undefined", source, target]
        names += ["pnc" if self.punctuation else "nopnc", "noitn", "notimestamp", "nodiarize"]
        first, *rest = self.tokenizer.convert_tokens_to_ids([f"<|{name}|>" for name in names])
        return [first, *self.transformer.fit_context(self.tokenize(context)), *rest]

    def _transformer(self) -> Transformer:
        decoder = self.network.model.decoder
        use_onednn(decoder, self.network.proj_out)
        config = decoder.config

        def embed(tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
            embedded = decoder.embed_tokens(tokens)
            return decoder.embedding_layernorm(embedded + decoder.pos_emb(positions).to(embedded))

        return Transformer(
            embed=embed,
            layers=layers_of(
                decoder.layers,
                self_attention="input_layernorm self_attn",
                cross_attention="post_attention_layernorm encoder_attn",
                projections="q_proj k_proj v_proj o_proj",
                feed_forward="final_layernorm mlp",
            ),
            logits=nn.Sequential(decoder.norm, self.network.proj_out),
            heads=config.num_attention_heads,
            positions=config.max_position_embeddings,
            eos=config.eos_token_id,
        )
