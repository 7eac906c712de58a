"""What a recogniser gives for a clip."""

from collections.abc import Sequence
from dataclasses import dataclass

from asrdecode.core import markup
from asrdecode.core.attempt import Attempt
from asrdecode.core.hypothesis import Hypothesis, Word

FLAGS = ("loop", "token_limit", "fallback", "no_speech", "no_text")


def flags_of(hypotheses: Sequence[Hypothesis], *raised: str) -> tuple[str, ...]:
    """Those that were `raised` and those that the hypotheses call for, in the order of FLAGS."""
    found = [*raised, *("loop" for x in hypotheses if x.looped)]
    found += ("token_limit" for x in hypotheses if x.truncated)
    return tuple(dict.fromkeys([*(flag for flag in FLAGS if flag in found), *found]))


@dataclass(frozen=True)
class Result:
    id: str
    nbest: tuple[Hypothesis, ...] = ()
    """Best first. Empty if the clip failed."""
    duration: float | None = None
    error: str | None = None
    flags: tuple[str, ...] = ()
    """Of loop, token_limit, fallback, no_speech, and no_text (speech that produced none)."""
    attempts: tuple[Attempt, ...] = ()
    """Every search that a fallback made."""
    language: str | None = None
    """Of the speech, as the model was told it or detected it."""

    @property
    def text(self) -> str:
        return self.nbest[0].text if self.nbest else ""

    @property
    def words(self) -> tuple[Word, ...]:
        return self.nbest[0].words if self.nbest else ()

    def _repr_html_(self) -> str:
        notes = "; ".join(filter(None, [self.id, self.error, *self.flags]))
        return markup.block(markup.paragraph(notes), *(x._repr_html_() for x in self.nbest))
