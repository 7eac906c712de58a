"""How audio is streamed, and which set-ups can stream."""

from dataclasses import dataclass, replace

from asrdecode.core.errors import check_flag, check_number
from asrdecode.models.base import Model
from asrdecode.search.endpoints import UNLIMITED, Rules

_DAY_MS = 86_400_000


@dataclass(frozen=True, kw_only=True)
class Streaming:
    """Times are rounded to whole frames. A rule that is None is off."""

    chunk_ms: float | None = None
    """The audio that is encoded and searched at once. None is a cache-aware encoder's own chunk,
    or 2000 for a sliding buffer."""
    left_ms: float = 10_000
    """Sliding buffer: the audio before a chunk that the encoder sees again."""
    right_ms: float = 2000
    """Sliding buffer: the audio after a chunk that the encoder waits for."""
    token_bonus: float | None = None
    """What beam search gains for each token. None is the model's default."""
    tail_ms: float = 0
    """Silence that is added when a stream finishes."""
    settle_ms: float | None = 4000
    """The longest that the hypotheses of a beam may disagree."""
    endpointing: bool = True
    """False turns the next three rules off."""
    silence_ms: float | None = 1200
    """The blanks after a token that make an endpoint."""
    idle_ms: float | None = 5000
    """The blanks that make one where there has been no token."""
    length_ms: float | None = None
    """The time from one endpoint after which there is another, even inside a word."""

    def __post_init__(self) -> None:
        check_flag("stream.endpointing", self.endpointing)
        check_number("stream.token_bonus", self.token_bonus, or_none=True)
        for name in "left_ms", "right_ms", "tail_ms":
            check_number(f"stream.{name}", getattr(self, name), 0, 600_000)
        for name in "chunk_ms", "settle_ms", "silence_ms", "idle_ms", "length_ms":
            check_number(f"stream.{name}", getattr(self, name), 10, _DAY_MS, or_none=True)


def with_bonus(settings: Streaming, model: Model) -> Streaming:
    """On the frames of a window that is cut from speech, a TDT often rates skipping a sentence
    above writing it, and beam search finds that path."""
    if settings.token_bonus is not None:
        return settings
    return replace(settings, token_bonus=0 if model.cached_encoder else model.buffer_bonus)


def frames_in(milliseconds: float, model: Model) -> int:
    return round(milliseconds / 1000 / model.frame_seconds)


def rules_for(settings: Streaming, model: Model) -> Rules:
    def frames(milliseconds: float | None) -> int:
        return UNLIMITED if milliseconds is None else max(frames_in(milliseconds, model), 1)

    endpoints = (settings.silence_ms, settings.idle_ms, settings.length_ms)
    silence, idle, length = (frames(x if settings.endpointing else None) for x in endpoints)
    # A disagreement lasts until the second mark after it.
    return Rules(silence, idle, length, settle=max(frames(settings.settle_ms) // 2, 1))
