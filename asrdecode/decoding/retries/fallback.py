"""Fallbacks: policies that try a schedule of searches in turn, until a transcript passes."""

import copy
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from asrdecode.core.errors import InputError, check_choice, check_flag, check_integer, check_number
from asrdecode.core.result import Attempt, flags_of
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Retry, text_tokens
from asrdecode.decoding.retries.speech import emptied
from asrdecode.guards.pace import fits
from asrdecode.guards.repeats import COPIES, SPAN, find_repeats
from asrdecode.models.base import Model
from asrdecode.scorers.base import Setup
from asrdecode.search.strategies import MAX_BEAM, Sample, Strategy

_HOT = 0.5  # above this temperature, earlier text is dropped from the prompt
_BASE_STEPS = 10  # that a clip gets, however short it is
_DENSE_SCRIPT = 8  # times the budget


class FallbackStage(NamedTuple):
    """One search of a fallback's schedule.

    Args:
        search: The strategy.
        floor: The lowest mean log-probability that passes, or None for any.

    Examples:
        >>> stage = asrdecode.FallbackStage(asrdecode.Greedy(), floor=-0.3)
    """

    search: Strategy
    floor: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fallback(Retry, ABC):
    """A policy that tries a schedule of searches in turn, until a transcript has no fault.

    Subclass it as a frozen dataclass, and define `schedule`. If every attempt has a fault, it keeps
    the best. Its arguments are those of `WhisperFallback`.

    Examples:
        >>> class Widening(asrdecode.Fallback):
        ...     def schedule(self, search, model):
        ...         beams = (asrdecode.Beam(beam_size=size) for size in (2, 8))
        ...         return [asrdecode.FallbackStage(beam, floor=-0.3) for beam in beams]
        >>> result = asrdecode.Recognizer(model, fallback=Widening()).transcribe("call.wav")
    """

    thorough: ClassVar[bool] = True
    """Whether speech without text, and the model's own token limit, count as faults too."""
    temperatures: Sequence[float] = ()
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

    _model: ClassVar[Model]  # this and the next are set by `prepare`
    _stages: ClassVar[list[FallbackStage]]

    def prepare(self, setup: Setup) -> Retry:
        prepared = copy.copy(self)
        vars(prepared).update(_model=setup.model, _stages=self.schedule(setup.search, setup.model))
        return prepared

    def first(self, request: Request) -> Request:
        # Only an attention decoder's steps are not bounded by the audio.
        if self.steps_per_second is not None and not self._model.frame_synchronous:
            budget = _BASE_STEPS + round(self.steps_per_second * request.clip.seconds)
            request = replace(request, budget=budget)
        return self._for_stage(0, request)

    def judge(self, attempt: Attempt) -> Attempt:
        if attempt.silent is None and self._seems_silent(attempt):  # a guard's verdict goes first
            attempt = emptied(attempt)
        return attempt if attempt.silent else replace(attempt, faults=self._faults(attempt))

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        last = attempts[-1]
        if len(attempts) == 1 and self._needs_more_steps(last):
            budget = _DENSE_SCRIPT * last.request.budget
            return replace(last.request, budget=budget, reason="more_steps")
        stage = sum(attempt.request.reason != "more_steps" for attempt in attempts)
        if not last.faults or stage == len(self._stages):
            return None
        request = replace(attempts[0].request, budget=last.request.budget, reason="fallback")
        return self._for_stage(stage, request)

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        kept = self._best_failure(attempts) if attempts[-1].faults else attempts[-1]
        flags = list(kept.result.flags)
        if len(attempts) > 1:
            flags.append("fallback")
        if "repetitive" in kept.faults:
            flags.append("loop")
        drops_earlier = self.drop_earlier == "after" and kept.temperature > _HOT and not kept.silent
        language_prob = attempts[0].result.language_prob  # the later ones were told the language
        result = replace(kept.result, flags=flags_of((), *flags), language_prob=language_prob)
        return replace(kept, result=result, drops_earlier=drops_earlier)

    def _best_failure(self, attempts: Sequence[Attempt]) -> Attempt:
        """Give the best of attempts that all failed. Loops are surest of all, so they come last."""

        def merit(attempt: Attempt) -> tuple[bool, bool, float]:
            faults = set(attempt.faults)
            whole = faults.isdisjoint({"token_limit", "no_text"})
            return faults.isdisjoint({"loop", "repetitive"}), whole, attempt.mean_log_prob

        return max(reversed(attempts), key=merit)

    def _for_stage(self, stage: int, request: Request) -> Request:
        search, prompt = self._stages[stage].search, request.prompt
        if self.drop_earlier == "retry" and search.temperature > _HOT:
            prompt = prompt._replace(earlier=())
        return replace(request, search=search, prompt=prompt)

    def _faults(self, attempt: Attempt) -> tuple[str, ...]:
        best, request = attempt.result.nbest[0], attempt.request
        floor = next(stage.floor for stage in self._stages if stage.search is request.search)
        spared = self.spare_repeats and not best.truncated and self._fits(attempt)
        faults = {
            "loop": best.looped,
            "repetitive": self._is_repetitive(attempt) and not spared,
            "unsure": floor is not None and attempt.mean_log_prob < floor,
            "token_limit": best.truncated and (self.thorough or _ran_out_of_steps(attempt)),
            "no_text": self.thorough and not attempt.text and request.clip.has_voice,
        }
        return tuple(name for name, present in faults.items() if present)

    def _needs_more_steps(self, attempt: Attempt) -> bool:
        """Say whether the budget stopped a text that looks sound.

        The budget is for runaways and retries, not for a script that needs many tokens.
        """
        if not attempt.request.budget or not _ran_out_of_steps(attempt):
            return False
        tokens = [token.id for token in text_tokens(attempt)]
        repeats = "repetitive" in attempt.faults or find_repeats(tokens, COPIES, SPAN)
        return not repeats and self._fits(attempt)

    def _fits(self, attempt: Attempt) -> bool:
        """Say whether the clip has time for the text."""
        tokens = (token.id for token in text_tokens(attempt))
        return fits(tokens, self._model.vocabulary, attempt.request.clip.seconds)

    def _sampling(self, search: Strategy, temperature: float, stage: int) -> FallbackStage:
        sample = Sample(
            temperature=temperature,
            best_of=self.best_of,
            seed=zlib.crc32(f"{self.seed} {stage}".encode()),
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

    def _seems_silent(self, attempt: Attempt) -> bool:
        if self.no_speech_threshold is None or attempt.no_speech_prob is None:
            return False
        floor = self.log_prob_threshold
        unsure = floor is None or attempt.mean_log_prob < floor
        return unsure and attempt.no_speech_prob > self.no_speech_threshold


def _ran_out_of_steps(attempt: Attempt) -> bool:
    """Say whether the request's limit stopped the text, and not the model's or the search's."""
    return attempt.result.nbest[0].truncated and attempt.steps > (attempt.limit or attempt.steps)
