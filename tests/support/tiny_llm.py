"""Small random-weight checkpoints of the speech LLMs' real classes."""

import tiny
import tokenizers
import torch
import transformers

QWEN_TEMPLATE = (
    "<|im_start|>system {% for x in messages if x.role == 'system' %}{{ x.content[0].text }}"
    "{% endfor %}<|im_end|><|im_start|>user <|audio_start|><|audio_pad|><|audio_end|><|im_end|>"
    "<|im_start|>assistant {% for x in messages if x.role == 'assistant' %}{{ x.content[0].text }}"
    "{% endfor %}"
)
GRANITE_TEMPLATE = (
    "{% if messages[0].role != 'system' %}it is {{ strftime_now('%B') | lower }} {% endif %}"
    "{% for x in messages %}<|role|>{{ x.role }} {{ x.content }}<|end_of_text|>{% endfor %}"
    "<|role|>assistant"
)
GRANITE_SYSTEM = (
    "Knowledge Cutoff Date: April 2024.\nToday's Date: April 9, 2025.\n"
    "You are Granite, developed by IBM. You are a helpful AI assistant"
)


def _tokenizer(controls, words=(), **named):
    pieces, merges = tiny.subwords("Ġ")
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE(tiny.numbered([*pieces, *"EG"]), merges))
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = tokenizers.decoders.ByteLevel()
    bpe.add_tokens(list(words))
    bpe.add_special_tokens(controls)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token=controls[0], pad_token=controls[0], **named
    )


def _text(tokenizer, **more):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return {"vocab_size": len(tokenizer), "tie_word_embeddings": False, **sizes, **heads, **more}


def _shape_answers(network, tokenizer, ends, scale):
    """Answers depend on the audio, end after some tokens, and hold no other control token."""
    for layer in network.model.language_model.layers:
        layer.self_attn.o_proj.weight.mul_(2)
        layer.mlp.down_proj.weight.mul_(3)
    network.lm_head.weight.mul_(scale)
    network.lm_head.weight[
        [token for token in tokenizer.added_tokens_decoder if token not in ends]
    ] = 0
    network.generation_config = transformers.GenerationConfig(
        eos_token_id=ends, pad_token_id=ends[0]
    )


def qwen3_asr(family, folder):
    audio = {
        f"audio{role}_token": f"<|audio_{word}|>" for role, word in [("", "pad"), ("_bos", "start")]
    }
    audio["audio_eos_token"] = "<|audio_end|>"
    controls = ["<|im_end|>", "<|endoftext|>", "<|im_start|>", *audio.values()]
    tokenizer = _tokenizer(controls, ["<asr_text>"], extra_special_tokens=audio)
    ends = tokenizer.convert_tokens_to_ids(controls[:2])
    encoder = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "output_dim": 32}
    config = transformers.Qwen3ASRConfig(
        audio_config={**encoder, "encoder_ffn_dim": 16, "downsample_hidden_size": 4},
        text_config=_text(tokenizer, head_dim=16),
        audio_token_id=tokenizer.audio_token_id,
        pad_token_id=ends[0],
        eos_token_id=ends,
        tie_word_embeddings=False,
    )
    network = tiny.widen(transformers.Qwen3ASRForConditionalGeneration(config))
    network.model.multi_modal_projector.linear_2.weight.mul_(3)
    tiny.ignore_level(network.model.audio_tower.conv2d1)
    _shape_answers(network, tokenizer, ends, 2)
    features = transformers.Qwen3ASRFeatureExtractor()
    return network, transformers.Qwen3ASRProcessor(features, tokenizer, QWEN_TEMPLATE)


def granite_speech(family, folder):
    tokenizer = _tokenizer(["<|end_of_text|>", "<|role|>", "<|audio|>"])
    tokenizer.chat_template = GRANITE_TEMPLATE
    scales = {"logits_scaling": 2.0, "embedding_multiplier": 1.5, "residual_multiplier": 0.7}
    sizes = {"hidden_size": 16, "encoder_hidden_size": 16, "intermediate_size": 16}
    config = transformers.GraniteSpeechConfig(
        text_config=_text(tokenizer, attention_multiplier=0.2, **scales),
        encoder_config={"num_layers": 2, "hidden_dim": 16, "num_heads": 2, "context_size": 20},
        projector_config={**sizes, "num_hidden_layers": 1, "num_attention_heads": 2},
        audio_token_index=tokenizer.convert_tokens_to_ids("<|audio|>"),
        has_lora_adapter=False,
        tie_word_embeddings=False,
    )
    network = tiny.widen(transformers.GraniteSpeechForConditionalGeneration(config))
    _shape_answers(network, tokenizer, [tokenizer.eos_token_id], 4)
    features = transformers.GraniteSpeechFeatureExtractor()
    processor = transformers.GraniteSpeechProcessor(
        features, tokenizer, chat_template=GRANITE_TEMPLATE
    )
    return network, processor


def request(folder, samples, language=None, context=None):
    """What transformers' processor makes of a clip, as each model's card calls it."""
    processor = transformers.AutoProcessor.from_pretrained(folder)
    if hasattr(processor, "apply_transcription_request"):
        return processor.apply_transcription_request(samples, language=language, prompt=context)
    asked = "<|audio|>can you transcribe the speech into a written format?"
    if context:
        asked = f"<|audio|>transcribe the speech to text. Keywords: {context}"
    chat = [{"role": "system", "content": GRANITE_SYSTEM}, {"role": "user", "content": asked}]
    text = processor.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    return processor(text, torch.from_numpy(samples), return_tensors="pt")


@torch.inference_mode()
def generated(network, inputs, most):
    written = network.generate(**inputs, max_new_tokens=most, do_sample=False)
    ends = network.generation_config.eos_token_id
    return [
        token for token in written[0, inputs["input_ids"].shape[1] :].tolist() if token not in ends
    ]
