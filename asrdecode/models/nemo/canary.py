"""Canary as NeMo stores it: 1b-v2 with one tokenizer, and the flash models with one a language."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from asrdecode.core.errors import InputError
from asrdecode.models.fastconformer.multitask import Multitask
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.transformer_decoder import Transformer, layers_of
from asrdecode.models.nemo.checkpoint import NemoCheckpoint
from asrdecode.models.nemo.encoder import NemoModel
from asrdecode.models.nemo.heads import output_rows

_SLOTS = {
    "decodercontext": "",
    "emotion": "<|emo:undefined|>",
    "itn": "<|noitn|>",
    "timestamp": "<|notimestamp|>",
    "diarize": "<|nodiarize|>",
}


class NemoCanary(NemoModel, Multitask):
    def __init__(
        self,
        checkpoint: NemoCheckpoint,
        target_language: str | None = None,
        punctuation: bool = True,
        language: str | None = None,
    ) -> None:
        super().__init__(checkpoint, language=target_language or language)
        self.set_task(target_language, punctuation)
        self.transformer = self._transformer()

    def checked_outputs(self, weights: Mapping[str, Tensor]) -> int:
        outputs = output_rows(weights, r"transf_decoder\._embedding\.token_embedding\.weight")
        self.tokenizer.check_size(outputs, rounded_to=8)
        return outputs

    def project(self, frames: Tensor, lengths: Tensor) -> Tensor:
        frames = self.network.encoder_decoder_proj(frames)
        if not self.network.use_transf_encoder:
            return frames
        is_audio = torch.arange(frames.shape[1], device=self.device) < lengths[:, None]
        return self.network.transf_encoder(encoder_states=frames, encoder_mask=is_audio.to(frames))

    def language_code(self, language: str) -> str:
        return self.find_language(language, self.known_languages(), TO_LANGUAGE_CODE)

    def known_languages(self) -> list[str]:
        pieces = self.tokenizer.pieces
        known = {piece[2:4] for piece in pieces if re.fullmatch(r"<\|[a-z]{2}\|>", piece)}
        if len(self.tokenizer.parts) > 1:  # its control tokens name many more than it can spell
            known &= {name[:2] for name in self.tokenizer.parts}
        return sorted(known)

    def prompt_tokens(self, source: str, target: str, context: str) -> list[int]:
        """Ask the checkpoint's own formatter, since each generation of Canary has its template."""
        slots = {**_SLOTS, "source_lang": source, "target_lang": target}
        slots["task"] = "asr" if source == target else "ast"
        slots["pnc"] = "yes" if self.punctuation else "no"
        formatter = self.network.prompt
        slots = {name: slots[name] for name in formatter.get_slots("user")}
        tokens = formatter.encode_dialog([{"role": "user", "slots": slots}])["context_ids"].tolist()
        if context:
            if "decodercontext" not in slots:
                raise InputError(f"{self!r} takes no context; for hotwords, use hotwords=graph")
            start = tokens.index(self.network.tokenizer.bos_id)
            tokens[start:start] = self.transformer.fit_context(self.tokenize(context, target))
        return tokens

    def _transformer(self) -> Transformer:
        module = self.network.transf_decoder
        embedding, decoder = module.embedding, module.decoder
        if any(not layer.pre_ln or layer.is_adapter_available() for layer in decoder.layers):
            raise ValueError("its decoder has adapters, or norms after its layers (pre_ln: false)")
        heads = decoder.layers[0].first_sub_layer.num_attention_heads

        def embed(tokens: Tensor, positions: Tensor) -> Tensor:
            embedded = embedding.token_embedding(tokens) + embedding.position_embedding(positions)
            return embedding.layer_norm(embedded)

        classifier = self.network.log_softmax.mlp
        classifier.log_softmax = False  # it is taken in float32, afterwards
        use_onednn(decoder, classifier)
        return Transformer(
            embed=embed,
            layers=layers_of(
                decoder.layers,
                self_attention="layer_norm_1 first_sub_layer",
                cross_attention="layer_norm_2 second_sub_layer",
                projections="query_net key_net value_net out_projection",
                feed_forward="layer_norm_3 third_sub_layer",
            ),
            logits=nn.Sequential(decoder.final_layer_norm or nn.Identity(), classifier),
            heads=heads,
            positions=embedding.max_sequence_length,
            eos=self.network.tokenizer.eos_id,
        )
