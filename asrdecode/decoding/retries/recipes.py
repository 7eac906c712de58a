"""The two built-in fallbacks: Whisper's temperatures, and escalation from greedy search."""

from collections.abc import Sequence
from dataclasses import dataclass

from asrdecode.core.errors import InputError, check_number
from asrdecode.core.result import Attempt
from asrdecode.decoding.retries.fallback import Fallback, FallbackStage
from asrdecode.models.base import Model
from asrdecode.search.strategies import Greedy, Strategy, limits_of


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

    Examples:
        >>> fallback = asrdecode.WhisperFallback(temperatures=[0, 0.5])
        >>> result = asrdecode.Recognizer(whisper, fallback=fallback).transcribe("call.wav")
        >>> result.attempts[0].temperature
        0.0
    """

    kinds = ("attention",)
    thorough = False
    temperatures: Sequence[float] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.temperatures:
            raise InputError("fallback.temperatures needs at least one, such as [0]")

    def schedule(self, search: Strategy, model: Model) -> list[FallbackStage]:
        """Give a search for each temperature, with the mean log-probability that passes."""
        return [
            self._sampling(search, temperature, stage)
            if temperature
            else FallbackStage(search, self.log_prob_threshold)
            for stage, temperature in enumerate(self.temperatures)
        ]

    def _best_failure(self, attempts: Sequence[Attempt]) -> Attempt:
        if {"token_limit", "loop"}.isdisjoint(attempts[-1].faults):
            return attempts[-1]
        return super()._best_failure(attempts)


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

    Examples:
        >>> fallback = asrdecode.Escalate(greedy_threshold=-0.1)
        >>> result = asrdecode.Recognizer(model, fallback=fallback).transcribe("call.wav")
        >>> searches = [attempt.search for attempt in result.attempts]
    """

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
        sampling = [
            self._sampling(beam, temperature, stage)
            for stage, temperature in enumerate(self.temperatures, 2)
            if temperature
        ]
        return [greedy, FallbackStage(beam, self.log_prob_threshold), *sampling]
