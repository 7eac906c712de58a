"""One result from those of a recording's pieces."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.core.result import Result, Span, flags_of
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.longform.base import Piece
from asrdecode.text.scripts import join_words
from asrdecode.text.words import concatenate

Timed = TypeVar("Timed", Token, Word)


def join(recording: Clip, pieces: Sequence[Piece], empty: Hypothesis, nbest: int) -> Result:
    """`empty` has the parts of a score."""
    pieces = sorted(pieces, key=lambda each: each.clip.start)
    lists = [[later(x, clip.start) for x in result.nbest] for clip, result in pieces]
    whole = tuple(concatenate([empty, *choice]) for choice in _best_choices(lists, nbest))
    raised = {flag for _, result in pieces for flag in result.flags} - {"no_speech"}
    if not whole[0].text and "no_text" not in raised:
        raised.add("no_speech")
    return Result(
        recording.utterance.id,
        whole,
        recording.seconds,
        flags=flags_of((), *sorted(raised)),
        attempts=tuple(
            replace(attempt, start=round(clip.start, 3))
            for clip, result in pieces
            for attempt in result.attempts
        ),
        language=pieces[0].result.language if pieces else recording.language,
        gaps=tuple(shifted(x, clip.start) for clip, result in pieces for x in result.gaps),
        **_grammars([result for _, result in pieces if result.slots is not None]),
        pieces=tuple(shifted((0, clip.seconds), clip.start) for clip, _ in pieces),
    )


def _grammars(results: Sequence[Result]) -> dict[str, Any]:
    """Each piece was held to the grammar by itself."""
    names = dict.fromkeys(name for each in results for name in each.slots or ())
    slots = {x: join_words((each.slots or {}).get(x, "") for each in results) for x in names}
    free = join_words(each.unconstrained or "" for each in results)
    return {"slots": slots, "unconstrained": free} if results else {}


def _best_choices(lists: Sequence[Sequence[Hypothesis]], count: int) -> list[list[Hypothesis]]:
    """The ways to take a hypothesis from each list that give up least score against their first.

    A list is ranked by more than its scores, so none counts as better than one that outranks it.
    """
    choices: list[tuple[float, list[Hypothesis]]] = [(0, [])]
    for own in lists:
        losses = list(accumulate((own[0].score - each.score for each in own), max))
        longer = [
            (lost + loss, [*chosen, each])
            for lost, chosen in choices
            for loss, each in zip(losses, own, strict=True)
        ]
        choices = sorted(longer, key=lambda choice: choice[0])[:count]
    return [chosen for _, chosen in choices]


def shifted(span: Span, seconds: float) -> Span:
    return round(span[0] + seconds, 3), round(span[1] + seconds, 3)


def later(hypothesis: Hypothesis, seconds: float) -> Hypothesis:
    def moved(timed: Timed) -> Timed:
        start, end = shifted((timed.start, timed.end), seconds)
        return replace(timed, start=start, end=end)

    words, tokens = tuple(map(moved, hypothesis.words)), tuple(map(moved, hypothesis.tokens))
    return replace(hypothesis, words=words, tokens=tokens)
