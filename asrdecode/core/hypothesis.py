"""A finished transcript with its scores and times."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape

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


@dataclass(frozen=True)
class Word:
    """One word of a hypothesis, with its time and the model's confidence in it.

    In a script without spaces, each character counts as a word.

    Args:
        text: The word, with any punctuation that is attached to it.
        start: When it starts, in seconds.
        end: When it ends, in seconds.
        confidence: The product of the acoustic probabilities of its tokens.

    Examples:
        >>> result = asrdecode.Recognizer(model).transcribe("call.wav")
        >>> times = [(word.text, word.start, word.end) for word in result.words]
    """

    text: str
    start: float
    end: float
    confidence: float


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
        words = (
            (
                word.text,
                word.confidence,
                f"{word.start:.2f} to {word.end:.2f} s, confidence {word.confidence:.2f}",
            )
            for word in self.words
        )
        parts = ", ".join(f"{name} {value:.2f}" for name, value in self.parts.items())
        return markup.block(markup.shaded(words), f" <small>({escape(parts)})</small>")
