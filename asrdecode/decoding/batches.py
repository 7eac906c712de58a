"""Clips to encoded batches, sorted by length. A bad clip fails alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.devices import now, tf32_only_if_asked
from asrdecode.core.errors import InputError, log
from asrdecode.core.heads import Encoded
from asrdecode.core.result import Result
from asrdecode.core.states import select
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import energy_in
from asrdecode.decoding.clip import Clip, failure, out_of_memory
from asrdecode.models.base import Model

Item = TypeVar("Item")
Answer = TypeVar("Answer")
OnError = Callable[[int, Result], None]  # is told a bad clip's index, and its result


@dataclass(frozen=True)
class EncodedBatch:
    """Clips of like length with their encoder's output, as `Recognizer.encode` gives them.

    Args:
        clips: What the search needs to know of each clip. Read it through the properties.
        encoded: The encoder's output, with a row for each clip.
        encode_s: The seconds that encoding took.

    Examples:
        >>> [batch] = asrdecode.Recognizer(model).encode(["monday.wav", "tuesday.wav"])
        >>> [clip.id for clip in batch.select([1, 1]).utterances]
        ['tuesday.wav', 'tuesday.wav']
    """

    clips: list[Clip]
    encoded: Encoded
    encode_s: float = 0.0

    @property
    def utterances(self) -> list[Utterance]:
        """Each row's utterance. A piece of a long recording has that recording's id."""
        return [clip.utterance for clip in self.clips]

    @property
    def indices(self) -> list[int]:
        """Each row's place in the list that was encoded."""
        return [clip.index for clip in self.clips]

    def audio(self, row: int) -> np.ndarray:
        """Read a row's audio, as mono float32 samples at 16 kHz."""
        return self.clips[row].samples()

    def select(self, rows: Sequence[int]) -> "EncodedBatch":
        """Give a batch of these rows, in this order. A row may come more than once."""
        if list(rows) == list(range(len(self.clips))):
            return self
        encoded = select(self.encoded, self.encoded.lengths.new_tensor(rows, dtype=torch.long))
        return EncodedBatch([self.clips[row] for row in rows], encoded, self.encode_s)


def merge_batches(batches: Sequence[EncodedBatch]) -> EncodedBatch:
    """Give one batch with the rows of all, in order."""
    if len(batches) == 1:
        return batches[0]
    rows = [row for batch in batches for row in batch.encoded.frames]
    lengths = torch.cat([batch.encoded.lengths for batch in batches])
    clips = [clip for batch in batches for clip in batch.clips]
    encode_s = sum(batch.encode_s for batch in batches)
    return EncodedBatch(clips, Encoded(pad_sequence(rows, batch_first=True), lengths), encode_s)


def raise_error(index: int, result: Result) -> None:
    raise InputError(result.error)


def plan_batches(lengths: Sequence[float], size: int, total: float) -> Iterator[list[int]]:
    """Group the indices of `lengths` into batches of like length.

    `total` bounds a batch with its padding. The longest go first, so that memory fails early.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        longest = lengths[order[0]]
        count = min(size, max(int(total / longest), 1)) if longest else size
        yield order[:count]
        del order[:count]


def encode_batches(
    model: Model, clips: Sequence[Clip], size: int, seconds: float, on_error: OnError
) -> Iterator[EncodedBatch]:
    """Read and encode clips, in batches within these limits. One batch's audio is in memory."""

    def encode(loaded: Sequence[tuple[Clip, Tensor]]) -> Iterator[EncodedBatch]:
        began = now(model.device)
        try:
            encoded = _run_encoder(model, [wave for _, wave in loaded])
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError) or not _is_in_working_order(model):
                raise
            cause = f"the encoder failed: {type(error).__name__}: {error}"
            if len(loaded) == 1:
                on_error(loaded[0][0].index, failure(loaded[0][0], cause))
            else:
                log.warning(f"on a batch of {len(loaded)}, {cause}; trying each clip alone")
                for item in loaded:
                    yield from encode([item])
            return
        _check_encoded(model, encoded, len(loaded))
        batch = EncodedBatch([clip for clip, _ in loaded], encoded, now(model.device) - began)
        broken = encoded.frames.isnan().flatten(1).any(1).tolist()
        for clip in (clip for clip, bad in zip(batch.clips, broken, strict=True) if bad):
            on_error(clip.index, failure(clip, "the encoder overflowed on these samples"))
        if not all(broken):
            yield batch.select([row for row, bad in enumerate(broken) if not bad])

    def too_large(loaded: tuple[Clip, Tensor]) -> None:
        on_error(loaded[0].index, out_of_memory(loaded[0]))

    for indices in plan_batches([clip.seconds for clip in clips], size, seconds):
        loaded = []
        for clip in (clips[index] for index in indices):
            try:
                wave = model.read_clip(clip.utterance)
            except InputError as error:
                on_error(clip.index, Result(clip.utterance.id, error=str(error)))
            else:
                is_audio = model.reads_audio and wave.ndim == 1
                energy = energy_in(wave.numpy(force=True)) if is_audio else None
                loaded.append((replace(clip, energy=energy), wave))
        yield from in_halves(encode, loaded, too_large)


def encode_waves(model: Model, waves: Sequence[Tensor]) -> Encoded:
    """Run the encoder, and check the shapes that it gives."""
    encoded = _run_encoder(model, waves)
    _check_encoded(model, encoded, len(waves))
    return encoded


@torch.inference_mode()
@tf32_only_if_asked()
def _run_encoder(model: Model, waves: Sequence[Tensor]) -> Encoded:
    return Encoded(*model.encode(waves))


def _is_in_working_order(model: Model) -> bool:
    """Say whether the encoder takes a second of noise. If not, its failure is no clip's fault."""
    noise = torch.randn(model.sample_rate, generator=torch.Generator().manual_seed(0)) / 10
    with suppress(Exception):
        return model.reads_audio and len(_run_encoder(model, [noise]).frames) == 1
    return False


def _check_encoded(model: Model, encoded: Encoded, count: int) -> None:
    frames, lengths = encoded
    if lengths.shape != (count,) or len(frames) != count or lengths.max() > len(frames[0]):
        raise InputError(
            f"{model!r} gave frames of shape {list(frames.shape)} and the lengths "
            f"{lengths.tolist()} for {count} clips; frames are [batch, time, features]"
        )
    model.check_frames(encoded, model.vocabulary)


def in_halves(
    work: Callable[[Sequence[Item]], Iterable[Answer]],
    items: Sequence[Item],
    too_large: Callable[[Item], Answer | None],
) -> Iterator[Answer]:
    """Give the answers of `work`, which gets half the items whenever a GPU's memory runs out."""
    # The retry is outside the block, since the error's traceback holds on to the tensors.
    with suppress(torch.OutOfMemoryError):
        yield from list(work(items)) if items else ()
        return
    if len(items) == 1:
        yield from filter(None, [too_large(items[0])])
        return
    log.warning(f"out of memory on a batch of {len(items)}; trying its halves")
    for half in items[: len(items) // 2], items[len(items) // 2 :]:
        yield from in_halves(work, half, too_large)
