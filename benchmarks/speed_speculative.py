"""Whisper small's search, a clip at a time: speculative, greedy, and transformers' assisted one.

The large model's frames are ready for all, and a draft's time includes its own encoder.
"""

from collections.abc import Callable
from functools import partial

import common
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.modeling_outputs import BaseModelOutput

import asrdecode
from asrdecode.models.registry import quiet

LARGE, SMALL = common.MODELS["whisper-small"], common.MODELS["whisper-tiny"]


def assisted(found: common.EncodedSet) -> Callable[[], list[str]]:
    processor = WhisperProcessor.from_pretrained(LARGE)
    large, small = (WhisperForConditionalGeneration.from_pretrained(x) for x in (LARGE, SMALL))
    waves = list(map(common.samples, found.utterances))
    features = processor(waves, sampling_rate=16_000, return_tensors="pt").input_features.split(1)
    frames = {batch.indices[0]: batch.encoded.frames for batch in found.in_batches(1)}
    heard: list[BaseModelOutput] = []
    large.model.encoder.forward = lambda *_, **__: heard[-1]

    @torch.inference_mode()
    def decode(at: int) -> str:
        heard[:] = [BaseModelOutput(last_hidden_state=frames[at])]
        tokens = large.generate(features[at], assistant_model=small, language="en")
        return processor.decode(tokens[0], skip_special_tokens=True)

    return lambda: list(map(decode, range(len(waves))))


def main() -> None:
    found = common.encode("whisper-small", common.arguments(__doc__).data, "readers", every=11)

    def ours(search: asrdecode.Strategy) -> Callable[[], list[str]]:
        return partial(
            common.decode, asrdecode.Recognizer(found.model, search), found.in_batches(1)
        )

    work = {
        "speculative": ours(asrdecode.Speculative(draft=SMALL)),
        "greedy": ours(asrdecode.Greedy()),
    }
    with quiet():
        work["transformers, assisted"] = assisted(found)
        work["speculative"]()  # which lays the weights out for our steps
        common.race(found, work)


if __name__ == "__main__":
    main()
