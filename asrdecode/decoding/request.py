"""A request: all that one search of one clip needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from asrdecode.core.heads import Prompt
from asrdecode.decoding.clip import Clip
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer, Scorer
from asrdecode.search.strategies import Strategy


class PerClip(NamedTuple):
    """A request's scorer or guard that differs from clip to clip, and still shares a batch.

    Args:
        make: Gives the part for a batch, from the `value` of each of its rows.
        value: This clip's value.

    Examples:
        >>> guard = asrdecode.AudioGuard()
        >>> resuming = asrdecode.PerClip(guard.resume_guard, asrdecode.Cut([4], [7, 7, 7]))
    """

    make: Callable[[Sequence[Any]], Any]
    value: Any


@dataclass(frozen=True, eq=False)
class Request:
    """All that one search of one clip needs. A `Retry` policy makes one with `dataclasses.replace`.

    Requests share a batch if they have equal strategies and the very same scorers and guard.

    Args:
        clip: The audio. Any other than the clip's own, such as `clip.between(2, 5)`, is encoded.
        search: The strategy.
        scorers: The scorers, by name.
        guard: The guard, or None.
        prompt: What an attention model is told, the language among it.
        prefix: Tokens that the transcript must begin with.
        limit: The most tokens that an attention model may write in this search.
        budget: The steps that it may take in all attempts on this audio together. None is no bound.
        reason: Why it is made, which its `Attempt` records.
        final: Whether it is searched as it stands, with no other policy to judge or retry it.
        hotwords: Phrases that a hotword scorer takes in place of the utterance's own, or None.
        encoder: The model that encodes the audio, if that is a `ModelWrapper` of the recogniser's.

    Examples:
        >>> from dataclasses import replace
        >>> [batch] = asrdecode.Recognizer(model).encode(["call.wav"])
        >>> request = asrdecode.Request(batch.clips[0], asrdecode.Greedy())
        >>> wider = replace(request, search=asrdecode.Beam(beam_size=16), reason="wider")
    """

    clip: Clip
    search: Strategy
    scorers: Mapping[str, Scorer[Any] | Rescorer | PerClip] = field(default_factory=dict)
    guard: Guard[Any] | PerClip | None = None
    prompt: Prompt = Prompt()
    prefix: tuple[int, ...] = ()
    limit: int | None = None
    budget: int | None = None
    reason: str = "first"
    final: bool = False
    hotwords: tuple[str, ...] | None = None
    encoder: Model | None = None


def share_a_batch(first: Request, second: Request) -> bool:
    """Say whether one search can serve both requests."""
    return (
        first.search == second.search
        and first.prompt.timestamps == second.prompt.timestamps
        and first.scorers.keys() == second.scorers.keys()
        and all(_same_part(part, second.scorers[name]) for name, part in first.scorers.items())
        and _same_part(first.guard, second.guard)
    )


def _same_part(first: object, second: object) -> bool:
    if isinstance(first, PerClip) and isinstance(second, PerClip):
        return first.make == second.make
    return first is second
