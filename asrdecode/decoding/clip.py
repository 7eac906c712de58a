"""A clip: an utterance or a stretch of one, with what decoding needs to know of it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result
from asrdecode.data.audio import load_audio, source_name, stretch
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import FRAME_SECONDS, has_voice, voice_in
from asrdecode.models.base import Model
from asrdecode.text.languages import language_of


@dataclass(frozen=True, eq=False)
class Clip:
    """The audio that one search decodes: an utterance, or a piece of a long recording.

    Args:
        index: Its place in the list that the recogniser was given.
        utterance: Its `Utterance`. A piece has the id of its recording.
        seconds: Its length.
        language: The language of the speech as the model names it, or None.
        start: Where it begins in its recording, in seconds.
        earlier: For a window that is written in timed segments, the tokens written before it.
        target: The language to translate into as the model names it, or None.
        error: Why it cannot be decoded, or None.
        known_voice: Its share of the recording's `voice`, if that has been detected.
        cut_costs: How bad each of the detector's frames is for a cut, if it may be cut again.
        energy: That of each of those frames, once its audio has been read for the encoder.
        stands_for: If it is a view of another clip, as one at another speed is, that one's length.
        next_clip: The clip or piece that its group decodes after it, or None.
        group: What it shares with the other clips of its group, or None.

    Examples:
        >>> [batch] = asrdecode.Recognizer(model).encode(["call.wav"])
        >>> batch.clips[0].between(0.25, 0.75).seconds
        0.5
    """

    index: int
    utterance: Utterance
    seconds: float
    language: str | None = None
    start: float = 0.0
    earlier: tuple[int, ...] | None = None
    target: str | None = None
    error: str | None = None
    known_voice: np.ndarray | None = field(default=None, repr=False)
    cut_costs: np.ndarray | None = field(default=None, repr=False)
    energy: np.ndarray | None = field(default=None, repr=False)
    stands_for: float | None = None
    next_clip: "Clip | None" = field(default=None, repr=False)
    group: Any = field(default=None, repr=False)

    @cached_property
    def voice(self) -> np.ndarray:
        """The detector's probability of a voice in each 32 ms. Stored logits have no voice."""
        if self.known_voice is not None:
            return self.known_voice
        with suppress(InputError):
            return voice_in(self.samples())
        return np.zeros(1)

    @cached_property
    def has_voice(self) -> bool:
        """Whether the detector finds that someone speaks in it."""
        return has_voice(self.utterance)

    def between(self, start: float, end: float) -> "Clip":
        """Give the stretch between two times, which count from this clip's start."""
        frames = slice(round(start / FRAME_SECONDS), round(end / FRAME_SECONDS))
        return replace(
            self,
            utterance=stretch(self.utterance, start, end, Model.sample_rate),
            seconds=end - start,
            start=self.start + start,
            stands_for=None,
            next_clip=None,
            known_voice=None if self.known_voice is None else self.known_voice[frames],
            cut_costs=None if self.cut_costs is None else self.cut_costs[frames],
            energy=None,
        )

    def with_samples(self, samples: np.ndarray) -> "Clip":
        """Give a view of it that has other audio, as mono samples at 16 kHz."""
        return replace(
            self,
            utterance=replace(
                self.utterance, audio=samples, offset=None, duration=None, channel=None
            ),
            seconds=len(samples) / Model.sample_rate,
            stands_for=self.stands_for or self.seconds,
            known_voice=None,
            cut_costs=None,
            energy=None,
        )

    def samples(self) -> np.ndarray:
        """Read its audio, as mono float32 samples at 16 kHz."""
        return load_audio(self.utterance, Model.sample_rate)


def failure(clip: Clip, cause: str) -> Result:
    """Give the result of a clip that failed, with its file's name before the cause."""
    return Result(clip.utterance.id, error=f"{source_name(clip.utterance)}: {cause}")


def out_of_memory(clip: Clip) -> Result:
    remedy = "try dtype=bfloat16, a narrower beam or shorter pieces"
    return failure(clip, f"out of memory, even alone; {remedy}")


def inspect_clip(model: Model, index: int, utterance: Utterance, language: str | None) -> Clip:
    """Find an utterance's length and languages, from no more than its file's header."""
    try:
        seconds = model.clip_seconds(utterance)
        spoken = language or utterance.lang
        code = model.language_code(spoken) if spoken else None
        target = _target_language(model, code or spoken, utterance.target_lang)
        return Clip(index, utterance, seconds, code, target=target)
    except InputError as error:
        return Clip(index, utterance, 0.0, error=str(error))


def _target_language(model: Model, source: str | None, target: str | None) -> str | None:
    """Give the language to translate into, or None to transcribe.

    A model that cannot translate is refused only if the speech is known to be in another language.
    """
    if not target or (source and language_of(source) == language_of(target)):
        return None
    try:
        return model.target_code(target)
    except InputError:
        if source:
            raise
        return None
