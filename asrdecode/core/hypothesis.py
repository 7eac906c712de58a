"""A finished transcript with its scores and times."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from asrdecode.core import markup


@dataclass(frozen=True)
class Token:
    """One token of a hypothesis, with its scores and its time.

    Args:
        id: Its index in the model's vocabulary.
        text: What it writes. A token that starts a word starts with a space.
        log_prob: Its acoustic log-probability, without any scorer's gain or a TDT's duration.
        gains: The weighted score that each scorer gave it, by the scorer's name.
        start: When it starts, in seconds.
        end: When it ends, in seconds.

    Examples:
        >>> best = asrdecode.Recognizer(model).transcribe("call.wav").nbest[0]
        >>> doubtful = [token.text for token in best.tokens if token.log_prob < -1]
    """

    id: int
    text: str
    log_prob: float
    gains: Mapping[str, float]
    start: float
    end: float


class WordEvidence(NamedTuple):
    """What the search knew of one word, from which its confidence is estimated.

    The probabilities are the model's own, without any scorer's gain, and leave out punctuation.

    Args:
        text: The word as the model wrote it.
        log_prob: The sum of its tokens' log-probabilities.
        tokens: How many tokens it has.
        token_odds: The mean of their log-odds, which tells a sure token from a very sure one.
        nearby_odds: The mean log-odds of this word and of the three on each side.
        seconds: How long it lasts.
        frequency: How common it is, on the Zipf scale, or 0 if it is rarer than one in a million.
            It is None for a numeral, and where the language has no list or is not known.
        boost: What it gained from hotwords, or from another scorer that has keys.
        has_lm: Whether the search had an LM, or any other scorer but those and a length bonus.
        in_grammar: Whether the search was held to a grammar.
        rival_odds: In a grammar's best text, the odds of the other words that the beam tried in its
            place, with the scorers' gains. Otherwise None.

    Examples:
        >>> result = asrdecode.Recognizer(model).transcribe("call.wav")
        >>> rare = [word.text for word in result.words if word.evidence.frequency == 0]
    """

    text: str
    log_prob: float
    tokens: int
    token_odds: float
    nearby_odds: float
    seconds: float
    frequency: float | None
    boost: float
    has_lm: bool
    in_grammar: bool
    rival_odds: float | None = None


@dataclass(frozen=True)
class Word:
    """One word of a hypothesis, with its time and the probability that it is right.

    In a script without spaces, each character counts as a word.

    Args:
        text: The word, with any punctuation that is attached to it.
        start: When it starts, in seconds.
        end: When it ends, in seconds.
        confidence: The probability that it is right, whatever its case and punctuation.
        alternatives: Other words that the beam tried in its place, each with the probability that
            it is the right one, the likeliest first. Only an offline beam's best text has them.
        evidence: The `WordEvidence` behind its confidence, if it comes from a search.

    Examples:
        >>> result = asrdecode.Recognizer(model).transcribe("call.wav")
        >>> doubts = [word.alternatives for word in result.words if word.confidence < 0.8]
    """

    text: str
    start: float
    end: float
    confidence: float
    alternatives: tuple[tuple[str, float], ...] = field(default=(), kw_only=True, compare=False)
    evidence: WordEvidence | None = field(default=None, kw_only=True, compare=False, repr=False)

    @property
    def acoustic_prob(self) -> float:
        """The product of its tokens' acoustic probabilities, which no estimator changes."""
        return math.exp(self.evidence.log_prob) if self.evidence else self.confidence


def stored_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make `asdict` leave out a word's evidence, and its alternatives if it has none."""
    return {
        name: value
        for name, value in fields
        if name != "evidence" and (name != "alternatives" or value)
    }


@dataclass(frozen=True)
class Hypothesis:
    """One transcript of an n-best list, with its scores and times.

    Args:
        text: The transcript.
        words: Its words, with their times.
        tokens: Its tokens, with their scores and times.
        parts: The per-scorer scores, in natural-log units: the model's total under "acoustic", and
            each scorer's weighted total under its name.
        truncated: Whether the token limit stopped it, and not the model.
        looped: Whether a guard stopped it or took tokens out. Unless the search went on from the
            cut, `parts` still count those tokens.
        count: How many of the search's samples had these tokens.
        rank: What its search sorted it by, which is its score after any length penalty. It is None
            if it comes from no single search.

    Examples:
        >>> scorers = {"length": asrdecode.LengthBonus(0.5)}
        >>> best = asrdecode.Recognizer(model, scorers=scorers).transcribe("call.wav").nbest[0]
        >>> sorted(best.parts)
        ['acoustic', 'length']
    """

    text: str
    words: tuple[Word, ...]
    tokens: tuple[Token, ...]
    parts: Mapping[str, float]
    truncated: bool = False
    looped: bool = False
    count: int = 1
    rank: float | None = field(default=None, compare=False)

    @property
    def score(self) -> float:
        """The sum of `parts`, before any length penalty."""
        return sum(self.parts.values())

    def _repr_html_(self) -> str:
        words = ((word.text, word.confidence, _tooltip(word)) for word in self.words)
        parts = ", ".join(f"{name} {value:.2f}" for name, value in self.parts.items())
        return markup.block(markup.shaded(words), f" <small>({escape(parts)})</small>")


def _tooltip(word: Word) -> str:
    others = "".join(f"; {text} {probability:.2f}" for text, probability in word.alternatives)
    return f"{word.start:.2f} to {word.end:.2f} s, confidence {word.confidence:.2f}{others}"
