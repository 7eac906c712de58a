"""Following the plans of several recordings at once, so that their pieces share batches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result
from asrdecode.decoding.batches import Clip
from asrdecode.decoding.longform.base import LongAudio, Piece
from asrdecode.models.base import Model

Joined = TypeVar("Joined")


def decode_recordings(
    recordings: Sequence[Clip],
    method: LongAudio,
    model: Model,
    decode: Callable[[list[Clip]], Iterable[tuple[int, Result]]],
    join: Callable[[Clip, list[Piece]], Joined],
) -> list[Joined | Result]:
    """`decode` gives each piece's index and result. A piece that fails fails its recording."""
    plans = {at: method._plan(recording, model) for at, recording in enumerate(recordings)}
    answers: dict[int, list[Result]] = {}
    results: dict[int, Joined | Result] = {}
    while plans:
        wanted: dict[int, list[Clip]] = {}
        for at, plan in plans.items():
            try:
                if errors := [each.error for each in answers.get(at, ()) if each.error]:
                    raise InputError(errors[0])
                wanted[at] = plan.send(answers[at]) if at in answers else next(plan)
            except StopIteration as finished:
                results[at] = join(recordings[at], finished.value)
            except InputError as error:
                results[at] = Result(recordings[at].utterance.id, error=str(error))
        plans = {at: plans[at] for at in wanted}

        pieces = [clip for clips in wanted.values() for clip in clips]
        found = dict(decode([replace(clip, index=index) for index, clip in enumerate(pieces)]))
        in_order = (found[index] for index in range(len(pieces)))
        answers = {at: [next(in_order) for _ in clips] for at, clips in wanted.items()}
    return [results[at] for at in range(len(recordings))]
