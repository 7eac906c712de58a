"""Small random-weight checkpoints of NeMo's own classes, written by its own `save_to`."""

import io
import tarfile

import sentencepiece
import tiny
import torch

import asrdecode
from asrdecode.models.nemo.checkpoint import quiet_nemo

FAMILIES = ("citrinet", "quartznet", "conformer_ctc", "rnnt", "tdt", "hybrid", "streaming")
FAMILIES += ("canary_v2", "canary_flash", "canary_v1")
TEXT = [
    "the quick brown fox jumps over the lazy dog",
    "she isn't waiting there and he was singing with her all the morning",
]
_MODULES = "nemo.collections.asr.modules."
_CONTROLS = "nospeech endoftext startoftranscript startofcontext emo:undefined en de fr pnc nopnc"
_CONTROLS += " noitn notimestamp nodiarize transcribe translate"
_CONTROLS = ["<pad>", *(f"<|{name}|>" for name in _CONTROLS.split())]


def train_pieces(size=40, text=TEXT, controls=()):
    """A SentencePiece model's bytes."""
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_writer=written,
        model_type="bpe",
        vocab_size=size + len(controls),
        user_defined_symbols=list(controls),
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    return written.getvalue()


def tokenizer_folder(folder, proto):
    """As NeMo's script writes one: vocab.txt leaves out <unk>."""
    folder.mkdir()
    processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
    pieces = processor.id_to_piece(list(range(len(processor))))
    (folder / "tokenizer.model").write_bytes(proto)
    (folder / "tokenizer.vocab").write_text("".join(f"{piece}\t0\n" for piece in pieces))
    lines = (piece[1:] or "▁" if piece[0] == "▁" else f"##{piece}" for piece in pieces[1:])
    (folder / "vocab.txt").write_text("".join(f"{line}\n" for line in lines))
    return {"dir": str(folder), "type": "bpe"}


def preprocessor(features=16, normalize="per_feature"):
    return {
        "_target_": _MODULES + "AudioToMelSpectrogramPreprocessor",
        "features": features,
        "normalize": normalize,
        "window_size": 0.025,
        "n_fft": 512,
        "dither": 1e-5,
        "pad_to": 0,
    }


def conformer(**settings):
    return {
        "_target_": _MODULES + "ConformerEncoder",
        "feat_in": 16,
        "n_layers": 2,
        "d_model": 32,
        "n_heads": 2,
        "ff_expansion_factor": 1,
        "subsampling": "dw_striding",
        "subsampling_factor": 8,
        "subsampling_conv_channels": 8,
        "conv_kernel_size": 9,
        "xscaling": False,
        **settings,
    }


def transducer(encoder_size=32, size=16, durations=None):
    config = {
        "model_defaults": {"enc_hidden": encoder_size, "pred_hidden": size},
        "decoder": {
            "_target_": _MODULES + "RNNTDecoder",
            "prednet": {"pred_hidden": size, "pred_rnn_layers": 2},
        },
        "joint": {
            "_target_": _MODULES + "RNNTJoint",
            "jointnet": {"joint_hidden": size, "activation": "relu", "dropout": 0.2},
        },
        "decoding": {"strategy": "greedy_batch", "greedy": {"max_symbols": 10}},
    }
    if durations:
        config["joint"]["num_extra_outputs"] = len(durations)
        config["decoding"] |= {"model_type": "tdt", "durations": durations}
        config["loss"] = {"loss_name": "tdt", "tdt_kwargs": {"durations": durations}}
    return config


def _ctc():
    decoder = {"feat_in": 32, "num_classes": -1, "vocabulary": []}
    return {"decoder": {"_target_": _MODULES + "ConvASRDecoder", **decoder}}


def _convolutions(strides, **settings):
    block = {"filters": 32, "repeat": 2, "kernel": [5], "dilation": [1], "dropout": 0.0}
    block |= {"residual": False, "separable": True, **settings}
    return {
        "_target_": _MODULES + "ConvASREncoder",
        "feat_in": 16,
        "activation": "relu",
        "conv_mask": True,
        "jasper": [{**block, "stride": [stride], "stride_last": True} for stride in strides],
    }


def _canary(family, folder):
    tokenizers = "nemo.collections.common.tokenizers.canary_tokenizer."
    if family == "canary_v2":
        tokenizer = tokenizer_folder(folder / "all", train_pieces(controls=_CONTROLS))
        tokenizer["custom_tokenizer"] = {"_target_": tokenizers + "CanaryBPETokenizer"}
    else:
        protos = {
            "spl_tokens": train_pieces(3, ["a"], _CONTROLS),
            "en": train_pieces(),
            "de": train_pieces(20, ["über die brücke gehen wir"]),
        }
        tokenizer = {
            "type": "agg",
            "langs": {
                name: tokenizer_folder(folder / name, proto) for name, proto in protos.items()
            },
            "custom_tokenizer": {"_target_": tokenizers + "CanaryTokenizer"},
        }
    size = 32 if family == "canary_v2" else 24  # the flash models project the encoder's frames
    decoder = {"hidden_size": size, "inner_size": 32, "num_layers": 2, "num_attention_heads": 2}
    decoder |= {"max_sequence_length": 48, "num_token_types": 0, "pre_ln": True, "vocab_size": None}
    decoder |= dict.fromkeys(("ffn_dropout", "attn_score_dropout", "attn_layer_dropout"), 0.0)
    slots = {"decodercontext": "", "emotion": "<|emo:undefined|>", "itn": "<|noitn|>"}
    slots |= {"timestamp": "<|notimestamp|>", "diarize": "<|nodiarize|>"}
    slots = {"task": "asr"} if family == "canary_v1" else slots
    slots |= {"source_lang": "en", "target_lang": "en", "pnc": "<|pnc|>"}
    return {
        "sample_rate": 16_000,
        "tokenizer": tokenizer,
        "restore_timestamps_model": False,
        "prompt_format": "canary" if family == "canary_v1" else "canary2",
        "prompt_defaults": [{"role": "user", "slots": slots}],
        "model_defaults": {"asr_enc_hidden": 32, "lm_enc_hidden": size, "lm_dec_hidden": size},
        "transf_decoder": {
            "_target_": _MODULES + "transformer.get_nemo_transformer",
            "model_name": None,
            "pretrained": False,
            "encoder": False,
            "pre_ln_final_layer_norm": True,
            "config_dict": decoder,
        },
        "head": {
            "_target_": "nemo.collections.asr.parts.submodules.token_classifier.TokenClassifier",
            "hidden_size": size,
            "num_layers": 1,
            "log_softmax": True,
        },
        "decoding": {"strategy": "beam", "beam": {"beam_size": 1, "max_generation_delta": -1}},
        "loss": {"_target_": "nemo.collections.common.losses.SmoothedCrossEntropyLoss"},
    }


def _config(family, folder):
    """The name of NeMo's class, and its config."""
    config = {"sample_rate": 16_000, "preprocessor": preprocessor(), "encoder": conformer()}
    if family.startswith("canary"):
        return "EncDecMultiTaskModel", config | _canary(family, folder)
    if family == "quartznet":
        config |= {"labels": list(" " + tiny.LETTERS), "encoder": _convolutions([2, 1]), **_ctc()}
        config["decoder"]["vocabulary"] = config["labels"]
        return "EncDecCTCModel", config
    config["tokenizer"] = tokenizer_folder(folder / "tokenizer", train_pieces())
    if family == "citrinet":
        config["encoder"] = _convolutions([2, 2, 2], se=True, se_context_size=-1)
        config["preprocessor"]["pad_to"] = 16
    if family == "conformer_ctc":
        config["encoder"] = conformer(subsampling="striding", subsampling_factor=4)
    if family in ("citrinet", "conformer_ctc"):
        return "EncDecCTCModelBPE", config | _ctc()
    config |= transducer(durations=[0, 1, 2, 4] if family in ("tdt", "hybrid") else None)
    if family in ("rnnt", "tdt"):
        return "EncDecRNNTBPEModel", config
    if family == "streaming":
        config["preprocessor"] = preprocessor(normalize="NA")
        config["encoder"] = conformer(
            att_context_size=[[12, 5], [12, 1], [12, 0]],
            att_context_style="chunked_limited",
            causal_downsampling=True,
            conv_context_size="causal",
            conv_norm_type="layer_norm",
        )
    return "EncDecHybridRNNTCTCBPEModel", config | {"aux_ctc": _ctc()}


def build(class_name, config):
    with quiet_nemo():
        from nemo.collections.asr import models
        from omegaconf import OmegaConf

        return getattr(models, class_name)(OmegaConf.create(config)).eval()


def _centre(network, layer, blank, lead):
    """Take out what a layer's inputs have in common on noise, or one token always wins."""
    inputs = []
    hook = layer.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    wave = torch.from_numpy(tiny.noise(2, 9))[None]
    features, length = network.preprocessor(input_signal=wave, length=torch.tensor([32_000]))
    frames = network.encoder(audio_signal=features, length=length)[0]
    if isinstance(layer, torch.nn.Conv1d):
        seen = frames[0].T
    else:
        predicted = network.decoder.predict(torch.arange(blank)[None])[0]
        network.joint.joint(frames.transpose(1, 2), predicted)
        seen = inputs[0].flatten(0, 2)
    hook.remove()
    layer.weight.mul_(3 / (seen @ layer.weight.flatten(1).T).std(0).mean())
    layer.bias.copy_(-layer.weight.flatten(1) @ seen.mean(0))
    layer.bias[0] = -30  # <unk>
    layer.bias[blank] += lead


def _vary_canary(network):
    """With tied embeddings a random decoder only echoes its input, unless that is drowned."""
    embedding, head = network.transf_decoder.embedding, network.log_softmax.mlp.layer0
    positions = embedding.position_embedding.pos_enc.normal_(std=3.0)
    for layer in network.transf_decoder.decoder.layers:
        layer.second_sub_layer.query_net.weight.mul_(4)
    # One dimension says when to end, since NeMo's own limit is one token past ours.
    positions[:28, 0], positions[28:, 0], head.weight[:, 0] = 0, 1000, 0
    embedding.layer_norm.weight[0] = 10
    seen = []
    hook = head.register_forward_hook(lambda _, inputs, logits: seen.append(inputs[0][0]))
    network(
        input_signal=torch.from_numpy(tiny.noise(2, 9))[None],
        input_signal_length=torch.tensor([32_000]),
        transcript=torch.randint(network.tokenizer.vocab_size, (1, len(positions))),
        transcript_length=torch.tensor([len(positions)]),
    )
    hook.remove()
    head.bias.copy_(-head.weight @ seen[0][:28].mean(0))
    pieces = network.tokenizer.ids_to_tokens(list(range(network.tokenizer.vocab_size)))
    head.bias[[token for token, piece in enumerate(pieces) if piece[0] == "<"]] = -70.0
    head.bias[len(pieces) :] = -70.0
    head.weight[network.tokenizer.eos_id, 0] = 22


def save_checkpoint(family, folder):
    """Write FAMILY.nemo. It is the same every time."""
    with torch.random.fork_rng(devices=[]), torch.no_grad(), quiet_nemo():
        torch.manual_seed(0)
        network = tiny.widen(build(*_config(family, folder)))
        if family == "streaming":
            tiny.ignore_level(network.encoder.pre_encode.conv[0])
        if hasattr(network, "joint"):
            blank, is_tdt = network.decoder.blank_idx, network.joint.num_extra_outputs > 0
            network.decoder.prediction.embed.weight[blank] = 0  # as training leaves it
            network.joint.pred.weight.mul_(6)
            network.joint.enc.weight.mul_(3)
            _centre(network, network.joint.joint_net[-1], blank, 4 if is_tdt else 7)
        for name in "decoder", "ctc_decoder":
            if layers := getattr(getattr(network, name, None), "decoder_layers", None):
                _centre(network, layers[0], len(layers[0].bias) - 1, 5)
        if family.startswith("canary"):
            _vary_canary(network)
        network.save_to(str(folder / f"{family}.nemo"))
    return folder / f"{family}.nemo"


def clips():
    """NeMo's `transcribe` would pad one that is shorter than a second."""
    lengths = enumerate([1.3, 1.02, 2.6])
    return [
        asrdecode.Utterance(f"clip{seed}", tiny.noise(seconds, seed), lang="en")
        for seed, seconds in lengths
    ]


def restore(path):
    with quiet_nemo():
        from nemo.collections.asr.models import ASRModel

        return ASRModel.restore_from(str(path), map_location="cpu").eval()


def transcribe(network, waves, **options):
    """NeMo's own hypotheses."""
    with quiet_nemo():
        return network.transcribe(
            waves, batch_size=1, return_hypotheses=True, verbose=False, **options
        )


def unpack(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return folder


def pack(folder, path, mode="w"):
    with tarfile.open(path, mode) as archive:
        archive.add(folder, ".")
    return path
