"""Whisper base, Parakeet TDT 0.6B v3 and Parakeet CTC 0.6B with random weights, and their input.

They need no download, and no library for audio or for languages, so they run on a bare GPU machine.
Each also has a `small` form, for tests.
"""

import copy
import itertools
import string
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import tokenizers
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers.audio_utils import mel_filter_bank

import asrdecode
from asrdecode.decoding.retries import common_words
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.registry import adapter_for, quiet
from asrdecode.scorers import language
from asrdecode.text import frequencies

# Of the real Parakeet TDT's greedy steps on LibriSpeech: the blanks, and each duration.
BLANK_SHARE, DURATION_SHARES = 0.15, (0.01, 0.31, 0.43, 0.18, 0.07)
CTC_BLANK_SHARE = 0.6  # of the frames, which leaves up to 5 tokens a second
_SPREAD = 8.0  # of the logits, so that a step has few good choices
SCORER_WEIGHT = 0.01  # so low that a search takes about the same steps with and without a scorer
_SMALL_VOCAB, _SMALL_WIDTH = 600, 32


def clips(count: int, seconds: float = 6.0) -> list[np.ndarray]:
    """Tones that change every 50 ms, from half as long to half as long again."""
    random, waves = np.random.default_rng(0), []
    for length in random.uniform(0.5 * seconds, 1.5 * seconds, count):
        pitch, loudness = random.uniform(0.02, 1, (2, round(20 * length))).repeat(800, 1)
        waves.append((0.3 * loudness * np.sin(pitch.cumsum())).astype(np.float32))
    return waves


def words(count: int) -> list[str]:
    letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), (count, 7))
    return ["".join(word) for word in letters]


def scorers(weight: float | None = SCORER_WEIGHT) -> dict[str, Any]:
    """A list of 100 random hotwords, and a word 3-gram of them."""
    listed = words(100)
    hotwords = asrdecode.HotwordGraph(listed, weight=weight, frequencies=False, shortlist=False)
    return {"hotwords": hotwords, "lm": ngram_lm(" ".join(listed), weight)}


def ngram_lm(text: str, weight: float | None, tokens_of: Any = None) -> asrdecode.NgramLM:
    """A 3-gram of this text's words, or of the tokens that a model has for it."""
    with tempfile.TemporaryDirectory() as folder:
        source, arpa = Path(folder, "text.txt"), Path(folder, "lm.arpa")
        source.write_text(text)
        asrdecode.build_lm(source, arpa, order=3, model=tokens_of)
        return asrdecode.NgramLM(arpa, weight)


def neural_lm(model: Any, mode: str, weight: float | None, small: bool) -> Any:
    """A GPT-2 with this model's tokens, and with distilgpt2's layers unless it is `small`."""
    tokenizer = copy.deepcopy(model.tokenizer)
    tokenizer.eos_token = tokenizer.eos_token or "<pad>"
    end = tokenizer.eos_token_id
    shape = {"n_embd": _SMALL_WIDTH, "n_head": 2, "n_layer": 1} if small else {"n_layer": 6}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=end, eos_token_id=end, **shape
    )
    with tempfile.TemporaryDirectory() as folder, quiet():
        _random_network(transformers.GPT2LMHeadModel, config, "cpu").save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return asrdecode.NeuralLM(folder, weight, mode=mode)


@contextmanager
def without_speech_libraries(voiced: bool = False, known: Sequence[str] = ()) -> Iterator[None]:
    """A context in which no clip has a voice and no word is known, as is true of tones.

    Silero and wordfreq are then not needed. To set off a retry, all audio can count as `voiced`,
    and some words as `known` in every language.
    """
    detector = SimpleNamespace(audio_forward=lambda wave: np.full(len(wave) // 512, float(voiced)))
    buckets = [*[[]] * 400, list(known)] if known else []  # each comes once in 10,000 words
    with (
        patch("asrdecode.data.voice._detector", lambda: detector),
        patch.object(frequencies, "_buckets", lambda language, size: buckets),
    ):
        _forget_word_lists()
        try:
            yield
        finally:
            _forget_word_lists()


def _forget_word_lists() -> None:
    for module in frequencies, common_words, language:
        for function in vars(module).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()


def copy_to(model: Any, device: str | torch.device, dtype: torch.dtype) -> asrdecode.Model:
    """One of these models with the same weights, on another device or in another precision."""
    network = copy.deepcopy(model.network).to(device)
    return _adapted(network, model.tokenizer, model.features, dtype)


@torch.no_grad()
def whisper(
    device: str, dtype: torch.dtype, encoder_layers: int = 6, small: bool = False
) -> asrdecode.Model:
    """Whisper base. It never ends a text by itself, so give its search `max_tokens`."""
    width, layers, seconds = (_SMALL_WIDTH, 1, 10) if small else (512, 6, 30)
    frames = 50 * seconds
    vocab = _SMALL_VOCAB + frames if small else 51_865
    names = "endoftext startoftranscript en translate transcribe startofprev nospeech notimestamps"
    controls = [f"<|{name}|>" for name in names.split()]
    pieces = [*_pieces(vocab - frames - 1 - len(controls), "Ġ"), *controls]  # timestamps come last
    ids = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[], pad_token=controls[0])
    tokenizer.add_tokens(controls, special_tokens=True)
    end, start, english, translate, transcribe, *_, no_timestamps = map(ids.get, controls)
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), end)
    tokens["decoder_start_token_id"] = start
    heads = 4 if small else 8
    config = transformers.WhisperConfig(
        vocab_size=vocab,
        d_model=width,
        max_source_positions=frames,
        encoder_layers=encoder_layers,
        encoder_attention_heads=heads,
        encoder_ffn_dim=4 * width,
        decoder_layers=layers,
        decoder_attention_heads=heads,
        decoder_ffn_dim=4 * width,
        begin_suppress_tokens=None,
        init_std=0.4 if small else 0.1,  # with less, the decoder only echoes its input
        **tokens,
    )
    network = _random_network(transformers.WhisperForConditionalGeneration, config, device)
    network.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={"<|en|>": english},
        task_to_id={"translate": translate, "transcribe": transcribe},
        no_timestamps_token_id=no_timestamps,
        suppress_tokens=list(range(end, vocab)),
        alignment_heads=[[layer, head] for layer in range(layers)[-3:] for head in (0, 1, 2)],
        **tokens,
    )
    features = transformers.WhisperFeatureExtractor(chunk_length=seconds)
    return _adapted(network, tokenizer, features, dtype)


@torch.no_grad()
def parakeet(
    device: str, dtype: torch.dtype, encoder_layers: int = 24, small: bool = False
) -> asrdecode.Model:
    """Parakeet TDT 0.6B v3. Its search takes as many steps as the real one's on speech."""
    blank = _SMALL_VOCAB if small else 8192
    config = transformers.ParakeetTDTConfig(
        vocab_size=blank + 1,
        blank_token_id=blank,
        decoder_hidden_size=_SMALL_WIDTH if small else 640,
        encoder_config=_conformer_config(encoder_layers, 128, small),
    )
    model = _fastconformer(transformers.ParakeetForTDT, config, device, dtype)
    [frames], _ = model.encode([torch.from_numpy(np.concatenate(clips(4)))])
    tokens = torch.randint(model.blank, (len(frames),), device=device)
    predicted, _ = model.predict(model.start_predictor(len(frames))[1], tokens)
    head = model.network.joint.head
    logits = _fit_blanks(head, (frames + predicted).relu(), model.blank, BLANK_SHARE)
    durations, shares = logits[:, model.blank + 1 :], logits.new_tensor(DURATION_SHARES)
    shift = torch.zeros_like(shares)
    for _ in range(200):
        shift += (shares / (durations + shift).softmax(1).mean(0)).log()
    head.bias[model.blank + 1 :] += shift
    return model


@torch.no_grad()
def parakeet_ctc(
    device: str, dtype: torch.dtype, encoder_layers: int = 24, small: bool = False
) -> asrdecode.Model:
    """Parakeet CTC 0.6B."""
    blank = _SMALL_VOCAB if small else 1024
    encoder_config = _conformer_config(encoder_layers, 80, small)
    config = transformers.ParakeetCTCConfig(
        vocab_size=blank + 1, pad_token_id=blank, encoder_config=encoder_config
    )
    model = _fastconformer(transformers.ParakeetForCTC, config, device, dtype)
    features = model.mel_features([torch.from_numpy(np.concatenate(clips(4)))])
    [frames] = model.encoder(*features).last_hidden_state
    _fit_blanks(model.network.ctc_head, frames, model.blank, CTC_BLANK_SHARE)
    return model


def _fit_blanks(head: Any, inputs: torch.Tensor, blank: int, share: float) -> torch.Tensor:
    """Scale and shift a last layer, so that the blank wins on `share` of these inputs.

    It gives their new logits.
    """
    logits = inputs.float() @ head.weight.flatten(1).float().T
    scale = _SPREAD / logits.std(0).mean()
    bias = -scale * logits.mean(0)
    logits = scale * logits
    centred = logits + bias
    bias[blank] += (centred[:, :blank].amax(1) - centred[:, blank]).quantile(share)
    head.weight.mul_(scale)
    head.bias.copy_(bias)
    return logits + bias


def _conformer_config(layers: int, mel_bins: int, small: bool) -> dict[str, Any]:
    width = _SMALL_WIDTH if small else 1024
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "subsampling_conv_channels": width // 4,
        "num_attention_heads": 4 if small else 8,
        "num_hidden_layers": layers,
        "num_mel_bins": mel_bins,
        "scale_input": False,
        "attention_bias": False,
        "convolution_bias": False,
    }


def _fastconformer(network_class: Any, config: Any, device: str, dtype: torch.dtype) -> Any:
    """A Parakeet whose weights are large enough for its output to depend on its input."""
    pieces = ["<unk>", "<pad>", *_pieces(config.vocab_size - 3, "▁"), "<blank>"]
    ids = {piece: token for token, piece in enumerate(pieces)}
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    bpe.add_special_tokens(["<unk>", "<pad>", "<blank>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe)
    network = _random_network(network_class, config, device)
    for name, weights in network.named_parameters():
        if weights.dim() > 1 and ("subsampling" in name or name.startswith("decoder")):
            weights.normal_(std=1.0 if "embedding" in name else 1.5 / weights[0].numel() ** 0.5)
    return _adapted(network, tokenizer, _LogMel(config.encoder_config.num_mel_bins), dtype)


class _LogMel:
    """Features of the shape of Parakeet's, whose own extractor needs librosa in some releases."""

    hop_length = 160

    def __init__(self, bins: int) -> None:
        filters = mel_filter_bank(257, bins, 0, 8000, 16_000, norm="slaney", mel_scale="slaney")
        self.filters = torch.from_numpy(filters).float()

    def __call__(self, waves: Sequence[np.ndarray], **_: Any) -> SimpleNamespace:
        features = [self._normalised_log_mel(torch.from_numpy(wave)) for wave in waves]
        is_audio = [torch.ones(len(frames), dtype=torch.bool) for frames in features]
        return SimpleNamespace(
            input_features=pad_sequence(features, batch_first=True),
            attention_mask=pad_sequence(is_audio, batch_first=True),
        )

    def _normalised_log_mel(self, wave: torch.Tensor) -> torch.Tensor:
        window = torch.hann_window(400)
        spectrum = torch.stft(wave, 512, self.hop_length, 400, window, return_complex=True)
        log_mel = (spectrum.abs().square().T @ self.filters + 2**-24).log()
        return (log_mel - log_mel.mean(0)) / (log_mel.std(0) + 1e-5)


def _pieces(count: int, space: str) -> list[str]:
    """A vocabulary of ever longer runs of letters, each with and without a space before it."""
    runs = itertools.chain(*(itertools.product(string.ascii_lowercase, repeat=n) for n in range(5)))
    pieces = (start + "".join(run) for run in runs for start in (space, ""))
    return list(itertools.islice(filter(None, pieces), count))


def _random_network(network_class: Any, config: Any, device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return network_class(config).eval().requires_grad_(False)


@dataclass(frozen=True)
class _InMemory(Checkpoint):
    """A checkpoint that hands an adapter parts that are already built."""

    network: Any
    tokenizer: Any
    features: Any

    def load(self, network_class: Any) -> Any:
        return self.network.to(self.dtype)

    def read_tokenizer(self, part: Any, **options: Any) -> Any:
        return self.tokenizer

    def read(self, part: Any, **options: Any) -> Any:
        return self.features


def _adapted(network: Any, tokenizer: Any, features: Any, dtype: torch.dtype) -> asrdecode.Model:
    checkpoint = _InMemory(
        "random", network.config, None, network.device, dtype, network, tokenizer, features
    )
    with quiet():
        return adapter_for(checkpoint)(checkpoint)
