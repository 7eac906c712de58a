"""Canary as NeMo stores it: 1b-v2 with one tokenizer, and the flash models with one a language."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from asrdecode.core.errors import InputError, check_flag
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.models.alignment import upper_heads
from asrdecode.models.linear import use_in_steps
from asrdecode.models.nemo.checkpoint import NemoCheckpoint
from asrdecode.models.nemo.encoder import NemoModel
from asrdecode.models.nemo.heads import output_rows
from asrdecode.models.transformer_decoder import (
    Attention,
    Layer,
    Transformer,
    TransformerDecoder,
    read_audio,
)

_SLOTS = {
    "decodercontext": "",
    "emotion": "<|emo:undefined|>",
    "itn": "<|noitn|>",
    "timestamp": "<|notimestamp|>",
    "diarize": "<|nodiarize|>",
}


class NemoCanary(NemoModel, AttentionHead):
    """It cannot detect the language, and takes English unless it is told another."""

    def __init__(
        self,
        checkpoint: NemoCheckpoint,
        target_language: str | None = None,
        punctuation: bool = True,
    ) -> None:
        check_flag("model.punctuation", punctuation)
        super().__init__(checkpoint)
        self.punctuation = punctuation
        self.target = None if target_language is None else self.language_code(str(target_language))
        self.max_seconds = 40.0  # the longest clips that it was trained on
        self.transformer = self._transformer()

    def checked_outputs(self, weights: Mapping[str, Tensor]) -> int:
        outputs = output_rows(weights, r"transf_decoder\._embedding\.token_embedding\.weight")
        self.tokenizer.check_size(outputs, rounded_to=8)
        return outputs

    def head(self, frames: Tensor, lengths: Tensor) -> Tensor:
        frames = self.network.encoder_decoder_proj(frames)
        if not self.network.use_transf_encoder:
            return frames
        is_audio = torch.arange(frames.shape[1], device=self.device) < lengths[:, None]
        return self.network.transf_encoder(encoder_states=frames, encoder_mask=is_audio.to(frames))

    def language_code(self, language: str) -> str:
        wanted = re.split("[-_]", language.lower())[0]
        known = {x[2:4] for x in self.tokenizer.pieces if re.fullmatch(r"<\|[a-z]{2}\|>", x)}
        if len(self.tokenizer.parts) > 1:  # its control tokens name many more than it can spell
            known &= {name[:2] for name in self.tokenizer.parts}
        if (code := TO_LANGUAGE_CODE.get(wanted, wanted)) not in known:
            names = " ".join(sorted(known))
            raise InputError(f"{self!r} has no language {language!r}; it has {names}")
        return code

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        audio = read_audio(self.transformer, encoded)
        tokens = [self._prompt(prompt) for prompt in prompts]
        return TransformerDecoder(self.transformer, audio, encoded.lengths, tokens)

    def _prompt(self, prompt: Prompt) -> list[int]:
        """By the checkpoint's own formatter, since each generation of Canary has its template."""
        formatter, source = self.network.prompt, prompt.language or "en"
        target = self.target or source
        slots = {**_SLOTS, "source_lang": source, "target_lang": target}
        slots["task"] = "asr" if source == target else "ast"
        slots["pnc"] = "yes" if self.punctuation else "no"
        turn = {"role": "user", "slots": {x: slots[x] for x in formatter.get_slots("user")}}
        tokens = formatter.encode_dialog([turn])["context_ids"].tolist()
        if prompt.context:
            if "decodercontext" not in turn["slots"]:
                raise InputError(f"{self!r} takes no context; for hotwords, use hotwords=graph")
            at = tokens.index(self.network.tokenizer.bos_id)
            context = self.tokenizer.encode(prompt.context, target)
            tokens[at:at] = self.transformer.fit_context(context)
        return tokens

    def _transformer(self) -> Transformer:
        embedding, decoder = (
            self.network.transf_decoder.embedding,
            self.network.transf_decoder.decoder,
        )
        if any(not layer.pre_ln or layer.is_adapter_available() for layer in decoder.layers):
            raise ValueError("its decoder has adapters, or norms after its layers (pre_ln: false)")
        heads = decoder.layers[0].first_sub_layer.num_attention_heads
        nothing = torch.zeros(0, dtype=torch.long, device=self.device)

        def attention(norm: Any, part: Any) -> Attention:
            return Attention(
                norm, part.query_net, part.key_net, part.value_net, part.out_projection
            )

        def embed(tokens: Tensor, positions: Tensor) -> Tensor:
            embedded = embedding.token_embedding(tokens) + embedding.position_embedding(positions)
            return embedding.layer_norm(embedded)

        classifier = self.network.log_softmax.mlp
        classifier.log_softmax = False  # it is taken in float32, afterwards
        use_in_steps(decoder, classifier)
        return Transformer(
            embed=embed,
            layers=[
                Layer(
                    attention(layer.layer_norm_1, layer.first_sub_layer),
                    attention(layer.layer_norm_2, layer.second_sub_layer),
                    nn.Sequential(layer.layer_norm_3, layer.third_sub_layer),
                )
                for layer in decoder.layers
            ],
            logits=nn.Sequential(decoder.final_layer_norm or nn.Identity(), classifier),
            heads=heads,
            positions=embedding.max_sequence_length,
            eos=self.network.tokenizer.eos_id,
            barred=nothing,
            barred_first=nothing,
            alignment_heads=upper_heads(len(decoder.layers), heads),
            reads_padding=False,
        )
