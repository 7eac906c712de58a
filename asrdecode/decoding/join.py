"""One result from those of a recording's pieces."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple, TypeVar

from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.core.result import Result, Span, flags_of
from asrdecode.decoding.clip import Clip
from asrdecode.text.scripts import join_words
from asrdecode.text.words import concatenate

Timed = TypeVar("Timed", Token, Word)


class Piece(NamedTuple):
    """A stretch of a recording, and its result."""

    clip: Clip
    result: Result


def join(whole: Clip, pieces: Sequence[Piece], nbest: int) -> Result:
    """Give the result of a clip that was decoded in pieces, with times from its own start."""
    pieces = sorted(pieces, key=lambda piece: piece.clip.start)
    results = [_moved(result, clip.start - whole.start, clip.seconds) for clip, result in pieces]
    hypotheses = tuple(map(concatenate, _best_choices([result.nbest for result in results], nbest)))
    flags = {flag for result in results for flag in result.flags} - {"no_speech"}
    if not hypotheses[0].text and "no_text" not in flags:
        flags.add("no_speech")
    joined = Result(
        whole.utterance.id,
        hypotheses,
        whole.seconds,
        flags=flags_of((), *sorted(flags)),
        attempts=tuple(attempt for result in results for attempt in result.attempts),
        language=results[0].language if results else whole.language,
        gaps=tuple(gap for result in results for gap in result.gaps),
        pieces=tuple(span for result in results for span in result.pieces),
    )
    return _with_slots(joined, results)


def _moved(result: Result, seconds: float, length: float) -> Result:
    """Give a piece's result with all its times so much later."""
    return replace(
        result,
        nbest=tuple(later(hypothesis, seconds) for hypothesis in result.nbest),
        gaps=tuple(shifted(gap, seconds) for gap in result.gaps),
        pieces=tuple(shifted(span, seconds) for span in result.pieces or [(0, length)]),
    )


def _with_slots(joined: Result, results: Sequence[Result]) -> Result:
    """Join the slots and the free texts, since each piece was held to a grammar by itself."""
    filled = [result.slots for result in results if result.slots is not None]
    if not filled:
        return joined
    names = dict.fromkeys(name for slots in filled for name in slots)
    slots = {name: join_words(slots.get(name, "") for slots in filled) for name in names}
    free_text = join_words(result.unconstrained or "" for result in results)
    return replace(joined, slots=slots, unconstrained=free_text)


def _best_choices(lists: Sequence[Sequence[Hypothesis]], count: int) -> list[list[Hypothesis]]:
    """Give the ways to take a hypothesis from each list that lose least score against their first.

    A list is ranked by more than its scores, so none counts as better than one that outranks it.
    """
    choices: list[tuple[float, list[Hypothesis]]] = [(0, [])]
    for nbest in lists:
        losses = list(accumulate((nbest[0].score - hypothesis.score for hypothesis in nbest), max))
        longer = [
            (lost + loss, [*chosen, hypothesis])
            for lost, chosen in choices
            for loss, hypothesis in zip(losses, nbest, strict=True)
        ]
        choices = sorted(longer, key=lambda choice: choice[0])[:count]
    return [chosen for _, chosen in choices]


def shifted(span: Span, seconds: float) -> Span:
    return round(span[0] + seconds, 3), round(span[1] + seconds, 3)


def later(hypothesis: Hypothesis, seconds: float) -> Hypothesis:
    """Give a hypothesis whose words and tokens are so much later."""
    return retimed(hypothesis, lambda span: shifted(span, seconds))


def retimed(hypothesis: Hypothesis, move: Callable[[Span], Span]) -> Hypothesis:
    """Give a hypothesis whose words and tokens have the times that `move` makes of theirs."""

    def moved(timed: Timed) -> Timed:
        start, end = move((timed.start, timed.end))
        return replace(timed, start=start, end=end)

    words, tokens = tuple(map(moved, hypothesis.words)), tuple(map(moved, hypothesis.tokens))
    return replace(hypothesis, words=words, tokens=tokens)
