"""The policy that decodes inside a grammar, and tells speech that lies outside it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from asrdecode.core.result import Attempt
from asrdecode.decoding.detokenize import GRAMMAR, HIDDEN
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.retries.base import Retry
from asrdecode.scorers.base import Scorer, Setup
from asrdecode.scorers.constraints import EnoughLetters, FewGaps, spoken_letters
from asrdecode.scorers.defaults import default_of
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.scorers.length import LengthBonus
from asrdecode.search.strategies import for_constraints
from asrdecode.text.plain_words import split_words

OUTSIDE = "outside_grammar"
DIGIT_NAMES = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
_WIDE_FRAME_BEAM, _WIDE_DECODER_BEAM = 64, 16
# In a grammar that loops, a decoder could go on to its last position.
_SPARE_TOKENS, _TOKENS_A_SECOND = 12, 8
_TOKEN_BONUS = 0.4  # of the model's default tolerance
# Shares of the free text's letters: that a text inside is drawn towards, and that it must have.
_WANTED_LETTERS, _REQUIRED_LETTERS = 0.9, 0.6
_MIN_LIKENESS, _UNLIKE_TOLERANCE = 0.4, 0.3  # a text less like the free one gets this share
_LEAST_LETTERS = 10  # that a text counts as, so that a short one may differ by a word
_MOST_UNLIKE_LETTERS = 30  # or a long text could pay for a loop, which costs a decoder little


class InsideGrammar(Retry):
    """Searches each clip inside the grammar, and keeps that text if it is close to the free one.

    A clip whose beam held only dead ends, or no text that is close enough, gets a wider beam.
    Where that is cheap, so does any clip whose words the grammar has changed.
    """

    def __init__(self, grammar: Grammar, setup: Setup) -> None:
        self.grammar, self.frame_synchronous = grammar, setup.head.frame_synchronous
        default_tolerance = default_of(setup, "grammar_tolerance")
        self.tolerance = default_tolerance if grammar.tolerance is None else grammar.tolerance
        self.constraints: dict[str, Scorer[Any]] = {GRAMMAR: grammar.scorer(setup)}
        if not self.frame_synchronous:
            self.constraints[f"{HIDDEN} gaps"] = FewGaps(setup)
        self.token_bonus = LengthBonus(_TOKEN_BONUS * default_tolerance)
        self.enough_letters = partial(EnoughLetters, setup=setup)

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        free, *constrained = attempts
        width = free.request.search.beam_size
        if not constrained:
            return self._request(free, width)
        wider = _WIDE_FRAME_BEAM if self.frame_synchronous else _WIDE_DECODER_BEAM
        if len(constrained) > 1 or wider <= width:
            return None
        if self.is_close(constrained[0], free):
            same_words = split_words(constrained[0].result.text) == split_words(free.result.text)
            if same_words or not self.frame_synchronous:
                return None
        return self._request(free, wider)

    def _request(self, free: Attempt, width: int) -> Request:
        scorers = {**free.request.scorers, **self.constraints}
        if self.frame_synchronous:  # dropping a word costs less than respelling it
            scorers[f"{HIDDEN} tokens"] = self.token_bonus
        else:
            letters = _WANTED_LETTERS * spoken_letters(free.result.text)
            scorers[f"{HIDDEN} letters"] = PerClip(self.enough_letters, letters)
        return replace(
            free.request,
            search=for_constraints(free.request.search, width),
            scorers=scorers,
            guard=None,
            limit=_SPARE_TOKENS + round(_TOKENS_A_SECOND * free.request.clip.seconds),
            reason="grammar",
            final=True,
        )

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        free, *constrained = attempts
        result = replace(free.result, unconstrained=free.result.text, slots={})
        close = [attempt for attempt in constrained if self.is_close(attempt, free)]
        if not close:
            return replace(free, result=replace(result, flags=(*result.flags, OUTSIDE)))
        inside = close[-1]
        nbest = tuple(hypothesis for hypothesis in inside.result.nbest if not hypothesis.truncated)
        slots = self.grammar.slots(nbest[0].text) or {}
        flags = tuple(flag for flag in result.flags if flag in ("untimed", "no_speech"))
        result = replace(result, nbest=nbest, slots=slots, flags=flags, gaps=())
        return replace(inside, result=result)

    def is_close(self, inside: Attempt, free: Attempt) -> bool:
        """Say whether the constrained text explains the audio about as well as the free one.

        The score alone does not tell, since a transducer skips speech at little cost.
        """
        if inside.result.error or inside.result.nbest[0].truncated:
            return False
        inside_text, free_text = inside.result.text, free.result.text
        free_letters = spoken_letters(free_text)
        if not free_letters or spoken_letters(inside_text) < _REQUIRED_LETTERS * free_letters:
            return False
        letters: float = max(free_letters, _LEAST_LETTERS)
        if _is_unlike(inside_text, free_text):
            letters = _UNLIKE_TOLERANCE * min(letters, _MOST_UNLIKE_LETTERS)
        return free.lead_over(inside) <= self.tolerance * letters


def _is_unlike(inside: str, free: str) -> bool:
    """Say whether two texts differ much in spelling. Numerals may sound like anything."""
    from rapidfuzz.distance import Levenshtein  # decoding without a grammar does not need it

    if 2 * spoken_letters("".join(filter(str.isdigit, free))) >= spoken_letters(free):
        return False
    return Levenshtein.normalized_similarity(_spelled(inside), _spelled(free)) < _MIN_LIKENESS


def _spelled(text: str) -> str:
    return "".join(split_words(re.sub(r"\d", lambda digit: DIGIT_NAMES[int(digit[0])], text)))
