"""Decode a manifest with openai-whisper and its own defaults, and score it as a run."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import whisper

import asrdecode
from asrdecode.data.audio import load_audio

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
    """openai-whisper's network, with the weights of a model that is loaded here."""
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


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.openai_reference", description=__doc__)
    parser.add_argument("checkpoint", help="such as openai/whisper-base")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("output_dir", type=Path)
    options = parser.parse_args()
    network = as_reference(asrdecode.load_model(options.checkpoint, device="cpu"))
    options.output_dir.mkdir(parents=True, exist_ok=True)
    with open(texts := options.output_dir / "texts.jsonl", "w", encoding="utf-8") as file:
        for clip in asrdecode.read_manifest(options.manifest):
            output = network.transcribe(load_audio(clip, 16_000), language=clip.lang, fp16=False)
            print(json.dumps({"id": clip.id, "pred_text": output["text"]}), file=file)
    metrics = asrdecode.score(
        options.manifest, texts, options.output_dir, normalizer="english"
    ).metrics
    print({key: metrics[key] for key in ("wer", "substitutions", "deletions", "insertions")})


if __name__ == "__main__":
    main()
