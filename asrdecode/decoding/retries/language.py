"""Two policies for the language: one holds a search to it, and one finds it in case of doubt."""

import math
from collections.abc import Sequence
from dataclasses import replace

from asrdecode.core.result import RUN_ON_FLAGS, Attempt
from asrdecode.decoding.detokenize import HIDDEN
from asrdecode.decoding.languages import GivenLanguages
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Retry

LOCK = f"{HIDDEN} language"  # the name of the scorer that holds a search to its languages
_MOST_LANGUAGES = 4  # that are tried for one clip, unless more are just as likely
_TEXT_WEIGHT = 5  # how many tokens' worth of evidence a text is, beside the language's own token


class HoldLanguage(Retry):
    """Searches again inside the given language, where a model that cannot be told it has left it.

    So a text that keeps to the language, or only quotes another, stays as the model wrote it.
    """

    def __init__(self, languages: GivenLanguages) -> None:
        self.languages = languages

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        request, best = attempts[0].request, attempts[0].result.nbest[0]
        lock = self.languages.lock(request.clip.utterance) if len(attempts) == 1 else None
        if not lock or not lock.is_broken_by(token.id for token in best.tokens) or not lock.scorer:
            return None
        return replace(request, scorers={**request.scorers, LOCK: lock.scorer}, reason="language")


class LikelyLanguages(Retry):
    """Decodes a clip in each language that could still win, and keeps the best.

    A model judges the language from one token, which an accent misleads. It is much surer of its
    text in the right language than of a translation or a transliteration.
    """

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        first = attempts[0]
        ranked = list(first.language_probs.items())
        if first.silent or len(attempts) >= len(ranked):
            return None
        language, prob = ranked[len(attempts)]
        if prob < ranked[:_MOST_LANGUAGES][-1][1]:
            return None
        sound = [_merit(attempt, first) for attempt in attempts if _is_sound(attempt)]
        if sound and max(sound) >= math.log(prob):  # not even a text beyond doubt would beat it
            return None
        prompt = first.request.prompt._replace(language=language)
        return replace(first.request, prompt=prompt, reason="language")

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        first = attempts[0]
        sound = [attempt for attempt in attempts if _is_sound(attempt)]
        if len(attempts) == 1 or not sound:
            return first
        best = max(sound, key=lambda attempt: _merit(attempt, first))
        # The texts share out the probability that the model gave to the languages that were tried.
        tried = sum(first.language_probs[attempt.result.language] for attempt in attempts)
        odds = sum(math.exp(_merit(attempt, first) - _merit(best, first)) for attempt in sound)
        return replace(best, result=replace(best.result, language_prob=tried / odds))


def _merit(attempt: Attempt, first: Attempt) -> float:
    """Give the log-probability of a language and its text. A mean does not favour a short text."""
    prob = first.language_probs[attempt.result.language]
    return math.log(prob) + _TEXT_WEIGHT * attempt.mean_log_prob


def _is_sound(attempt: Attempt) -> bool:
    """Say whether an attempt has a text that did not loop. A loop is the surest text of all."""
    return bool(attempt.result.text) and RUN_ON_FLAGS.isdisjoint(attempt.result.flags)
