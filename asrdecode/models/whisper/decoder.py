"""Whisper's decoder, and what it has beyond others: timestamps and a no-speech probability."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from asrdecode.core.scores import NEG_INF
from asrdecode.models.layers.slot_cache import Cache
from asrdecode.models.layers.transformer_decoder import (
    Transformer,
    TransformerDecoder,
    forward,
    layers_of,
)

_LATEST_OPENING = 50  # frames. The first timestamp is within a second of the start


def whisper_transformer(
    network: Any, masked: Sequence[int], masked_first: Sequence[int]
) -> Transformer:
    """Name the parts of a Whisper network's decoder."""
    decoder, config = network.model.decoder, network.config
    layers, heads = config.decoder_layers, config.decoder_attention_heads
    alignment_heads = getattr(network.generation_config, "alignment_heads", None) or ()
    if any(layer >= layers or head >= heads for layer, head in alignment_heads):
        alignment_heads = ()  # a distilled model keeps its teacher's, which then mean nothing

    def embed(tokens: Tensor, positions: Tensor) -> Tensor:
        table = decoder.embed_positions.weight
        return decoder.embed_tokens(tokens) + nn.functional.embedding(positions, table)

    return Transformer(
        embed=embed,
        layers=layers_of(
            decoder.layers,
            self_attention="self_attn_layer_norm self_attn",
            cross_attention="encoder_attn_layer_norm encoder_attn",
            projections="q_proj k_proj v_proj out_proj",
            feed_forward="final_layer_norm fc1 activation_fn fc2",
        ),
        logits=nn.Sequential(decoder.layer_norm, network.proj_out),
        heads=heads,
        positions=config.max_target_positions,
        eos=config.eos_token_id,
        masked=masked,
        masked_first=masked_first,
        alignment_heads=alignment_heads,
        reads_padding=True,
    )


class Controls(NamedTuple):
    start: int
    no_speech: int
    no_timestamps: int  # the timestamps follow it, one for each frame


class WhisperDecoder(TransformerDecoder):
    def __init__(self, controls: Controls, *rest: Any) -> None:
        super().__init__(*rest)
        self.controls = controls

    def no_speech_probs(self) -> list[float]:
        """Give the probability of the no-speech token, which stands in the language's place."""
        openings = [prompt[: prompt.index(self.controls.start) + 1] for prompt in self.prompts]
        hidden = forward(self.transformer, self.audio, *self.right_aligned(openings))
        logits = self.transformer.logits(hidden[:, -1]).float()
        return logits.softmax(1)[:, self.controls.no_speech].tolist()


class TimestampDecoder(WhisperDecoder):
    """Writes segments, each of text between an opening and a closing timestamp."""

    first_control: int

    def __init__(self, *arguments: Any, windows: bool) -> None:
        """With `windows`, each clip is one of a recording's, and the next begins within it."""
        super().__init__(*arguments)
        self.first_control, self.windows = self.controls.no_timestamps + 1, windows

    def step(self, cache: Cache, tokens: Tensor) -> tuple[Cache, Tensor]:
        first, places = self.first_control, self.places(cache, tokens)
        cache, log_probs = super().step(cache, tokens)
        after_text = (places > 1) & (cache.history.gather(2, (places - 1).clamp(min=0)) < first)
        opening, is_stamp = places == 0, tokens >= first
        closed, opened = is_stamp & after_text, is_stamp & ~after_text
        latest = (cache.history * (cache.history >= first)).cummax(2).values.gather(2, places)
        text, stamps = log_probs[..., :first], log_probs[..., first:]

        # Time runs forward. A segment may open where the last one closed, and cannot be empty.
        ids = torch.arange(first, log_probs.shape[3], device=self.device)
        too_early = ids < (latest + ~closed)[..., None]
        too_late = opening[..., None] & (ids > first + _LATEST_OPENING)
        stamps.masked_fill_(too_early | too_late | opened[..., None], NEG_INF)
        text[..., : self.eos].masked_fill_(closed[..., None], NEG_INF)
        text[..., self.controls.no_timestamps] = NEG_INF
        # A timestamp's probability is spread over neighbouring times, so their sum competes.
        needs_stamp = opening | (stamps.logsumexp(3) > text.amax(3))
        text.masked_fill_(needs_stamp[..., None], NEG_INF)
        return cache, log_probs.log_softmax(3)

    def settled(self, tokens: Sequence[int]) -> int:
        return whole_segments(tokens, self.first_control) if self.windows else len(tokens)

    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """Align the text without its timestamps, and put each of those at the time it names."""
        first, prompt = self.first_control, self.prompts[utterance]
        plain = [*prompt[prompt.index(self.controls.start) :], self.controls.no_timestamps]
        text = [token for token in tokens if token < first]
        spans = iter(self.align_after(plain, utterance, text))
        return [next(spans) if token < first else (token - first,) * 2 for token in tokens]


def whole_segments(tokens: Sequence[int], first_timestamp: int) -> int:
    """Say how many of a window's tokens stay.

    A last segment that was opened and never closed runs past the window, so the next window
    decodes it again. Its opening timestamp stays, as the sign of that.
    """
    stamps = [token >= first_timestamp for token in tokens]
    openings = [index for index in range(1, len(stamps)) if stamps[index - 1] and stamps[index]]
    return openings[-1] + 1 if openings and stamps[-2:] != [False, True] else len(tokens)
