"""openai-whisper's network, with the weights of a model that is loaded here."""

import re
from typing import Any

import whisper

RENAMED = {
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}


def as_reference(model: Any) -> Any:
    config = model.checkpoint.config
    size = config.d_model, config.decoder_attention_heads, config.decoder_layers
    sizes = config.num_mel_bins, 1500, *size, config.vocab_size, 448, *size
    network, weights = whisper.Whisper(whisper.ModelDimensions(*sizes)), {}
    for name, tensor in model.network.model.state_dict().items():
        for theirs, ours in RENAMED.items():
            name = re.sub(rf"\b{theirs}\b", ours, name)
        weights[name] = tensor
    network.load_state_dict(weights)
    return network.eval()
