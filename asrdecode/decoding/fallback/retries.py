"""From an encoded batch to its results: a search, the fallback's retries, and the flags."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from asrdecode.core.attempt import Attempt, compression_ratio, tail_entropy
from asrdecode.core.heads import Encoded
from asrdecode.core.result import FLAGS, Result
from asrdecode.data.voice import has_voice
from asrdecode.decoding.fallback.recipes import Fallback, FallbackStage
from asrdecode.decoding.searcher import DecodeRequest, NBest, Searcher
from asrdecode.guards.base import Evidence, Guard
from asrdecode.guards.pace import fits
from asrdecode.guards.repeats import COPIES, SPAN, find_repeats
from asrdecode.search.strategies import Strategy

_FEWEST_STEPS = 8  # that are worth a retry
_DENSE_SCRIPT = 8  # times the budget


def decode(
    encoded: Encoded,
    rows: Sequence[DecodeRequest],
    schedule: Sequence[FallbackStage],
    searcher_for: Callable[[Strategy], Searcher],
    fallback: Fallback | None,
) -> list[Result]:
    """Each rung of the ladder searches only the clips that have failed on all before it."""
    # Only an attention decoder's steps are not bounded by the audio.
    budgeted = fallback if searcher_for(schedule[0].search).setup.kind == "attention" else None
    cases = [
        _Case(x, fallback, budgeted._budget(x.clip.seconds) if budgeted else None) for x in rows
    ]
    due, results = cases, {}
    for step, stage in enumerate(schedule, start=1):
        searcher = searcher_for(stage.search)
        _attempt(due, encoded, stage, searcher)
        # The budget is for runaways and retries, not for a script that needs many tokens.
        dense = [case for case in due if case.needs_more_steps()]
        for case in dense:
            case.budget = case.budget and case.budget * _DENSE_SCRIPT
        _attempt(dense, encoded, stage, searcher)
        for case in due:
            if step == len(schedule) or not case.wants_a_retry():
                results[case] = case.result(encoded)
            case.let_decoders_go()
        due = [case for case in due if case not in results]
    return [results[case] for case in cases]


def _attempt(
    cases: Sequence["_Case"], encoded: Encoded, stage: FallbackStage, searcher: Searcher
) -> None:
    if not cases:
        return
    drafts = searcher.drafts(encoded, [case.next_row(searcher, stage) for case in cases])
    no_speech_probs = cache(lambda decoder: decoder.no_speech_probs())
    for case, draft in zip(cases, drafts, strict=True):
        no_speech = None
        if draft.decoder and (case.fallback or _listens(searcher.guard)):
            decoder, at = draft.decoder
            no_speech = probs[at] if (probs := no_speech_probs(decoder)) else None
        case.add(searcher, stage, draft, no_speech)


def _listens(guard: Guard[Any] | None) -> bool:
    return guard is not None and type(guard)._silent is not Guard._silent


class _Case:
    """One clip and its attempts."""

    def __init__(self, row: DecodeRequest, fallback: Fallback | None, budget: int | None) -> None:
        self.row, self.fallback, self.budget = row, fallback, budget
        self.attempts: list[Attempt] = []
        self.drafts: list[tuple[Searcher, NBest]] = []
        self.silent = False
        self.has_voice = cache(lambda: has_voice(row.clip.utterance))

    def steps_left(self) -> int | None:
        return None if self.budget is None else self.budget - sum(x.steps for x in self.attempts)

    def let_decoders_go(self) -> None:
        """Each holds the keys and values of a whole batch's audio."""
        self.drafts = [(searcher, replace(draft, decoder=None)) for searcher, draft in self.drafts]

    def wants_a_retry(self) -> bool:
        left = self.steps_left()
        failed = bool(self.attempts[-1].faults) and not self.silent
        return failed and (left is None or left >= _FEWEST_STEPS)

    def next_row(self, searcher: Searcher, stage: FallbackStage) -> DecodeRequest:
        prompt, left = self.row.prompt, self.steps_left()
        if self.drafts:
            prompt = prompt._replace(language=self.drafts[0][1].row.prompt.language)
        if self.fallback and self.fallback._drops_earlier("retry", stage.temperature):
            prompt = prompt._replace(earlier=())
        if self.budget is None or left is None:
            return self.row._replace(prompt=prompt)
        # A loop must leave steps for a retry, unless a guard is there to stop it.
        share = left if searcher.guard and not self.attempts else min(self.budget // 2, left)
        return self.row._replace(prompt=prompt, limit=share - 1, budget=left - 1)

    def needs_more_steps(self) -> bool:
        """Whether the budget stopped the first search at a text that looks sound."""
        searcher, draft = self.drafts[0]
        if len(self.drafts) > 1 or self.silent or not _out_of_steps(draft):
            return False
        repeats = "repetitive" in self.attempts[0].faults or find_repeats(draft.text, COPIES, SPAN)
        return not repeats and _fits(searcher, draft)

    def add(
        self, searcher: Searcher, stage: FallbackStage, draft: NBest, no_speech: float | None
    ) -> None:
        vocabulary = searcher.setup.vocabulary
        tokens = draft.best.tokens if draft.best else []
        attempt = Attempt(
            search=type(stage.search).__name__.lower(),
            temperature=stage.temperature,
            text=vocabulary.decode(tokens),
            steps=draft.steps,
            mean_log_prob=draft.mean_log_prob,
            compression_ratio=compression_ratio(b"".join(vocabulary.pieces[x] for x in tokens)),
            entropy=tail_entropy(tokens),
            no_speech_prob=no_speech,
        )
        verdict = None
        if searcher.guard and attempt.text:
            evidence = Evidence(
                self.row.clip.seconds, no_speech, attempt.mean_log_prob, self.has_voice
            )
            verdict = searcher.guard._silent(evidence)
        if verdict is None and self.fallback:  # a guard's detector overrules the model's own doubt
            verdict = self.fallback._silent(attempt)
        self.silent = bool(verdict)
        self.attempts.append(replace(attempt, faults=self.faults(searcher, stage, draft, attempt)))
        self.drafts.append((searcher, draft))

    def faults(
        self, searcher: Searcher, stage: FallbackStage, draft: NBest, attempt: Attempt
    ) -> tuple[str, ...]:
        if not self.fallback or not (path := draft.best):
            return ()
        repetitive = self.fallback._repetitive(attempt)
        if repetitive and self.fallback.spare_repeats and not path.truncated:
            repetitive = not _fits(searcher, draft)
        found = {
            "loop": path.stopped,
            "repetitive": repetitive,
            "unsure": stage.floor is not None and attempt.mean_log_prob < stage.floor,
            "token_limit": _out_of_steps(draft) or (path.truncated and self.fallback._thorough),
            "no_text": not attempt.text and self.fallback._thorough and self.has_voice(),
        }
        return tuple(name for name, present in found.items() if present)

    def result(self, encoded: Encoded) -> Result:
        clip, kept = self.row.clip, len(self.attempts) - 1
        if self.fallback and self.attempts[-1].faults and not self.silent:
            kept = self.fallback._choose(self.attempts)
        searcher, draft = self.drafts[kept]
        if not draft.paths:
            error = "the scorers barred every transcript, or gave NaN"
            return Result(clip.utterance.id, (), clip.seconds, error)
        nbest = (searcher.nothing(),) if self.silent else searcher.hypotheses(encoded, draft)
        empty = not self.attempts[kept].text or self.silent
        raised = {
            "loop": nbest[0].looped or ("repetitive" in self.attempts[kept].faults and not empty),
            "token_limit": nbest[0].truncated,
            "fallback": len(self.attempts) > 1,
            "no_speech": self.silent or (empty and not self.has_voice()),
            "no_text": empty and self.has_voice(),
        }
        attempts = list(self.attempts) if self.fallback else []
        if self.fallback:
            hot = self.fallback._drops_earlier("after", attempts[kept].temperature)
            attempts[kept] = replace(
                attempts[kept], kept=True, drops_earlier=hot and not self.silent
            )
        return Result(
            clip.utterance.id,
            nbest,
            clip.seconds,
            flags=tuple(flag for flag in FLAGS if raised[flag]),
            attempts=tuple(attempts),
            language=draft.row.prompt.language,
        )


def _out_of_steps(draft: NBest) -> bool:
    return bool(draft.best and draft.best.truncated and len(draft.best.tokens) == draft.row.limit)


def _fits(searcher: Searcher, draft: NBest) -> bool:
    return fits(draft.text, searcher.setup.vocabulary, draft.row.clip.seconds)
