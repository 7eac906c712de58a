"""One result from those of a recording's pieces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from asrdecode.core.hypothesis import Hypothesis, Token, Word, concatenate
from asrdecode.core.result import Result, flags_of
from asrdecode.decoding.batches import Clip

Timed = TypeVar("Timed", Token, Word)


def join(recording: Clip, pieces: Sequence[tuple[Clip, Result]], empty: Hypothesis) -> Result:
    """`empty` has the parts of a score. Only each piece's best hypothesis counts."""
    pieces = sorted(pieces, key=lambda pair: pair[0].start)
    whole = concatenate([empty, *(_later(result.nbest[0], clip.start) for clip, result in pieces)])
    raised = {flag for _, result in pieces for flag in result.flags} - {"no_speech"}
    if not whole.text and "no_text" not in raised:
        raised.add("no_speech")
    return Result(
        recording.utterance.id,
        (whole,),
        recording.seconds,
        flags=flags_of((), *sorted(raised)),
        attempts=tuple(
            replace(attempt, start=round(clip.start, 3))
            for clip, result in pieces
            for attempt in result.attempts
        ),
        language=pieces[0][1].language if pieces else recording.language,
    )


def _later(hypothesis: Hypothesis, seconds: float) -> Hypothesis:
    def later(timed: Timed) -> Timed:
        start, end = round(timed.start + seconds, 3), round(timed.end + seconds, 3)
        return replace(timed, start=start, end=end)

    words, tokens = tuple(map(later, hypothesis.words)), tuple(map(later, hypothesis.tokens))
    return replace(hypothesis, words=words, tokens=tokens)
