"""One result from those of a recording's pieces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from asrdecode.batching import Clip
from asrdecode.result import FLAGS, Result
from asrdecode.script import join_words
from asrdecode.search.hypothesis import Hypothesis, Token, Word

Timed = TypeVar("Timed", Token, Word)


def join(recording: Clip, pieces: Sequence[tuple[Clip, Result]], parts: Sequence[str]) -> Result:
    """`parts` names those of a score. Only each piece's best hypothesis counts."""
    pieces = sorted(pieces, key=lambda pair: pair[0].start)
    best = [(clip.start, result.nbest[0]) for clip, result in pieces]
    totals = dict.fromkeys(parts, 0.0)
    for _, each in best:
        totals |= {name: totals.get(name, 0) + value for name, value in each.parts.items()}
    whole = Hypothesis(
        join_words(each.text for _, each in best),
        tuple(_later(word, start) for start, each in best for word in each.words),
        tuple(_later(token, start) for start, each in best for token in each.tokens),
        totals,
        truncated=any(each.truncated for _, each in best),
        looped=any(each.looped for _, each in best),
    )
    raised = {flag for _, result in pieces for flag in result.flags} - {"no_speech"}
    if not whole.text and "no_text" not in raised:
        raised.add("no_speech")
    return Result(
        recording.utterance.id,
        (whole,),
        recording.seconds,
        flags=tuple(flag for flag in FLAGS if flag in raised),
        attempts=tuple(
            replace(attempt, start=round(clip.start, 3))
            for clip, result in pieces
            for attempt in result.attempts
        ),
        language=pieces[0][1].language if pieces else recording.language,
    )


def _later(timed: Timed, seconds: float) -> Timed:
    return replace(timed, start=round(timed.start + seconds, 3), end=round(timed.end + seconds, 3))
