"""Parakeet's published weights, moved from transformers' modules into a .nemo file."""

import re

import tiny_nemo
from sentencepiece import sentencepiece_model_pb2
from transformers.initialization import no_init_weights

from asrdecode.models.nemo.checkpoint import quiet_nemo

_NAMES = {
    r"^encoder\.subsampling\.layers": "encoder.pre_encode.conv",
    r"^encoder\.subsampling\.linear": "encoder.pre_encode.out",
    r"self_attn\.relative_k_proj": "self_attn.linear_pos",
    r"self_attn\.o_proj": "self_attn.linear_out",
    r"self_attn\.([qkv])_proj": r"self_attn.linear_\1",
    r"self_attn\.bias_": "self_attn.pos_bias_",
    r"conv\.norm": "conv.batch_norm",
    r"^decoder\.embedding": "decoder.prediction.embed",
    r"^decoder\.lstm": "decoder.prediction.dec_rnn.lstm",
    r"^decoder\.decoder_projector": "joint.pred",
    r"^encoder_projector": "joint.enc",
    r"^joint\.head": "joint.joint_net.2",
}


def nemo_name(name):
    for old, new in _NAMES.items():
        name = re.sub(old, new, name)
    return name


def sentencepiece_model(pieces):
    """An earlier piece is an earlier merge."""
    proto = sentencepiece_model_pb2.ModelProto()
    proto.trainer_spec.model_type = proto.trainer_spec.BPE
    kinds = proto.SentencePiece
    for rank, piece in enumerate(pieces):
        kind = kinds.USER_DEFINED if re.fullmatch("<.+>", piece) else kinds.NORMAL
        proto.pieces.add(piece=piece, score=-rank, type=kinds.UNKNOWN if piece == "<unk>" else kind)
    return proto.SerializeToString()


def fast_conformer(model):
    encoder = model.checkpoint.config.encoder_config
    return {
        "sample_rate": 16_000,
        "preprocessor": tiny_nemo.preprocessor(encoder.num_mel_bins),
        "encoder": tiny_nemo.conformer(
            feat_in=encoder.num_mel_bins,
            n_layers=encoder.num_hidden_layers,
            d_model=encoder.hidden_size,
            n_heads=encoder.num_attention_heads,
            ff_expansion_factor=encoder.intermediate_size // encoder.hidden_size,
            subsampling_conv_channels=encoder.subsampling_conv_channels,
            xscaling=encoder.scale_input,
            use_bias=encoder.attention_bias,
        ),
    }


def parakeet_as_nemo(model, folder):
    """NeMo's own model, and the file that it saves."""
    config = model.checkpoint.config
    proto = sentencepiece_model(model.tokenizer.convert_ids_to_tokens(list(range(model.blank))))
    sizes = config.encoder_config.hidden_size, config.decoder_hidden_size
    settings = fast_conformer(model) | tiny_nemo.transducer(*sizes, list(config.durations))
    settings["tokenizer"] = tiny_nemo.tokenizer_folder(folder / "tokenizer", proto)
    with no_init_weights():
        network = tiny_nemo.build("EncDecRNNTBPEModel", settings)
    weights = {nemo_name(name): tensor for name, tensor in model.network.state_dict().items()}
    report = network.load_state_dict(weights, strict=False, assign=True)
    assert not report.unexpected_keys
    assert all(name.startswith("preprocessor") for name in report.missing_keys)
    with quiet_nemo():
        network.save_to(str(folder / "parakeet.nemo"))
    return network, folder / "parakeet.nemo"
