"""One clip and what is known about it."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Utterance:
    id: str
    audio: "str | Path | ArrayLike | None" = None
    """A file, or mono floating-point samples at 16 kHz."""
    _: KW_ONLY
    offset: float | None = None
    """With `duration`, picks a stretch of the file. Without it, the whole file is read."""
    duration: float | None = None
    text: str | None = None
    """The reference. An empty one means that nothing is said; None, that it is not known."""
    lang: str | None = None
    speaker: str | None = None
    rare_words: tuple[str, ...] | None = None
    hotwords: tuple[str, ...] = ()
