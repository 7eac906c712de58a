"""Utterances to encoded batches, sorted by length. A bad clip fails alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.devices import now
from asrdecode.core.errors import InputError, log
from asrdecode.core.heads import Encoded
from asrdecode.core.result import Result
from asrdecode.core.states import select
from asrdecode.data.audio import load_audio, source_name
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import voice_in
from asrdecode.models.base import Model
from asrdecode.text.languages import language_of

Item = TypeVar("Item")
Answer = TypeVar("Answer")
OnError = Callable[[int, Result], None]  # is told a bad clip's index, and its result


@dataclass(frozen=True)
class Clip:
    index: int  # in the caller's list
    utterance: Utterance
    seconds: float
    language: str | None  # as the model names it
    start: float = 0.0  # of a piece, in its recording
    earlier: tuple[int, ...] | None = None  # of a sequential window: the tokens written before it
    target: str | None = None  # the language to translate into, as the model names it
    known_voice: np.ndarray | None = field(default=None, compare=False, repr=False)

    @cached_property
    def voice(self) -> np.ndarray:
        """The detector's probabilities. A piece has them from its recording. Without audio, as for
        stored logits, no voice is known of."""
        if self.known_voice is not None:
            return self.known_voice
        with suppress(InputError):
            return voice_in(load_audio(self.utterance, Model.sample_rate))
        return np.zeros(1)

    def failure(self, cause: str) -> Result:
        return Result(self.utterance.id, error=f"{source_name(self.utterance)}: {cause}")

    def out_of_memory(self) -> Result:
        remedy = "try dtype=bfloat16, a narrower beam or shorter pieces"
        return self.failure(f"out of memory, even alone; {remedy}")


@dataclass(frozen=True)
class EncodedBatch:
    """Clips of like length with their encoder's output, as `Recognizer.encode` gives them.

    Args:
        clips: What the search needs to know of each clip. Read it through the properties.
        encoded: The encoder's output, with a row for each clip.
        encode_s: The seconds that encoding took.

    Example:
        >>> [batch] = asrdecode.Recognizer(model).encode(["monday.wav", "tuesday.wav"])
        >>> [each.id for each in batch.select([1, 1]).utterances]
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
        return load_audio(self.clips[row].utterance, Model.sample_rate)

    def select(self, rows: Sequence[int]) -> "EncodedBatch":
        """Give a batch of these rows, in this order. A row may come more than once."""
        if list(rows) == list(range(len(self.clips))):
            return self
        encoded = select(self.encoded, self.encoded.lengths.new_tensor(rows, dtype=torch.long))
        return EncodedBatch([self.clips[row] for row in rows], encoded, self.encode_s)


def merge_batches(batches: Sequence[EncodedBatch]) -> EncodedBatch:
    if len(batches) == 1:
        return batches[0]
    frames = pad_sequence([row for x in batches for row in x.encoded.frames], batch_first=True)
    encoded = Encoded(frames, torch.cat([x.encoded.lengths for x in batches]))
    clips = [clip for x in batches for clip in x.clips]
    return EncodedBatch(clips, encoded, sum(x.encode_s for x in batches))


def raise_error(index: int, result: Result) -> None:
    raise InputError(result.error)


def inspect_clips(
    model: Model, utterances: Sequence[Utterance], language: str | None, on_error: OnError
) -> Iterator[Clip]:
    """Only the files' headers are read."""
    for index, utterance in enumerate(utterances):
        try:
            seconds, named = model.clip_seconds(utterance), language or utterance.lang
            code = model.language_code(named) if named else None
            target = _target(model, code or named, utterance.target_lang)
            yield Clip(index, utterance, seconds, code, target=target)
        except InputError as error:
            on_error(index, Result(utterance.id, error=str(error)))


def _target(model: Model, source: str | None, target: str | None) -> str | None:
    """What to translate into. A model that cannot is refused only if the speech is known to be in
    another language."""
    if not target or source and language_of(source) == language_of(target):
        return None
    with suppress(*[] if source else [InputError]):
        return model.target_code(target)
    return None


def plan_batches(lengths: Sequence[float], size: int, total: float) -> Iterator[list[int]]:
    """Indices into `lengths`. `total` bounds a batch with its padding, and the longest go first,
    so that memory fails early."""
    order = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    while order:
        count = min(size, max(int(total / lengths[order[0]]), 1)) if lengths[order[0]] else size
        yield order[:count]
        del order[:count]


def encode_batches(
    model: Model, clips: Sequence[Clip], size: int, seconds: float, on_error: OnError
) -> Iterator[EncodedBatch]:
    """Only one batch's audio is in memory at a time."""

    def encode(loaded: Sequence[tuple[Clip, Tensor]]) -> Iterator[EncodedBatch]:
        began = now(model.device)
        encoded = encode_waves(model, [wave for _, wave in loaded])
        batch = EncodedBatch([clip for clip, _ in loaded], encoded, now(model.device) - began)
        broken = encoded.frames.isnan().flatten(1).any(1).tolist()
        for clip in (clip for clip, bad in zip(batch.clips, broken, strict=True) if bad):
            on_error(clip.index, clip.failure("the encoder overflowed on these samples"))
        if not all(broken):
            yield batch.select([row for row, bad in enumerate(broken) if not bad])

    for group in plan_batches([clip.seconds for clip in clips], size, seconds):
        loaded = []
        for clip in (clips[at] for at in group):
            try:
                loaded.append((clip, model.read_clip(clip.utterance)))
            except InputError as error:
                on_error(clip.index, Result(clip.utterance.id, error=str(error)))
        yield from in_halves(encode, loaded, lambda x: on_error(x[0].index, x[0].out_of_memory()))


@torch.inference_mode()
def encode_waves(model: Model, waves: Sequence[Tensor]) -> Encoded:
    encoded = Encoded(*model.encode(waves))
    frames, lengths = encoded
    if (
        lengths.shape != (len(waves),)
        or len(frames) != len(waves)
        or lengths.max() > len(frames[0])
    ):
        raise InputError(
            f"{model!r} gave frames of shape {list(frames.shape)} and the lengths "
            f"{lengths.tolist()} for {len(waves)} clips; frames are [batch, time, features]"
        )
    model.check_frames(encoded, model.vocabulary)
    return encoded


def in_halves(
    work: Callable[[Sequence[Item]], Iterable[Answer]],
    items: Sequence[Item],
    too_large: Callable[[Item], Answer | None],
) -> Iterator[Answer]:
    """The answers of `work`, which gets half as many items whenever a GPU's memory runs out."""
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
