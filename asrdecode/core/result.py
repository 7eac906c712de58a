"""What a recogniser gives for a clip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from asrdecode.core import markup
from asrdecode.core.attempt import Attempt
from asrdecode.core.hypothesis import Hypothesis, Word

FLAGS = ("loop", "token_limit", "fallback", "no_speech", "no_text")
Span = tuple[float, float]  # a start and an end, in seconds


def flags_of(hypotheses: Sequence[Hypothesis], *raised: str) -> tuple[str, ...]:
    """Those that were `raised` and those that the hypotheses call for, in the order of FLAGS."""
    found = [*raised, *("loop" for x in hypotheses if x.looped)]
    found += ("token_limit" for x in hypotheses if x.truncated)
    return tuple(dict.fromkeys([*(flag for flag in FLAGS if flag in found), *found]))


@dataclass(frozen=True)
class Result:
    """What a recogniser gives for one clip: its n-best list, or the reason why it failed.

    Args:
        id: The utterance's id. For a bare file it is the path.
        nbest: The hypotheses, best first. It is empty if the clip failed.
        duration: The clip's length in seconds.
        error: Why the clip failed, or None.
        flags: What was unusual, out of loop, token_limit, fallback, no_speech, no_text (speech
            that gave no text), untimed (a model that gives no word times), outside_grammar and
            not_rescored.
        attempts: Every search that a fallback made.
        language: The language of the speech, as the model was told it or detected it.
        gaps: The start and the end, in seconds, of each stretch that has a voice and no words.
        pieces: The start and the end of each piece that a long recording was decoded in.
        slots: With a grammar, the text of each of its rules that was used.
        unconstrained: With a grammar, the text that the search finds without it. That is also the
            `text` of a clip outside the grammar.

    Example:
        >>> good, bad = asrdecode.Recognizer(model).transcribe_all(["call.wav", "absent.wav"])
        >>> good.id, good.error, bad.nbest
        ('call.wav', None, ())
    """

    id: str
    nbest: tuple[Hypothesis, ...] = ()
    duration: float | None = None
    error: str | None = None
    flags: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    language: str | None = None
    gaps: tuple[tuple[float, float], ...] = ()
    pieces: tuple[tuple[float, float], ...] = ()
    slots: Mapping[str, str] | None = None
    unconstrained: str | None = None

    @property
    def text(self) -> str:
        """The text of the best hypothesis. It is empty if the clip failed."""
        return self.nbest[0].text if self.nbest else ""

    @property
    def words(self) -> tuple[Word, ...]:
        """The words of the best hypothesis, with their times."""
        return self.nbest[0].words if self.nbest else ()

    def _repr_html_(self) -> str:
        notes = "; ".join(filter(None, [self.id, self.error, *self.flags]))
        return markup.block(markup.paragraph(notes), *(x._repr_html_() for x in self.nbest))
