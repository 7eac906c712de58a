"""The record of one search of one clip, and the measures of repetition in it."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_ENTROPY_TOKENS = 32


@dataclass(frozen=True)
class Attempt:
    search: str
    """greedy, beam or sample."""
    temperature: float
    text: str
    steps: int
    mean_log_prob: float
    """Acoustic alone."""
    compression_ratio: float
    entropy: float | None
    """Of the last 32 tokens, in nats, if there are more."""
    no_speech_prob: float | None
    faults: tuple[str, ...] = ()
    """Why it did not pass: loop, repetitive, unsure, token_limit or no_text. Empty if it did."""
    kept: bool = False
    drops_earlier: bool = False
    """It was kept, and was so hot that the next window starts without earlier text."""
    start: float = 0.0
    """Where its piece of a long recording begins, in seconds."""


def compression_ratio(text: bytes) -> float:
    clean = text.decode(errors="replace").strip().encode()
    return len(clean) / len(zlib.compress(clean))


def tail_entropy(tokens: Sequence[int]) -> float | None:
    if len(tokens) <= _ENTROPY_TOKENS:
        return None
    shares = [count / _ENTROPY_TOKENS for count in Counter(tokens[-_ENTROPY_TOKENS:]).values()]
    return sum(share * math.log(1 / share) for share in shares)
