"""Which searches a fallback tries, when one has failed, and which it keeps."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from asrdecode.core.attempt import Attempt
from asrdecode.core.errors import InputError, check_choice, check_flag, check_integer, check_number
from asrdecode.core.heads import ALL_KINDS
from asrdecode.models.base import Model
from asrdecode.search.strategies import MAX_BEAM, Greedy, Sample, Strategy, limits_of

_HOT = 0.5  # above this temperature, earlier text is dropped from the prompt


class FallbackStage(NamedTuple):
    search: Strategy
    floor: float | None = None  # the lowest mean log-probability that passes


@dataclass(frozen=True, kw_only=True)
class Fallback(ABC):
    """What all fallbacks share. `WhisperFallback` describes the fields."""

    kinds: ClassVar[tuple[str, ...]]
    _thorough: ClassVar[bool]  # also retries speech without text, and the model's token limit
    temperatures: Sequence[float]
    best_of: int = 5
    log_prob_threshold: float | None = -1.0
    repetition: str = "zlib"
    repetition_threshold: float | None = 2.4
    spare_repeats: bool = False
    no_speech_threshold: float | None = 0.6
    drop_earlier: str = "after"
    steps_per_second: float | None = 13.0
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.temperatures, str) or not isinstance(self.temperatures, Sequence):
            raise InputError(f"fallback.temperatures must be a list, not {self.temperatures!r}")
        for temperature in self.temperatures:
            check_number("each of fallback.temperatures", temperature, 0)
        object.__setattr__(self, "temperatures", tuple(self.temperatures))
        check_integer("fallback.best_of", self.best_of, 1, MAX_BEAM)
        check_choice("fallback.repetition", self.repetition, ("zlib", "entropy"))
        check_flag("fallback.spare_repeats", self.spare_repeats)
        check_choice("fallback.drop_earlier", self.drop_earlier, ("after", "retry"))
        check_integer("seed", self.seed, 0)
        check_number("fallback.log_prob_threshold", self.log_prob_threshold, -1e9, 0, or_none=True)
        check_number(
            "fallback.repetition_threshold", self.repetition_threshold, 0, 1e9, or_none=True
        )
        check_number("fallback.no_speech_threshold", self.no_speech_threshold, 0, 1, or_none=True)
        check_number("fallback.steps_per_second", self.steps_per_second, 0, 1e6, or_none=True)

    @abstractmethod
    def schedule(self, search: Strategy, model: Model) -> list[FallbackStage]:
        """Give the searches to try in turn, each with the mean log-probability that passes."""

    def _choose(self, attempts: Sequence[Attempt]) -> int:
        """Of attempts that all failed. Loops are surest of all, so they must be ranked apart."""

        def merit(index: int) -> tuple[bool, bool, float]:
            faults = {*attempts[index].faults}
            whole = faults.isdisjoint({"token_limit", "no_text"})
            return faults.isdisjoint({"loop", "repetitive"}), whole, attempts[index].mean_log_prob

        return max(reversed(range(len(attempts))), key=merit)

    def _sampling(self, search: Strategy, temperature: float, attempt: int) -> FallbackStage:
        sample = Sample(
            temperature=temperature,
            best_of=self.best_of,
            seed=zlib.crc32(f"{self.seed} {attempt}".encode()),
            nbest=min(search.nbest, self.best_of),
            length_penalty=getattr(search, "length_penalty", None),
            max_tokens=search.max_tokens,
        )
        return FallbackStage(sample, self.log_prob_threshold)

    def _is_repetitive(self, attempt: Attempt) -> bool:
        if self.repetition_threshold is None:
            return False
        if self.repetition == "zlib":
            return attempt.compression_ratio > self.repetition_threshold
        return attempt.entropy is not None and attempt.entropy < self.repetition_threshold

    def _is_silent(self, attempt: Attempt) -> bool:
        if self.no_speech_threshold is None or attempt.no_speech_prob is None:
            return False
        floor = self.log_prob_threshold
        unsure = floor is None or attempt.mean_log_prob < floor
        return unsure and attempt.no_speech_prob > self.no_speech_threshold

    def _drops_earlier(self, when: str, temperature: float) -> bool:
        return self.drop_earlier == when and temperature > _HOT


@dataclass(frozen=True, kw_only=True)
class WhisperFallback(Fallback):
    """The temperature fallback of OpenAI's Whisper, for attention models.

    A clip whose transcript is unsure or repetitive is searched again at the next temperature. If no
    attempt passes it keeps the last, unless that one ran into a limit or a loop. A threshold of
    None turns its test off.

    Args:
        temperatures: Those to try in turn. At 0 it runs the recogniser's own search, and above 0 it
            samples.
        best_of: How many transcripts are drawn at each temperature above 0.
        log_prob_threshold: The lowest mean acoustic log-probability that passes.
        repetition: The measure of repetition: zlib, as in openai-whisper, or entropy, as in
            whisper.cpp.
        repetition_threshold: A text is repetitive with a zlib ratio above it, or with an entropy
            below it.
        spare_repeats: Whether a repetitive text passes if it ended by itself and the clip has time
            for it.
        no_speech_threshold: An unsure clip whose no-speech probability is above it is emptied and
            not tried again.
        drop_earlier: In sequential windows, a temperature above 0.5 drops the earlier text from the
            prompt `after` that window, as in openai-whisper, or for the `retry` itself, as in
            whisper.cpp.
        steps_per_second: A clip may take this many decoder steps for each second, and 10 more, in
            all its attempts. One search gets half, or the first all of them where a guard watches
            it. None sets no limit.
        seed: With an utterance's id and the attempt, it fixes the draws.

    Example:
        >>> fallback = asrdecode.WhisperFallback(temperatures=[0, 0.5])
        >>> result = asrdecode.Recognizer(whisper, fallback=fallback).transcribe("call.wav")
        >>> result.attempts[0].temperature
        0.0
    """

    kinds = ("attention",)
    _thorough = False
    temperatures: Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.temperatures:
            raise InputError("fallback.temperatures needs at least one, such as [0]")

    def schedule(self, search: Strategy, model: Model) -> list[FallbackStage]:
        """Give a search for each temperature, with the mean log-probability that passes."""
        return [
            self._sampling(search, heat, index)
            if heat
            else FallbackStage(search, self.log_prob_threshold)
            for index, heat in enumerate(self.temperatures)
        ]

    def _choose(self, attempts: Sequence[Attempt]) -> int:
        if {"token_limit", "loop"}.isdisjoint(attempts[-1].faults):
            return len(attempts) - 1
        return super()._choose(attempts)


@dataclass(frozen=True, kw_only=True)
class Escalate(Fallback):
    """A fallback for every kind of model, which pays for a beam only where greedy search fails.

    Where the beam fails too, an attention model goes on to sampling. The beam is the recogniser's
    own search, or the default beam if that is greedy. If all attempts fail it keeps the best. The
    other arguments are those of `WhisperFallback`.

    Args:
        temperatures: Those at which an attention model samples after its beam has failed.
        greedy_threshold: The lowest mean log-probability at which greedy search passes. None takes
            the model's own.

    Example:
        >>> fallback = asrdecode.Escalate(greedy_threshold=-0.1)
        >>> result = asrdecode.Recognizer(model, fallback=fallback).transcribe("call.wav")
        >>> searches = [attempt.search for attempt in result.attempts]
    """

    kinds = ALL_KINDS
    _thorough = True
    temperatures: Sequence[float] = (0.4, 0.8)
    spare_repeats: bool = True
    greedy_threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("fallback.greedy_threshold", self.greedy_threshold, -1e9, 0, or_none=True)

    def schedule(self, search: Strategy, model: Model) -> list[FallbackStage]:
        """Give greedy search, the beam and any sampling, each with the score that passes."""
        floor = model.greedy_threshold if self.greedy_threshold is None else self.greedy_threshold
        greedy, beam = FallbackStage(Greedy(**limits_of(search)), floor), search.escalated()
        if model.frame_synchronous:
            return [greedy, FallbackStage(beam)]
        hot = [self._sampling(beam, x, at) for at, x in enumerate(self.temperatures, 2) if x]
        return [greedy, FallbackStage(beam, self.log_prob_threshold), *hot]
