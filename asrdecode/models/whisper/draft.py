"""A cheaper Whisper, for a CPU, whose transcripts are only drafts."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.heads import Encoded
from asrdecode.core.scores import NEG_INF
from asrdecode.models.layers.int8 import round_step_weights
from asrdecode.models.layers.slot_cache import Audio
from asrdecode.models.whisper.encoder import embed, run_layers
from asrdecode.models.whisper.model import Whisper

_MARGIN, _STRIDE = 50, 32  # frames


class WhisperDraft(Whisper):
    """It reads the decoder's weights in 8 bits, and little of the silence that fills a window.

    Without any of that silence Whisper loops. So from `_MARGIN` frames past the clip on, one frame
    stands for `_STRIDE`, and gets that many times the attention.
    """

    def __init__(self, whisper: Whisper) -> None:
        vars(self).update(vars(whisper))
        if self.precision == "float32":
            network = copy.deepcopy(self.network, {id(x): x for x in self.network.parameters()})
            round_step_weights(network.model.decoder, network.proj_out)
            old = self.transformer
            self.transformer = self.transformer_of(network, old.masked, old.masked_first)

    def identity(self) -> str:
        return f"a draft of {super().identity()}"

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        (features, lengths), encoder, clips = self.log_mel(waves), self.network.model.encoder, []
        for own, length in zip(features.split(1), lengths.tolist(), strict=True):
            places, bias = self._thinned(length)
            hidden = embed(encoder, own)[:, places]
            clips.append(run_layers(encoder, hidden, bias[None, None, None])[0])
        return Encoded(pad_sequence(clips, batch_first=True), lengths)

    def read_audio(self, encoded: Encoded) -> Audio:
        biases = [self._thinned(length)[1] for length in encoded.lengths.tolist()]
        bias = pad_sequence(biases, batch_first=True, padding_value=NEG_INF)
        audio = super().read_audio(encoded._replace(frames=encoded.frames[:, : bias.shape[1]]))
        return audio._replace(visible=bias[:, None, None])

    def _thinned(self, length: int) -> tuple[Tensor, Tensor]:
        """The frames that are kept, and the logarithm of how many each stands for."""
        window = self.checkpoint.config.max_source_positions
        places = torch.arange(window)
        silent = places >= length + _MARGIN
        kept = ~silent | (places % _STRIDE == 0)
        return places[kept], self.place(silent[kept] * math.log(_STRIDE))
