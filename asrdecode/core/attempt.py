"""The record of one search of one clip, and the measures of repetition in it."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_ENTROPY_TOKENS = 32


@dataclass(frozen=True)
class Attempt:
    """The record of one search that a fallback made for a clip. `Result.attempts` lists them.

    Args:
        search: The name of the strategy's class in lower case, such as greedy, beam or sample.
        temperature: The temperature of sampling, or 0 for any other search.
        text: The best transcript of this search.
        steps: The steps that the search took.
        mean_log_prob: The mean acoustic log-probability of the tokens, without any scorer's gain.
        compression_ratio: The text's size over its size after zlib. Repetition makes it high.
        entropy: The entropy of the last 32 tokens in nats, or None if there are no more than 32.
            Repetition makes it low.
        no_speech_prob: The probability that the clip holds no speech, if the model gives one.
        faults: Why it did not pass: loop, repetitive, unsure, token_limit or no_text. It is empty
            if the attempt passed.
        kept: Whether this attempt became the result.
        drops_earlier: Whether it was kept at so high a temperature that the next window of a long
            recording starts without the earlier text.
        start: Where its piece of a long recording begins, in seconds.

    Example:
        >>> recognizer = asrdecode.Recognizer(model, fallback=asrdecode.Escalate())
        >>> recognizer.transcribe("call.wav").attempts[0].search
        'greedy'
    """

    search: str
    temperature: float
    text: str
    steps: int
    mean_log_prob: float
    compression_ratio: float
    entropy: float | None
    no_speech_prob: float | None
    faults: tuple[str, ...] = ()
    kept: bool = False
    drops_earlier: bool = False
    start: float = 0.0


def compression_ratio(text: bytes) -> float:
    clean = text.decode(errors="replace").strip().encode()
    return len(clean) / len(zlib.compress(clean))


def tail_entropy(tokens: Sequence[int]) -> float | None:
    if len(tokens) <= _ENTROPY_TOKENS:
        return None
    shares = [count / _ENTROPY_TOKENS for count in Counter(tokens[-_ENTROPY_TOKENS:]).values()]
    return sum(share * math.log(1 / share) for share in shares)
