"""The preprocessor and encoder that all of NeMo's models have, offline and with caches."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.devices import tf32_only_if_asked
from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.data.audio import resample
from asrdecode.models.base import CachedEncoder
from asrdecode.models.nemo.archive import read_weights
from asrdecode.models.nemo.checkpoint import NemoCheckpoint
from asrdecode.models.nemo.tokenizer import NemoTokenizer
from asrdecode.models.pretrained import Pretrained, choose_lookaheads

_MAX_FRAMES = 5000  # NeMo sets no limit, but attention's cost grows with the square
_PROBE = 64  # features, which every encoder's subsampling divides


class NemoModel(Pretrained):
    """The base of NeMo's adapters.

    `lookahead`, for a cache-aware encoder, is the frames after the first that a chunk holds.
    `language` is that of the text, for a tokenizer that has a part for each.
    """

    tokenizer: NemoTokenizer

    def __init__(
        self, checkpoint: NemoCheckpoint, lookahead: int | None = None, language: str | None = None
    ) -> None:
        super().__init__(checkpoint)
        weights, self.language = read_weights(checkpoint.path), language
        self.tokenizer = NemoTokenizer(checkpoint.path, checkpoint.config)
        self.vocabulary = self.tokenizer.vocabulary(self.checked_outputs(weights))
        self.network = checkpoint.build(self.tokenizer, weights)
        self.encoder, features = self.network.encoder, self.network.preprocessor.featurizer
        self.feature_rate = self.network.preprocessor._sample_rate

        mels = self.place(torch.zeros(2, features.nfilt, 2 * _PROBE))
        lengths = torch.tensor([_PROBE, 2 * _PROBE], device=self.device)
        shorter, longer = self.encoder(audio_signal=mels, length=lengths)[1].tolist()
        self.frame_seconds = features.hop_length * _PROBE / (longer - shorter) / self.feature_rate
        self.max_seconds = _MAX_FRAMES * self.frame_seconds

        if self.feature_rate == self.sample_rate and _is_causal(self.encoder, features):
            self.cached_encoder = _Chunks(self, lookahead)
        elif lookahead is not None:
            raise InputError(f"model.lookahead needs a cache-aware encoder, which {self!r} lacks")

    @abstractmethod
    def checked_outputs(self, weights: Mapping[str, Tensor]) -> int:
        """Count the tokens that the search chooses among, and check that the tokenizer fits."""

    @abstractmethod
    def project(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """Turn the encoder's frames, `[batch, time, features]`, into what the search reads."""

    def tokenize(self, text: str, language: str | None = None) -> list[int]:
        return self.tokenizer.encode(text, language or self.language)

    def mel_features(self, waves: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        if self.feature_rate != self.sample_rate:
            rates = self.sample_rate, self.feature_rate
            waves = [torch.from_numpy(resample(wave.numpy(), *rates)) for wave in waves]
        features, lengths = self.network.preprocessor(
            input_signal=pad_sequence(list(waves), batch_first=True).to(self.device),
            length=torch.tensor([len(wave) for wave in waves], device=self.device),
        )
        return self.place(features), lengths

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        if isinstance(self.cached_encoder, _Chunks):
            self.cached_encoder.look_ahead(self.cached_encoder.lookaheads[0])
        features, lengths = self.mel_features(waves)
        frames, lengths = self.encoder(audio_signal=features, length=lengths)
        lengths = lengths.long()
        padding = torch.arange(frames.shape[2], device=self.device) >= lengths[:, None]
        frames = frames.transpose(1, 2).masked_fill(padding[:, :, None], 0)
        return Encoded(self.project(frames, lengths), lengths)


def _exact_contexts(encoder: Any) -> dict[int, list[int]]:
    """Give attention's trained [left, right] frames that no layer adds to, by their look-ahead."""
    in_chunks = encoder.att_context_style == "chunked_limited"
    pairs = (context for context in encoder.att_context_size_all if len(context) == 2)
    return {
        right: [left, right]
        for left, right in pairs
        if left > 0 and (right == 0 or (in_chunks and right > 0))
    }


def _is_causal(encoder: Any, features: Any) -> bool:
    """Say whether a frame is the same in chunks as in one pass."""
    if type(encoder).__name__.removesuffix("Adapter") != "ConformerEncoder":
        return False
    return (
        encoder.att_context_size in _exact_contexts(encoder).values()
        and encoder.self_attention_model == "rel_pos"
        and encoder.conv_context_size[1] == 0
        and encoder.reduction_position is None
        and encoder.subsampling_factor >= 4
        and getattr(encoder.pre_encode, "is_causal", False)
        and features.normalize not in ("per_feature", "all_features")
        and not features.exact_pad
    )


class _Chunks(CachedEncoder):
    """Streams with NeMo's cache: attention's inputs, the convolutions' inputs, and a count."""

    def __init__(self, model: NemoModel, lookahead: int | None) -> None:
        self.model, self.encoder = model, model.encoder
        self.contexts = _exact_contexts(self.encoder)
        self.lookaheads = choose_lookaheads(lookahead, list(self.contexts))
        self.margin = model.network.preprocessor.featurizer.n_fft // 2

    def look_ahead(self, frames: int) -> None:
        if self.encoder.att_context_size != self.contexts[frames]:
            self.encoder.set_default_att_context_size(self.contexts[frames])

    @tf32_only_if_asked()
    def embed(self, waves: Sequence[Tensor]) -> Encoded:
        features, lengths = self.model.mel_features(waves)
        return Encoded(*self.encoder.pre_encode(x=features.transpose(1, 2), lengths=lengths))

    def empty_cache(self, lookahead: int) -> tuple[Tensor, ...]:
        self.look_ahead(lookahead)
        return _turned(self.encoder.get_initial_cache_state(1, self.model.checkpoint.dtype))

    @tf32_only_if_asked()
    def step(self, embedded: Encoded, cache: Any, lookahead: int) -> tuple[Tensor, Any]:
        self.look_ahead(lookahead)
        frames, lengths, *after = self.encoder.cache_aware_stream_step(
            *embedded, *_turned(cache), bypass_pre_encode=True
        )
        return self.model.project(frames.transpose(1, 2), lengths), _turned(after)


def _turned(cache: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Swap a cache's layers and streams. NeMo has the layers first, and a state its rows."""
    return cache[0].transpose(0, 1), cache[1].transpose(0, 1), cache[2]
