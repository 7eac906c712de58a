"""A cheaper Whisper, for a CPU, whose transcripts are only drafts."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.heads import Decoder, Encoded, Prompt
from asrdecode.core.scores import NEG_INF
from asrdecode.models.base import ModelWrapper
from asrdecode.models.layers.int8 import round_step_weights
from asrdecode.models.layers.transformer_decoder import read_audio
from asrdecode.models.whisper.decoder import whisper_transformer
from asrdecode.models.whisper.encoder import embed, run_layers

_MARGIN, _STRIDE = 50, 32  # frames


class WhisperDraft(ModelWrapper):
    """Wraps Whisper to read its decoder's weights in 8 bits, and little of a window's silence.

    Without any of that silence Whisper loops. So from `_MARGIN` frames past the clip on, one frame
    stands for `_STRIDE`, and gets that many times the attention.
    """

    def __init__(self, whisper: Any) -> None:
        super().__init__(whisper)
        self.transformer = exact = whisper.transformer
        if self.precision == "float32":
            shared = {id(weight): weight for weight in whisper.network.parameters()}
            network = copy.deepcopy(whisper.network, shared)
            round_step_weights(network.model.decoder, network.proj_out)
            self.transformer = whisper_transformer(network, exact.masked, exact.masked_first)

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        features, lengths = self.log_mel(waves)
        encoder, clips = self.network.model.encoder, []
        for window, length in zip(features.split(1), lengths.tolist(), strict=True):
            kept, bias = self._thinned(length)
            hidden = embed(encoder, window)[:, kept]
            clips.append(run_layers(encoder, hidden, bias[None, None, None])[0])
        return Encoded(pad_sequence(clips, batch_first=True), lengths)

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        frames, lengths = encoded
        biases = [self._thinned(length)[1] for length in lengths.tolist()]
        bias = pad_sequence(biases, batch_first=True, padding_value=NEG_INF)
        audio = read_audio(self.transformer, Encoded(frames[:, : bias.shape[1]], lengths))
        audio = audio._replace(visible=bias[:, None, None])
        return self.decoder_on(self.transformer, audio, lengths, prompts)

    def _thinned(self, length: int) -> tuple[Tensor, Tensor]:
        """Give the frames that are kept, and the logarithm of how many each stands for."""
        frames = torch.arange(self.network.config.max_source_positions)
        silent = frames >= length + _MARGIN
        kept = ~silent | (frames % _STRIDE == 0)
        return frames[kept], self.place(silent[kept] * math.log(_STRIDE))
