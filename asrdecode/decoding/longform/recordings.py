"""Cutting several recordings at once, so that their pieces share batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.join import Piece
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.models.base import Model


def decode_recordings(
    recordings: Sequence[Clip],
    method: LongAudio,
    model: Model,
    decode: Callable[[list[Clip]], Mapping[int, Result]],
) -> Iterator[tuple[Clip, list[Piece] | Result]]:
    """Yield each recording with its pieces, or with its error if a piece has failed.

    `decode` gives the results of pieces by their indices.
    """
    cuttings = {recording: method.cut(recording, model) for recording in recordings}
    answers: dict[Clip, list[Result]] = {}
    while cuttings:
        wanted: dict[Clip, list[Clip]] = {}
        for recording, cutting in cuttings.items():
            results = answers.get(recording)
            try:
                if errors := [result.error for result in results or () if result.error]:
                    raise InputError(errors[0])
                wanted[recording] = next(cutting) if results is None else cutting.send(results)
            except StopIteration as finished:
                yield recording, [Piece(*piece) for piece in finished.value]
            except InputError as error:
                yield recording, Result(recording.utterance.id, error=str(error))
        cuttings = {recording: cuttings[recording] for recording in wanted}

        pieces = [clip for clips in wanted.values() for clip in clips]
        decoded = decode([replace(clip, index=index) for index, clip in enumerate(pieces)])
        in_order = (decoded[index] for index in range(len(pieces)))
        answers = {
            recording: [next(in_order) for _ in clips] for recording, clips in wanted.items()
        }
