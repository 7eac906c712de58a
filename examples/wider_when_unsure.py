"""A retry policy that pays for a wide beam only where the model is unsure of some word.

asrdecode run +retries.wider._target_=examples.wider_when_unsure.WiderWhenUnsure
python examples/wider_when_unsure.py call.wav
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import asrdecode


@dataclass(frozen=True)
class WiderWhenUnsure(asrdecode.Retry):
    """Searches a clip once more if a word's confidence is below `threshold`, and keeps that."""

    threshold: float = 0.5
    beam_size: int = 16

    def propose(self, attempts: Sequence[asrdecode.Attempt]) -> asrdecode.Request | None:
        first = attempts[0]
        unsure = any(word.confidence < self.threshold for word in first.result.words)
        if len(attempts) > 1 or not unsure:
            return None
        wider = asrdecode.Beam(beam_size=self.beam_size, nbest=first.request.search.nbest)
        return replace(first.request, search=wider, reason="unsure")


if __name__ == "__main__":
    model = asrdecode.load_model("facebook/wav2vec2-base-960h")
    recognizer = asrdecode.Recognizer(model, asrdecode.Greedy(), retries=[WiderWhenUnsure()])
    for attempt in recognizer.transcribe(sys.argv[1]).attempts:
        print(attempt.reason, attempt.search, "kept" if attempt.kept else "-", attempt.text)
