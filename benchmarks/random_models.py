"""Whisper base and Parakeet TDT 0.6B v3 with random weights. They need no download."""

import itertools
import string
import tempfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from asrdecode.models.base import Model
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.registry import adapter_for, quiet

# Of the real Parakeet's greedy steps on LibriSpeech: the blanks, and each duration.
BLANK_SHARE, DURATION_SHARES = 0.15, (0.01, 0.31, 0.43, 0.18, 0.07)
_SPREAD = 8.0  # of the logits, so that a step has few good choices


@dataclass(frozen=True)
class _Built(Checkpoint):
    network: Any

    def load(self, network_class: Any) -> Any:
        return self.network.to(self.device, self.dtype).eval().requires_grad_(False)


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


def _pieces(count: int, space: str) -> list[str]:
    runs = (
        x for size in range(1, 5) for x in itertools.product(string.ascii_lowercase, repeat=size)
    )
    pieces = (start + "".join(run) for run in runs for start in (space, ""))
    return [space, *itertools.islice(pieces, count - 1)]


def _adapted(network: Any, parts: list[Any], device: str, dtype: torch.dtype) -> Model:
    with tempfile.TemporaryDirectory() as folder, quiet():
        for part in parts:
            part.save_pretrained(folder)
        checkpoint = _Built(folder, network.config, None, torch.device(device), dtype, network)
        return adapter_for(checkpoint)(checkpoint)


@torch.no_grad()
def whisper(device: str, dtype: torch.dtype, encoder_layers: int = 6) -> Model:
    """It never ends a text by itself, so give its search `max_tokens`."""
    torch.manual_seed(0)
    names = "endoftext startoftranscript en translate transcribe startofprev nospeech notimestamps"
    controls = [f"<|{name}|>" for name in names.split()]
    pieces = [*_pieces(51_865 - 1501 - len(controls), "Ġ"), *controls]  # timestamps come last
    index = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = transformers.WhisperTokenizer(vocab=index, merges=[], pad_token=controls[0])
    tokenizer.add_tokens(controls, special_tokens=True)
    end, start, english, translate, transcribe, *_, no_timestamps = map(index.get, controls)
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), end)
    tokens["decoder_start_token_id"] = start
    sizes = {"attention_heads": 8, "ffn_dim": 2048}
    config = transformers.WhisperConfig(
        vocab_size=51_865,
        d_model=512,
        encoder_layers=encoder_layers,
        decoder_layers=6,
        begin_suppress_tokens=None,
        init_std=0.1,  # with less, the decoder only echoes its input
        **{f"{side}_{name}": x for side in ("encoder", "decoder") for name, x in sizes.items()},
        **tokens,
    )
    network = transformers.WhisperForConditionalGeneration(config)
    network.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={"<|en|>": english},
        task_to_id={"translate": translate, "transcribe": transcribe},
        no_timestamps_token_id=no_timestamps,
        suppress_tokens=list(range(end, 51_865)),
        alignment_heads=[[layer, head] for layer in (3, 4, 5) for head in (0, 1, 2)],
        **tokens,
    )
    processor = transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer)
    return _adapted(network, [processor], device, dtype)


@torch.no_grad()
def parakeet(device: str, dtype: torch.dtype, encoder_layers: int = 24) -> Model:
    torch.manual_seed(0)
    pieces = ["<unk>", "<pad>", *_pieces(8190, "▁"), "<blank>"]
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE({x: at for at, x in enumerate(pieces)}, []))
    bpe.add_special_tokens(["<unk>", "<pad>", "<blank>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe)
    encoder = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 8}
    encoder |= {"num_hidden_layers": encoder_layers, "num_mel_bins": 128, "scale_input": False}
    config = transformers.ParakeetTDTConfig(
        vocab_size=len(pieces),
        blank_token_id=len(pieces) - 1,
        decoder_hidden_size=640,
        encoder_config=encoder | {"attention_bias": False, "convolution_bias": False},
    )
    network = transformers.ParakeetForTDT(config)
    for name, weights in network.named_parameters():
        if weights.dim() > 1 and ("subsampling" in name or name.startswith("decoder")):
            weights.normal_(std=1.0 if "embedding" in name else 1.5 / weights[0].numel() ** 0.5)
    parts = [tokenizer, transformers.ParakeetFeatureExtractor(feature_size=128)]
    model = _adapted(network, parts, device, dtype)
    _set_rates(model)
    return model


def _set_rates(model: Any) -> None:
    """Fit the joint's last layer, so that a search takes as many steps as on speech."""
    [frames], _ = model.encode([torch.from_numpy(np.concatenate(clips(4)))])
    tokens = torch.randint(model.blank, (len(frames),)).to(model.device)
    predicted, _ = model.predict(model.start_predictor(len(frames))[1], tokens)
    head, inputs = model.network.joint.head, (frames + predicted).relu().float()
    logits = inputs @ head.weight.float().T
    scale = _SPREAD / logits.std(0).mean()
    bias = -scale * logits.mean(0)
    logits = scale * logits + bias
    behind = logits[:, : model.blank].amax(1) - logits[:, model.blank]
    bias[model.blank] += behind.quantile(BLANK_SHARE)
    durations, wanted = slice(model.blank + 1, None), logits.new_tensor(DURATION_SHARES)
    for _ in range(200):
        shift = (wanted / logits[:, durations].softmax(1).mean(0)).log()
        logits[:, durations] += shift
        bias[durations] += shift
    head.weight.mul_(scale)
    head.bias.copy_(bias)
