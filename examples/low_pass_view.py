"""A retry policy that decodes a muffled view of a doubtful clip too, and lets the two texts vote.

asrdecode run model=wav2vec2 +retries.view._target_=examples.low_pass_view.LowPassView
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import asrdecode


@dataclass(frozen=True)
class LowPassView(asrdecode.Retry):
    """Takes out all above `cutoff` hertz, which changes no word's time."""

    cutoff: float = 4000

    def propose(self, attempts: Sequence[asrdecode.Attempt]) -> asrdecode.Request | None:
        request, words = attempts[0].request, attempts[0].result.words
        if len(attempts) > 1 or all(word.confidence > 0.9 for word in words):
            return None
        samples = request.clip.samples()
        is_low = np.fft.rfftfreq(len(samples), 1 / 16_000) < self.cutoff
        muffled = np.fft.irfft(np.fft.rfft(samples) * is_low, len(samples))
        return replace(request, clip=request.clip.with_samples(muffled), reason="low_pass")

    def choose(self, attempts: Sequence[asrdecode.Attempt]) -> asrdecode.Attempt:
        result = asrdecode.vote([attempt.result for attempt in attempts])
        sources = tuple(source for attempt in attempts for source in attempt.sources)
        return replace(attempts[0], result=result, sources=sources)
