"""The FastConformer encoder, which NVIDIA's families share."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from transformers import AutoFeatureExtractor, AutoTokenizer, ParakeetEncoder

from asrdecode.core.heads import Encoded
from asrdecode.models.base import pad_clips
from asrdecode.models.fastconformer.unpadded import encode_unpadded
from asrdecode.models.pretrained import Checkpoint, Pretrained
from asrdecode.models.tokenizers import sentencepiece_vocabulary


class FastConformer(Pretrained):
    encoder: Any
    encoder_options: Mapping[str, Any] = {}

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        self.features = checkpoint.read(AutoFeatureExtractor)
        self.tokenizer = checkpoint.read_tokenizer(AutoTokenizer)
        self.vocabulary = sentencepiece_vocabulary(self.tokenizer, config.vocab_size)
        hop = self.features.hop_length * config.encoder_config.subsampling_factor
        self.frame_seconds = hop / self.sample_rate
        self.max_seconds = config.encoder_config.max_position_embeddings * self.frame_seconds

    def project(self, frames: Tensor) -> Tensor:
        """Turn the encoder's frames into what the search reads."""
        return frames

    def mel_features(self, waves: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Give the clips' padded features, and which of them hold audio."""
        inputs = self.features(
            [wave.numpy() for wave in waves], sampling_rate=self.sample_rate, return_tensors="pt"
        )
        return self.place(inputs.input_features), inputs.attention_mask.to(self.device)

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        if self.device.type == "cpu" and type(self.encoder) is ParakeetEncoder:
            features, is_audio = self.mel_features(waves)
            clips = [clip[:length] for clip, length in zip(features, is_audio.sum(1), strict=True)]
            frames, lengths = pad_clips(encode_unpadded(self.encoder, clips), self.device)
            return Encoded(self.project(frames), lengths)
        output = self.encoder(*self.mel_features(waves), **self.encoder_options)
        is_audio = output.attention_mask.bool()  # subsampled
        frames = output.last_hidden_state.masked_fill(~is_audio[:, :, None], 0)
        return Encoded(self.project(frames), is_audio.sum(1))
