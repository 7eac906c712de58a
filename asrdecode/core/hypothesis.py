"""A finished transcript with its scores and times."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate

from asrdecode.core import markup
from asrdecode.core.script import UNSPACED, join_words
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.search.backtrace import TokenHypothesis

# A run of non-space, but each character of a script without spaces stands alone.
WORD = re.compile(rf"[^\s\w]*[{UNSPACED}][^\s\w]*|[^\s{UNSPACED}]+")


@dataclass(frozen=True)
class Token:
    id: int
    text: str
    log_prob: float
    """Acoustic alone: no scorer's gain and no TDT duration."""
    gains: Mapping[str, float]
    start: float
    end: float


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float
    confidence: float
    """The product of the acoustic probabilities of its tokens."""


@dataclass(frozen=True)
class Hypothesis:
    text: str
    words: tuple[Word, ...]
    tokens: tuple[Token, ...]
    parts: Mapping[str, float]
    """The "acoustic" total and each scorer's, in natural-log units."""
    truncated: bool = False
    """Stopped by the token limit, not by the model."""
    looped: bool = False
    """A guard stopped it or took tokens out. Unless it was decoded on, `parts` still count them."""

    @property
    def score(self) -> float:
        return sum(self.parts.values())

    def _repr_html_(self) -> str:
        words = (
            (x.text, x.confidence, f"{x.start:.2f} to {x.end:.2f} s, confidence {x.confidence:.2f}")
            for x in self.words
        )
        parts = ", ".join(f"{name} {value:.2f}" for name, value in self.parts.items())
        return markup.block(markup.shaded(words), f" <small>({escape(parts)})</small>")


def in_seconds(
    frames: Sequence[tuple[int, int]], frame_seconds: float, latest: float | None
) -> list[tuple[float, float]]:
    """A causal encoder has frames past the audio's end, `latest`. They count as its last one."""
    if latest is None:
        latest = last = math.inf
    else:
        last = max(math.ceil(round(latest / frame_seconds, 6)) - 1, 0)
    return [
        (round(min(start, last) * frame_seconds, 3), min(round(end * frame_seconds, 3), latest))
        for start, end in frames
    ]


def detokenize(
    path: TokenHypothesis,
    times: Sequence[tuple[float, float]],
    columns: Mapping[str, int],
    vocabulary: Vocabulary,
) -> Hypothesis:
    """`columns` names the path's gains."""
    tokens = tuple(
        Token(
            token,
            vocabulary.pieces[token].decode(errors="backslashreplace"),
            log_prob,
            {name: gains[at] for name, at in columns.items()},
            *time,
        )
        for token, log_prob, gains, time in zip(
            path.tokens, path.log_probs, path.gains, times, strict=True
        )
    )
    parts = {"acoustic": path.acoustic, **{name: path.parts[at] for name, at in columns.items()}}
    text = vocabulary.decode(path.tokens)
    return Hypothesis(text, _words(tokens, vocabulary), tokens, parts, path.truncated, path.stopped)


def concatenate(pieces: Sequence[Hypothesis], parts: Sequence[str]) -> Hypothesis:
    """One after the other. `parts` names those of a score."""
    totals = dict.fromkeys(parts, 0.0)
    for each in pieces:
        totals |= {name: totals.get(name, 0) + value for name, value in each.parts.items()}
    return Hypothesis(
        join_words(each.text for each in pieces),
        tuple(word for each in pieces for word in each.words),
        tuple(token for each in pieces for token in each.tokens),
        totals,
        truncated=any(each.truncated for each in pieces),
        looped=any(each.looped for each in pieces),
    )


def _words(tokens: Sequence[Token], vocabulary: Vocabulary) -> tuple[Word, ...]:
    pieces = [vocabulary.pieces[token.id] for token in tokens]
    piece_ends = list(accumulate(map(len, pieces)))
    # With surrogate escapes even broken UTF-8 encodes back to as many bytes as it had.
    text = b"".join(pieces).decode(errors="surrogateescape")
    offsets = [0, *accumulate(len(char.encode(errors="surrogateescape")) for char in text)]
    words = []
    for match in WORD.finditer(text):
        first = bisect_right(piece_ends, offsets[match.start()])
        last = bisect_right(piece_ends, offsets[match.end()] - 1)
        own = tokens[first : last + 1]
        # Models often write punctuation late, in the pause after the word.
        spoken = [token for token in own if any(map(str.isalnum, token.text))] or own
        written = match[0].encode(errors="surrogateescape").decode(errors="replace")
        confidence = math.exp(sum(token.log_prob for token in spoken))
        words.append(Word(written, spoken[0].start, spoken[-1].end, confidence))
    return tuple(words)
