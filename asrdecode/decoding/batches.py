"""Utterances to encoded batches, sorted by length. A bad clip fails alone."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.core.heads import Encoded
from asrdecode.core.states import select
from asrdecode.data.audio import audio_seconds, load_audio, source_name
from asrdecode.data.utterance import Utterance
from asrdecode.models.base import Model

log = logging.getLogger("asrdecode")

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_SHORTEST_SECONDS = 0.1  # shorter clips are padded with silence, since encoders need a few frames


@dataclass(frozen=True)
class Clip:
    index: int  # in the caller's list
    utterance: Utterance
    seconds: float
    language: str | None  # as the model names it
    start: float = 0.0  # of a piece, in its recording
    earlier: tuple[int, ...] | None = None  # of a sequential window: the tokens written before it


@dataclass(frozen=True)
class Failure:
    index: int
    message: str


@dataclass(frozen=True)
class EncodedBatch:
    clips: list[Clip]
    encoded: Encoded
    encode_s: float


def now(device: torch.device) -> float:
    """The time once the device has finished its work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def inspect_clips(
    model: Model, utterances: Sequence[Utterance], language: str | None
) -> Iterator[Clip | Failure]:
    """Only the files' headers are read."""
    for index, utterance in enumerate(utterances):
        try:
            seconds, named = audio_seconds(utterance, model.sample_rate), language or utterance.lang
            yield Clip(index, utterance, seconds, model.language_code(named) if named else None)
        except InputError as error:
            yield Failure(index, str(error))


def encode_batches(
    model: Model, clips: Sequence[Clip], batch_size: int, batch_seconds: float
) -> Iterator[EncodedBatch | Failure]:
    """Only one batch's audio is in memory at a time."""
    for batch in plan_batches(clips, batch_size, batch_seconds):
        yield from _encode(model, batch)


def plan_batches(clips: Sequence[Clip], size: int, seconds: float) -> Iterator[list[Clip]]:
    """`seconds` bounds a batch with its padding. The longest go first, so memory fails early."""
    batch: list[Clip] = []
    for clip in sorted(clips, key=lambda clip: -clip.seconds):
        if batch and (len(batch) == size or (len(batch) + 1) * batch[0].seconds > seconds):
            yield batch
            batch = []
        batch.append(clip)
    if batch:
        yield batch


def _encode(model: Model, batch: list[Clip]) -> Iterator[EncodedBatch | Failure]:
    loaded = []
    for clip in batch:
        try:
            loaded.append((clip, _wave(model, clip.utterance)))
        except InputError as error:
            yield Failure(clip.index, str(error))
    if loaded:
        encode = partial(_encode_waves, model)
        yield from in_halves(encode, loaded, lambda x: Failure(x[0].index, out_of_memory(x[0])))


def _encode_waves(
    model: Model, loaded: Sequence[tuple[Clip, Tensor]]
) -> Iterator[EncodedBatch | Failure]:
    clips, began = [clip for clip, _ in loaded], now(model.device)
    with torch.inference_mode():
        encoded = model.encode([wave for _, wave in loaded])
    encode_s = now(model.device) - began

    broken = encoded.frames.isnan().flatten(1).any(1)
    if broken.any():
        for row in broken.nonzero()[:, 0].tolist():
            name = source_name(clips[row].utterance)
            yield Failure(clips[row].index, f"{name}: the encoder overflowed on these samples")
        sound = (~broken).nonzero()[:, 0]
        clips, encoded = [clips[row] for row in sound.tolist()], select(encoded, sound)
    if clips:
        yield EncodedBatch(clips, encoded, encode_s)


def in_halves(
    work: Callable[[Sequence[Item]], Iterable[Answer]],
    items: Sequence[Item],
    too_large: Callable[[Item], Answer],
) -> Iterator[Answer]:
    """The answers of `work`, which gets half as many items whenever a GPU's memory runs out."""
    # The retry is outside the block, since the error's traceback holds on to the tensors.
    with suppress(torch.OutOfMemoryError):
        yield from list(work(items))
        return
    if len(items) == 1:
        yield too_large(items[0])
        return
    log.warning(f"out of memory on a batch of {len(items)}; trying its halves")
    for half in items[: len(items) // 2], items[len(items) // 2 :]:
        yield from in_halves(work, half, too_large)


def out_of_memory(clip: Clip) -> str:
    return (
        f"{source_name(clip.utterance)}: out of memory, even alone; "
        "try dtype=bfloat16, a narrower beam or shorter pieces"
    )


def _wave(model: Model, utterance: Utterance) -> Tensor:
    return long_enough(torch.from_numpy(load_audio(utterance, model.sample_rate)), model)


def long_enough(wave: Tensor, model: Model) -> Tensor:
    lacking = round(_SHORTEST_SECONDS * model.sample_rate) - len(wave)
    return torch.nn.functional.pad(wave, (0, max(lacking, 0)))
