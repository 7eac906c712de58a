"""From an encoded batch to its results: a search, the fallback's retries, and the flags."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from asrdecode.core.attempt import Attempt, compression_ratio, tail_entropy
from asrdecode.core.result import Result, flags_of
from asrdecode.data.voice import has_voice
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.fallback.budget import Budget
from asrdecode.decoding.fallback.recipes import Fallback, FallbackStage
from asrdecode.decoding.gaps import find_gaps
from asrdecode.decoding.loops import search_guarded
from asrdecode.decoding.nbest import DecodeRequest, NBest
from asrdecode.decoding.searcher import Searcher, Searchers
from asrdecode.guards.base import Evidence
from asrdecode.guards.pace import fits
from asrdecode.guards.repeats import COPIES, SPAN, find_repeats


def decode_with_retries(
    batch: EncodedBatch,
    requests: Sequence[DecodeRequest],
    schedule: Sequence[FallbackStage],
    searchers: Searchers,
    fallback: Fallback | None,
) -> list[Result]:
    """Each stage of the schedule searches only the clips that have failed at all before it."""
    # Only an attention decoder's steps are not bounded by the audio.
    rate = fallback.steps_per_second if fallback and not searchers.model.frame_synchronous else None
    cases = [_Case(x, fallback, Budget(rate, x.clip.seconds)) for x in requests]
    due, results = cases, {}
    for stage in schedule:
        searcher = searchers(stage.search)
        _attempt(due, batch, stage, searcher)
        dense = [case for case in due if case.needs_more_steps()]
        for case in dense:
            case.budget.widen()
        _attempt(dense, batch, stage, searcher)
        for case in due:
            if stage is schedule[-1] or not case.wants_a_retry():
                results[case] = case.result(batch)
            # Each decoder holds the keys and values of a whole batch's audio.
            case.found = [(own, replace(nbest, decoder=None)) for own, nbest in case.found]
        due = [case for case in due if case not in results]
    return [results[case] for case in cases]


def _attempt(
    cases: Sequence["_Case"], batch: EncodedBatch, stage: FallbackStage, searcher: Searcher
) -> None:
    requests = [case.next_request(searcher, stage) for case in cases]
    found = search_guarded(searcher, batch, requests) if cases else []
    no_speech_probs = cache(lambda decoder: decoder.no_speech_probs())
    listens = searcher.guard and searcher.guard.defines("is_silent")
    for case, nbest in zip(cases, found, strict=True):
        no_speech = None
        if nbest.decoder and (case.fallback or listens):
            decoder, at = nbest.decoder
            no_speech = probs[at] if (probs := no_speech_probs(decoder)) else None
        case.add(searcher, stage, nbest, no_speech)


class _Case:
    """One clip and its attempts."""

    def __init__(self, request: DecodeRequest, fallback: Fallback | None, budget: Budget) -> None:
        self.request, self.clip, self.fallback, self.budget = (
            request,
            request.clip,
            fallback,
            budget,
        )
        self.attempts, self.found = list[Attempt](), list[tuple[Searcher, NBest]]()
        self.silent, self.has_voice = False, cache(lambda: has_voice(request.clip.utterance))

    def wants_a_retry(self) -> bool:
        return bool(self.attempts[-1].faults) and not self.silent and self.budget.allows_a_retry()

    def next_request(self, searcher: Searcher, stage: FallbackStage) -> DecodeRequest:
        prompt = self.found[0][1].request.prompt if self.found else self.request.prompt
        hot = self.fallback and self.fallback._drops_earlier("retry", stage.search.temperature)
        prompt = prompt._replace(earlier=() if hot else self.request.prompt.earlier)
        return self.budget.bound(self.request._replace(prompt=prompt), bool(searcher.guard))

    def needs_more_steps(self) -> bool:
        """Whether the budget stopped the first search at a text that looks sound."""
        searcher, nbest = self.found[0]
        if len(self.found) > 1 or self.silent or not _out_of_steps(nbest):
            return False
        repeats = "repetitive" in self.attempts[0].faults or find_repeats(nbest.text, COPIES, SPAN)
        return not repeats and fits(nbest.text, searcher.setup.vocabulary, self.clip.seconds)

    def add(
        self, searcher: Searcher, stage: FallbackStage, nbest: NBest, no_speech: float | None
    ) -> None:
        vocabulary, tokens = searcher.setup.vocabulary, nbest.best.tokens if nbest.best else []
        attempt = Attempt(
            search=type(stage.search).__name__.lower(),
            temperature=stage.search.temperature,
            text=vocabulary.decode(tokens),
            steps=nbest.steps,
            mean_log_prob=nbest.mean_log_prob,
            compression_ratio=compression_ratio(b"".join(vocabulary.pieces[x] for x in tokens)),
            entropy=tail_entropy(tokens),
            no_speech_prob=no_speech,
        )
        self.silent = self.is_silent(searcher, attempt)
        self.attempts.append(replace(attempt, faults=self.faults(searcher, stage, nbest, attempt)))
        self.found.append((searcher, nbest))
        self.budget.spent += nbest.steps

    def is_silent(self, searcher: Searcher, attempt: Attempt) -> bool:
        """A guard's detector overrules the model's own doubt."""
        if searcher.guard and attempt.text:
            known = self.clip.seconds, attempt.no_speech_prob, attempt.mean_log_prob
            if (verdict := searcher.guard.is_silent(Evidence(*known, self.has_voice))) is not None:
                return bool(verdict)
        return bool(self.fallback and self.fallback._is_silent(attempt))

    def faults(
        self, searcher: Searcher, stage: FallbackStage, nbest: NBest, attempt: Attempt
    ) -> tuple[str, ...]:
        if not self.fallback or not (best := nbest.best):
            return ()
        repetitive = self.fallback._is_repetitive(attempt)
        if repetitive and self.fallback.spare_repeats and not best.truncated:
            repetitive = not fits(nbest.text, searcher.setup.vocabulary, self.clip.seconds)
        found = {
            "loop": best.stopped,
            "repetitive": repetitive,
            "unsure": stage.floor is not None and attempt.mean_log_prob < stage.floor,
            "token_limit": _out_of_steps(nbest) or (best.truncated and self.fallback._thorough),
            "no_text": not attempt.text and self.fallback._thorough and self.has_voice(),
        }
        return tuple(name for name, present in found.items() if present)

    def result(self, batch: EncodedBatch) -> Result:
        clip, kept = self.clip, len(self.attempts) - 1
        if self.fallback and self.attempts[-1].faults and not self.silent:
            kept = self.fallback._choose(self.attempts)
        (searcher, nbest), attempt = self.found[kept], self.attempts[kept]
        if not nbest.best:
            return Result(
                clip.utterance.id, (), clip.seconds, "the scorers barred every transcript"
            )
        found = (
            (searcher.detokenizer().empty,) if self.silent else searcher.hypotheses(batch, nbest)
        )
        raised = ["fallback"] * (len(self.attempts) > 1) + ["no_speech"] * self.silent
        if self.silent or not attempt.text:
            raised.append("no_text" if self.has_voice() else "no_speech")
        elif "repetitive" in attempt.faults:
            raised.append("loop")
        if found[0].words and not searcher.setup.model.gives_times:
            raised.append("untimed")
        gaps = () if {"no_speech", "untimed"} & {*raised} else find_gaps(clip, found[0].words)
        flags = flags_of(found[:1], *raised, *["no_text"] * bool(gaps))
        attempts, language = self.log(kept), nbest.request.prompt.language
        return Result(clip.utterance.id, found, clip.seconds, None, flags, attempts, language, gaps)

    def log(self, kept: int) -> tuple[Attempt, ...]:
        if not self.fallback:
            return ()
        hot = self.fallback._drops_earlier("after", self.attempts[kept].temperature)
        chosen = replace(self.attempts[kept], kept=True, drops_earlier=hot and not self.silent)
        return *self.attempts[:kept], chosen, *self.attempts[kept + 1 :]


def _out_of_steps(nbest: NBest) -> bool:
    best = nbest.best
    return bool(best and best.truncated and len(best.emissions) == nbest.request.limit)
