"""How audio is streamed, and the rules and scorers that follow from that."""

from dataclasses import dataclass

from asrdecode.core.errors import check_flag, check_number
from asrdecode.models.base import Model
from asrdecode.scorers.length import LengthBonus
from asrdecode.search.endpoints import UNLIMITED, Rules
from asrdecode.search.strategies import Strategy

_DAY_MS = 86_400_000


@dataclass(frozen=True, kw_only=True)
class Streaming:
    """The settings of a `Streamer`: how audio is cut into chunks, and where a segment ends.

    An encoder that was not trained to stream goes through a sliding buffer, which encodes each
    chunk again with the audio around it. An attention model decodes its buffer again with each
    chunk. Times are in milliseconds and are rounded to whole frames. A rule that is None is off.

    Args:
        chunk_ms: The audio that is encoded and searched at once. None is a cache-aware encoder's
            own chunk, or 2000 for a sliding buffer.
        left_ms: For a sliding buffer, the audio before a chunk that the encoder sees again.
        right_ms: For a sliding buffer, the audio after a chunk that the encoder waits for.
        token_bonus: What beam search gains for each token.
        tail_ms: The silence that is added when a stream finishes.
        settle_ms: The longest that the hypotheses of a beam may disagree.
        endpointing: False turns the next three rules off.
        silence_ms: The blanks after a token that make an endpoint.
        idle_ms: The blanks that make an endpoint where there has been no token.
        length_ms: The time from one endpoint after which there is another, even inside a word.
        clear_ms: For an attention model, how far before the end of the audio a word must end to be
            final. With None, a word is final once two passes agree on it.

    Examples:
        >>> settings = asrdecode.Streaming(chunk_ms=960, silence_ms=800)
        >>> streamer = asrdecode.Streamer(asrdecode.Recognizer(model), settings)
    """

    chunk_ms: float | None = None
    left_ms: float = 10_000
    right_ms: float = 2000
    token_bonus: float | None = 0
    tail_ms: float = 0
    settle_ms: float | None = 4000
    endpointing: bool = True
    silence_ms: float | None = 1200
    idle_ms: float | None = 5000
    length_ms: float | None = None
    clear_ms: float | None = 500

    def __post_init__(self) -> None:
        check_flag("stream.endpointing", self.endpointing)
        check_number("stream.token_bonus", self.token_bonus, or_none=True)
        for name in "left_ms", "right_ms", "tail_ms":
            check_number(f"stream.{name}", getattr(self, name), 0, 600_000)
        check_number("stream.clear_ms", self.clear_ms, 0, 600_000, or_none=True)
        for name in "chunk_ms", "settle_ms", "silence_ms", "idle_ms", "length_ms":
            check_number(f"stream.{name}", getattr(self, name), 10, _DAY_MS, or_none=True)


def frames_in(milliseconds: float, model: Model) -> int:
    return round(milliseconds / 1000 / model.frame_seconds)


def rules_for(settings: Streaming, model: Model) -> Rules:
    """Give the rules for endpoints: in frames for a frame search, and otherwise in seconds."""

    def frames(milliseconds: float | None) -> int:
        return UNLIMITED if milliseconds is None else max(frames_in(milliseconds, model), 1)

    def limit(milliseconds: float | None) -> float:
        if milliseconds is None or not settings.endpointing:
            return UNLIMITED
        return frames(milliseconds) if model.frame_synchronous else milliseconds / 1000

    # A disagreement lasts until the second mark after it.
    settle = max(frames(settings.settle_ms) // 2, 1)
    return Rules(
        limit(settings.silence_ms), limit(settings.idle_ms), limit(settings.length_ms), settle
    )


def flat_bonus(settings: Streaming, search: Strategy) -> dict[str, LengthBonus]:
    """Give the scorer that pays `token_bonus` by its name, or none. Only a beam gets it."""
    if not settings.token_bonus or search.beam_size == 1:
        return {}
    return {"(stream)": LengthBonus(settings.token_bonus)}
