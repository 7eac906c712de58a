"""Whisper small's search, a clip at a time: speculative, greedy, and transformers' assisted one.

The large model's frames are ready for all, and a draft's time includes its own encoder.
Both of our searches have the default guard.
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


def assisted(test_set: common.EncodedSet) -> Callable[[], list[str]]:
    processor = WhisperProcessor.from_pretrained(LARGE)
    large, small = (WhisperForConditionalGeneration.from_pretrained(x) for x in (LARGE, SMALL))
    waves = list(map(common.samples, test_set.utterances))
    features = processor(waves, sampling_rate=16_000, return_tensors="pt").input_features.split(1)
    frames = {batch.indices[0]: batch.encoded.frames for batch in test_set.in_batches(1)}
    heard: list[BaseModelOutput] = []
    large.model.encoder.forward = lambda *_, **__: heard[-1]

    @torch.inference_mode()
    def decode(index: int) -> str:
        heard[:] = [BaseModelOutput(last_hidden_state=frames[index])]
        tokens = large.generate(features[index], assistant_model=small, language="en")
        return processor.decode(tokens[0], skip_special_tokens=True)

    return lambda: list(map(decode, range(len(waves))))


def main() -> None:
    test_set = common.encode("whisper-small", common.arguments(__doc__).data, "readers", every=11)

    def ours(search: asrdecode.Strategy) -> Callable[[], list[str]]:
        return partial(
            common.decode, asrdecode.Recognizer(test_set.model, search), test_set.in_batches(1)
        )

    work = {
        "speculative": ours(asrdecode.Speculative(draft=SMALL)),
        "greedy": ours(asrdecode.Greedy()),
    }
    with quiet():
        work["transformers, assisted"] = assisted(test_set)
        work["speculative"]()  # which lays the weights out for our steps
        common.race(test_set, work)


if __name__ == "__main__":
    main()
