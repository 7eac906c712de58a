"""Small random-weight checkpoints of the real transformers classes, and noise to feed them.

Every tokenizer spells lower-case English, with apostrophes. The weights are drawn wide, so that
transcripts depend on the audio and no choice is a near tie.
"""

import json
import string

import numpy as np
import pytest
import torch

import asrdecode
from asrdecode.decoding.streaming.encoder import Buffer, encode_chunks, grid_for

FAMILIES = ("whisper", "canary", "cohere", "wav2vec2")
FAMILIES += ("parakeet_ctc", "parakeet_rnnt", "parakeet_tdt", "nemotron")
LLMS = ("qwen3_asr", "granite_speech")
CTC_CLASSES = ("hubert", "wavlm", "wav2vec2-bert", "data2vec-audio", "wav2vec2-conformer", "sew")
LETTERS = string.ascii_lowercase + "'"
WHISPER_POSITIONS = 40
_CONFORMER = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "subsampling_conv_channels": 8,
    "scale_input": False,
}


def noise(seconds, seed=0):
    """Samples at 16 kHz whose pitch and loudness change every 50 ms."""
    random = np.random.default_rng(seed)
    count = round(seconds * 16_000)
    pitch, loudness = random.uniform(0.02, 1, (2, count // 800 + 1)).repeat(800, 1)[:, :count]
    samples = loudness * np.sin(np.cumsum(pitch)) + 0.05 * random.standard_normal(count)
    return (0.3 * samples).astype(np.float32)


def clips():
    """Utterances of different lengths. They have a language, which a random model cannot find."""
    return [
        asrdecode.Utterance(f"clip{seed}", noise(seconds, seed), lang="en")
        for seed, seconds in enumerate([1.3, 0.37, 1.9])
    ]


def decode(model, strategy=None, scorers=None, utterances=None, guard=None, **options):
    """Give each utterance's n-best list, by the bare greedy search unless told otherwise."""
    recognizer = asrdecode.Recognizer(
        model, strategy or asrdecode.Greedy(), scorers=scorers, guard=guard, **options
    )
    results = recognizer.transcribe_all(utterances or clips())
    assert [result.error for result in results] == [None] * len(results)
    return [result.nbest for result in results]


def ids(hypothesis):
    return [token.id for token in hypothesis.tokens]


def assert_same(actual, expected):
    """Compare lists of n-best lists: tokens and times exactly, scores to rounding."""
    for our_list, their_list in zip(actual, expected, strict=True):
        assert list(map(ids, our_list)) == list(map(ids, their_list))
        for ours, theirs in zip(our_list, their_list, strict=True):
            assert [(token.start, token.end) for token in ours.tokens] == [
                (token.start, token.end) for token in theirs.tokens
            ]
            assert ours.parts == pytest.approx(theirs.parts, abs=2e-3)
            assert ours.truncated == theirs.truncated


def save_checkpoint(family, folder):
    """Write a checkpoint that `asrdecode.load_model(folder)` reads. It is the same every time."""
    import tiny_llm

    folder.mkdir(exist_ok=True)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        build = {"whisper": _whisper, "canary": _canary, "cohere": _canary}
        build |= dict.fromkeys(["wav2vec2", "mms", *CTC_CLASSES], _wav2vec2)
        build |= {name: getattr(tiny_llm, name) for name in LLMS}
        build = build.get(family, _parakeet)
        for part in build(family, folder):
            part.save_pretrained(folder)
    return folder


def subwords(space):
    """Pieces and merges of a BPE in which `space` starts a word."""
    merges = [(space, letter) for letter in "taoswh"]
    merges += [("h", "e"), (space + "t", "he"), ("i", "n"), ("e", "r"), ("in", "g")]
    return [space, *LETTERS, *map("".join, merges)], merges


def numbered(pieces):
    return {piece: index for index, piece in enumerate(pieces)}


def widen(network):
    for name, weights in network.named_parameters():
        if weights.dim() > 1 and "embed_positions" not in name and "parametrizations" not in name:
            weights.normal_(std=1.0 if "embed" in name else 1.5 / weights[0].numel() ** 0.5)
    return network


def ignore_level(convolution):
    """Features that are not normalised would otherwise drown the audio in their mean."""
    convolution.weight.sub_(convolution.weight.mean((2, 3), keepdim=True))


def _whisper(family, folder):
    import transformers

    pieces, merges = subwords("Ġ")
    controls = "startoftranscript en de translate transcribe startofprev nospeech notimestamps"
    controls = [f"<|{name}|>" for name in controls.split()]
    index = numbered([*pieces, "<|endoftext|>", *controls])
    tokenizer = transformers.WhisperTokenizer(vocab=index, merges=merges, pad_token="<|endoftext|>")
    tokenizer.add_tokens(controls, special_tokens=True)
    eos = index["<|endoftext|>"]
    tokens = {
        "bos_token_id": eos,
        "eos_token_id": eos,
        "pad_token_id": eos,
        "decoder_start_token_id": index["<|startoftranscript|>"],
    }
    config = transformers.WhisperConfig(
        vocab_size=len(index),
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=1,
        decoder_attention_heads=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        max_target_positions=WHISPER_POSITIONS,
        begin_suppress_tokens=None,
        **tokens,
    )
    network = widen(transformers.WhisperForConditionalGeneration(config))
    # With tied embeddings a random decoder only echoes its input, unless its layers drown that.
    decoder = network.model.decoder
    decoder.embed_tokens.weight.mul_(0.4)
    decoder.embed_positions.weight.normal_(std=2.0)
    for layer in decoder.layers:
        layer.encoder_attn.q_proj.weight.mul_(4)
    # Take out what all steps have in common, or a few tokens always win; then favour the end.
    features = transformers.WhisperFeatureExtractor()
    heard = features(noise(2), sampling_rate=16_000, return_tensors="pt").input_features
    written = torch.randint(eos, (1, WHISPER_POSITIONS))
    usual = network.model(heard, decoder_input_ids=written).last_hidden_state.mean((0, 1))
    decoder.layer_norm.bias.copy_(0.4 * decoder.embed_tokens.weight[eos] - usual)
    network.generation_config = transformers.GenerationConfig(
        **tokens,
        max_length=WHISPER_POSITIONS,
        is_multilingual=True,
        lang_to_id={name: index[name] for name in ("<|en|>", "<|de|>")},
        task_to_id={name: index[f"<|{name}|>"] for name in ("transcribe", "translate")},
        no_timestamps_token_id=index["<|notimestamps|>"],
        prev_sot_token_id=index["<|startofprev|>"],
        suppress_tokens=[index[name] for name in controls],
        begin_suppress_tokens=[index["Ġ"], eos],
        alignment_heads=[[1, 0], [1, 1]],
    )
    return network, transformers.WhisperProcessor(features, tokenizer)


def _wav2vec2(family, folder):
    import transformers

    index = numbered(["<pad>", "<s>", "</s>", "<unk>", "|", *LETTERS])
    (folder / "vocab.json").write_text(json.dumps(index))
    more, features = {"conv_dim": (8,) * 7}, transformers.Wav2Vec2FeatureExtractor()
    if family == "mms":
        family, more = "wav2vec2", {**more, "adapter_attn_dim": 4, "do_stable_layer_norm": True}
    elif family == "wav2vec2-bert":
        more, features = {"add_adapter": True}, transformers.SeamlessM4TFeatureExtractor()
    elif family == "sew":
        more = {"conv_dim": (8,) * 13}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(index),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        **more,
    )
    network = widen(transformers.AutoModelForCTC.from_config(config))
    network.lm_head.bias[:5] = torch.tensor([3.0, -9, -9, -9, 2])
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
    return network, tokenizer, features


def _sentencepiece(index, merges):
    import tokenizers

    bpe = tokenizers.Tokenizer(tokenizers.models.BPE(index, merges, unk_token="<unk>"))
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    bpe.decoder = tokenizers.decoders.Metaspace()
    bpe.add_special_tokens([piece for piece in index if piece.startswith("<")])
    return bpe


def _canary(family, folder):
    import transformers

    pieces, merges = subwords("▁")
    controls = "endoftext startofcontext startoftranscript emo:undefined en de pnc nopnc noitn"
    controls = [f"<|{name}|>" for name in f"{controls} notimestamp nodiarize".split()]
    index = numbered(["<unk>", "<pad>", *controls, *pieces])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=_sentencepiece(index, merges), unk_token="<unk>", pad_token="<pad>"
    )
    eos = index["<|endoftext|>"]
    shared = {"vocab_size": len(index), "pad_token_id": index["<pad>"], "eos_token_id": eos}
    decoder = {
        **shared,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 48,
    }
    if family == "cohere":  # whose encoder is wider than its decoder
        encoder = {**_CONFORMER, "hidden_size": 40, "num_mel_bins": 128}
        config = transformers.CohereAsrConfig(
            **decoder, decoder_start_token_id=index["▁"], encoder_config=encoder
        )
        network = widen(transformers.CohereAsrForConditionalGeneration(config))
        features = transformers.CohereAsrFeatureExtractor()
    else:
        config = transformers.CanaryConfig(
            **shared,
            decoder_start_token_id=index["<|startofcontext|>"],
            tie_word_embeddings=False,
            encoder_config={**_CONFORMER, "num_mel_bins": 80},
            decoder_config=decoder,
        )
        network = widen(transformers.CanaryForConditionalGeneration(config))
        features = transformers.ParakeetFeatureExtractor()
    network.proj_out.weight.mul_(2)
    network.proj_out.bias[: 2 + len(controls)] = -30.0
    network.proj_out.bias[eos] = 1.0
    return network, tokenizer, features


def _parakeet(family, folder):
    import transformers

    pieces, merges = subwords("▁")
    # As in the published checkpoints, CTC's blank is the pad token and a transducer's is not.
    is_ctc = family == "parakeet_ctc"
    index = numbered(["<unk>", *pieces, "<pad>", *([] if is_ctc else ["<blank>"])])
    blank = len(index) - 1
    tokenizer = transformers.ParakeetTokenizer(
        tokenizer_object=_sentencepiece(index, merges), unk_token="<unk>", pad_token="<pad>"
    )
    settings = {
        "vocab_size": len(index),
        "pad_token_id": index["<pad>"],
        "encoder_config": dict(_CONFORMER),
    }
    if is_ctc:
        network = widen(transformers.ParakeetForCTC(transformers.ParakeetCTCConfig(**settings)))
        bias = network.ctc_head.bias
    else:
        kind = family.removeprefix("parakeet_").upper()
        names = f"Parakeet{kind}Config", f"ParakeetFor{kind}"
        if family == "nemotron":
            names = "NemotronAsrStreamingConfig", "NemotronAsrStreamingForRNNT"
            window = {"sliding_window": 14, "default_num_lookahead_tokens": 5}
            settings["encoder_config"] |= {**window, "num_hidden_layers": 2}
        config_class, network_class = (getattr(transformers, name) for name in names)
        config = config_class(**settings, blank_token_id=blank, decoder_hidden_size=16)
        network = widen(network_class(config))
        network.decoder.decoder_projector.weight.mul_(6)
        # Rows that sum to 0 cancel the mean of the ReLU before them, so no token always wins.
        weights, bias = network.joint.head.weight, network.joint.head.bias
        weights.sub_(weights.mean(1, keepdim=True)).mul_(2)
        bias[len(index) : len(index) + 1] = -4.0  # a TDT that likes duration 0 gets stuck
        network.generation_config = transformers.GenerationConfig(
            decoder_start_token_id=blank,
            pad_token_id=index["<pad>"],
            suppress_tokens=list(range(len(index), len(bias))) or None,  # the durations
        )
    bias[[index["<unk>"], index["<pad>"]]] = -20.0
    bias[blank] = {"parakeet_ctc": 2.0, "parakeet_tdt": 4.0}.get(family, 8.0)
    if family == "nemotron":
        ignore_level(network.encoder.subsampling.conv_in)
        features = transformers.NemotronAsrStreamingFeatureExtractor()
        return network, transformers.NemotronAsrStreamingProcessor(
            features, tokenizer, supported_num_lookahead_tokens=[5, 1, 0]
        )
    return network, tokenizer, transformers.ParakeetFeatureExtractor()


@torch.inference_mode()
def streamed_frames(model, waves, **settings):
    """Each clip's frames, when each stream joins the batch a chunk after the one before it."""
    grid = grid_for(model, asrdecode.Streaming(**settings))
    waiting, running, frames = list(waves), [], {}
    while waiting or running:
        if waiting:
            running.append(buffer := Buffer(model, grid, 16_000))
            buffer.add(waiting.pop(0))
            buffer.end(0)
            frames[buffer] = []
        for buffer, chunk in zip(running[:], encode_chunks(model, running, 120), strict=True):
            frames[buffer] += [chunk.frames] * bool(len(chunk.frames))
            if chunk.last:
                running.remove(buffer)
    return [torch.cat(parts) for parts in frames.values()]


def assert_chunks_match_one_pass(model, one_pass, chunk_ms):
    """For a cache-aware encoder. The clips end on, before and after the edges of frames."""
    lengths = [46_080, 2000, 30_719, 15_361, 21_920]
    waves = [noise(3, seed)[:length] for seed, length in enumerate(lengths)]
    for wave, frames in zip(waves, streamed_frames(model, waves, chunk_ms=chunk_ms), strict=True):
        with torch.inference_mode():
            expected, [length] = one_pass.encode([torch.from_numpy(wave)])
        torch.testing.assert_close(frames, expected[0, :length], atol=1e-3, rtol=1e-4)
