"""What transformers itself makes of a clip, with an adapter's own weights."""

import itertools

import torch
import transformers

from asrdecode.core.heads import AttentionHead, CtcHead
from asrdecode.models.fastconformer.canary import Canary
from asrdecode.models.fastconformer.cohere import Cohere


def inputs(model, samples):
    heard = model.features(samples, sampling_rate=16_000, return_tensors="pt")
    return {name: value for name, value in heard.items() if name != "audio_chunk_index"}


def canary_prompt(model, source, target=None, marks="pnc", context=""):
    """As the published checkpoint's chat template writes it."""
    text = (
        f"<|startofcontext|>{context}<|startoftranscript|><|emo:undefined|><|{source}|>"
        f"<|{target or source}|><|{marks}|><|noitn|><|notimestamp|><|nodiarize|>"
    )
    return model.tokenizer.encode(text, add_special_tokens=False)


@torch.inference_mode()
def greedy_tokens(model, samples, language="en"):
    network, heard = model.network, inputs(model, samples)
    if isinstance(model, CtcHead):
        if hasattr(network, "generate"):  # which blanks the frames past the audio
            labels = network.generate(**heard)[0].tolist()
        else:
            labels = network(**heard).logits[0].argmax(1).tolist()
        return [
            label for label, _ in itertools.groupby(labels) if label != network.config.pad_token_id
        ]
    if isinstance(model, Canary):
        prompt = canary_prompt(model, language)
        if isinstance(model, Cohere):
            processor = transformers.CohereAsrProcessor(model.features, model.tokenizer)
            prompt = processor.get_decoder_prompt_ids(language)
        room = model.transformer.positions - len(prompt)
        written = network.generate(
            **heard, decoder_input_ids=torch.tensor([prompt]), max_new_tokens=room
        )
        return [
            token
            for token in written[0, len(prompt) :].tolist()
            if token != network.config.eos_token_id
        ]
    if isinstance(model, AttentionHead):
        options = {"language": language, "task": "transcribe"} if model.languages else {}
        written = network.generate(**heard, **options)[0].tolist()
        return [token for token in written if token != network.config.eos_token_id]
    written = network.generate(**heard, max_new_tokens=2000).sequences[0].tolist()
    return [token for token in written if token != network.config.blank_token_id]
