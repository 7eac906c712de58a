"""Whisper base at beam 5, from samples to text, against transformers and CTranslate2.

All get the same batches of 8, of every tenth utterance, and are told the language. asrdecode also
has its guard and times its words, which the peers do not. Needs the `peers` extra.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import common
import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import asrdecode
from asrdecode.models.registry import quiet

NAME, BATCH, BEAM = common.MODELS["whisper"], 8, 5

Decoder = Callable[[Sequence[np.ndarray]], list[str]]


def ours(dtype: str = "float32") -> Decoder:
    model = asrdecode.load_model(NAME, device="cpu", dtype=dtype)
    recognizer = asrdecode.Recognizer(model, asrdecode.Beam(beam_size=BEAM), language="en")
    return lambda waves: [result.text for result in recognizer.transcribe_all(waves)]


def transformers(processor: Any) -> Decoder:
    network = WhisperForConditionalGeneration.from_pretrained(NAME).eval()

    @torch.inference_mode()
    def decode(waves: Sequence[np.ndarray]) -> list[str]:
        features = processor(waves, sampling_rate=16_000, return_tensors="pt").input_features
        tokens = network.generate(features, num_beams=BEAM, language="en", task="transcribe")
        return processor.batch_decode(tokens, skip_special_tokens=True)

    return decode


def ctranslate2(processor: Any, precision: str = "float32") -> Decoder:
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(NAME).convert(folder, force=True)
        threads = torch.get_num_threads()
        network = ctranslate2.models.Whisper(folder, compute_type=precision, intra_threads=threads)
    prompt = [f"<|{name}|>" for name in ("startoftranscript", "en", "transcribe", "notimestamps")]

    def decode(waves: Sequence[np.ndarray]) -> list[str]:
        features = processor(waves, sampling_rate=16_000, return_tensors="np").input_features
        stored = ctranslate2.StorageView.from_array(features)
        outputs = network.generate(stored, [prompt] * len(waves), beam_size=BEAM)
        return processor.batch_decode(
            [x.sequences_ids[0] for x in outputs], skip_special_tokens=True
        )

    return decode


def in_batches(decoder: Decoder, waves: Sequence[np.ndarray]) -> list[str]:
    return [text for i in range(0, len(waves), BATCH) for text in decoder(waves[i : i + BATCH])]


def main() -> None:
    utterances = common.read(common.arguments(__doc__).data, "librispeech")[::10]
    utterances = [replace(clip, audio=common.samples(clip)) for clip in utterances]
    utterances.sort(key=lambda clip: -len(clip.audio))
    waves = [clip.audio for clip in utterances]
    print(f"{len(waves)} clips, {sum(map(len, waves)) / 16_000:.0f} s")
    with quiet():
        processor = WhisperProcessor.from_pretrained(NAME)
        decoders = {
            "asrdecode": ours(),
            "transformers": transformers(processor),
            "CTranslate2": ctranslate2(processor),
        }
        for decoder in decoders.values():
            decoder(waves[-1:])  # a first call also sets things up
        work = {name: partial(in_batches, decoder, waves) for name, decoder in decoders.items()}
        common.race(common.EncodedSet(None, utterances, []), work)


if __name__ == "__main__":
    main()
