"""Decoding inside a grammar, and telling speech that lies outside it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.detokenize import HIDDEN
from asrdecode.decoding.nbest import DecodeRequest
from asrdecode.decoding.searcher import Searcher
from asrdecode.scorers.constraints import EnoughLetters, FewGaps, spoken_letters
from asrdecode.scorers.defaults import grammar_tolerance
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.scorers.length import LengthBonus
from asrdecode.search.strategies import Strategy, for_constraints
from asrdecode.text.plain_words import split_words

OUTSIDE = "outside_grammar"
_WIDER = 64, 16  # beams for a second try: of a model that reads frames, and of one that does not
_SPARE_TOKENS, _TOKENS_A_SECOND = 12, 8
# Shares of the free text's letters: that a text inside is drawn towards, and that it must have.
_DUE, _ENOUGH = 0.9, 0.6
_ALIKE, _UNLIKE_SHARE = 0.4, 0.3  # a text with less likeness to the free one has less tolerance
_LEAST_LETTERS = 10  # that a text counts as, so that a short one may differ by a word
_MOST_UNLIKE_LETTERS = 30  # or a long text could pay for a loop, which costs a decoder little
_TOKEN_BONUS = 0.4  # of the model's default tolerance
DIGIT_NAMES = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"


class Constrained:
    """A grammar, prepared for a model."""

    def __init__(self, grammar: Grammar, searcher: Searcher) -> None:
        setup = searcher.setup
        self.grammar, given = grammar, grammar.tolerance
        self.tolerance = grammar_tolerance(setup) if given is None else given
        self.scorers = {f"{HIDDEN} grammar": grammar.scorer(setup)}
        if not setup.head.frame_synchronous:
            self.scorers[f"{HIDDEN} gaps"] = FewGaps(setup)  # type: ignore[assignment]
        self.token_bonus = _TOKEN_BONUS * grammar_tolerance(setup)

    def searcher(self, free: Searcher) -> Searcher:
        return replace(free, scorers={**free.scorers, **self.scorers})

    def decode(
        self,
        searchers: Callable[[Strategy], Searcher],
        strategy: Strategy,
        batch: EncodedBatch,
        requests: Sequence[DecodeRequest],
        free: Sequence[Result],
    ) -> list[Result]:
        """`free` has each request's result without the grammar.

        A clip whose beam held only dead ends, or no text that is close enough, gets a wider one.
        Where that is cheap, so does any clip whose words the grammar has changed.
        """
        results = [replace(x, unconstrained=x.text, slots={}) if x.nbest else x for x in free]
        due = [at for at, each in enumerate(free) if each.nbest]
        outside = set(due)
        wider = _WIDER[not searchers(strategy).setup.head.frame_synchronous]
        for width in strategy.beam_size, *[wider] * (wider > strategy.beam_size):
            if not due:
                break
            searcher = self.searcher(searchers(for_constraints(strategy, width)))
            scorers, setup = dict(searcher.scorers), searcher.setup
            if setup.head.frame_synchronous:  # dropping a word costs less than respelling it
                scorers[f"{HIDDEN} tokens"] = LengthBonus(self.token_bonus)
            else:
                letters = [_DUE * spoken_letters(free[at].text) for at in due]
                scorers[f"{HIDDEN} letters"] = EnoughLetters(letters, setup)
            eager = replace(searcher.engine, graphs=None)
            searcher = replace(searcher, scorers=scorers, guard=None, engine=eager)
            found = searcher.run(batch, [_bounded(requests[at]) for at in due])
            for at, nbest in zip(due[:], found, strict=True):
                inside = tuple(x for x in searcher.hypotheses(batch, nbest) if not x.truncated)
                if inside and self._is_close(inside[0], free[at]):
                    slots = self.grammar.slots(inside[0].text) or {}
                    flags = tuple(x for x in free[at].flags if x in ("untimed", "no_speech"))
                    results[at] = replace(
                        results[at], nbest=inside, slots=slots, flags=flags, gaps=()
                    )
                    same = split_words(inside[0].text) == split_words(free[at].text)
                    outside.discard(at)
                    if same or not setup.head.frame_synchronous:
                        due.remove(at)
        for at in outside:
            results[at] = replace(results[at], flags=(*free[at].flags, OUTSIDE))
        return results

    def _is_close(self, inside: Hypothesis, free: Result) -> bool:
        """The score alone does not tell, since a transducer skips speech at little cost."""
        letters = spoken_letters(free.text)
        if not letters or spoken_letters(inside.text) < _ENOUGH * letters:
            return False
        counted: float = max(letters, _LEAST_LETTERS)
        if _is_unlike(inside.text, free.text):
            counted = _UNLIKE_SHARE * min(counted, _MOST_UNLIKE_LETTERS)
        return free.nbest[0].score - inside.score <= self.tolerance * counted


def _is_unlike(inside: str, free: str) -> bool:
    """By spelling. A free text that is mostly numerals may sound like anything."""
    from rapidfuzz.distance import Levenshtein

    if 2 * spoken_letters("".join(filter(str.isdigit, free))) >= spoken_letters(free):
        return False
    spelled = (re.sub(r"\d", lambda digit: DIGIT_NAMES[int(digit[0])], x) for x in (inside, free))
    return Levenshtein.normalized_similarity(*("".join(split_words(x)) for x in spelled)) < _ALIKE


def _bounded(request: DecodeRequest) -> DecodeRequest:
    """In a grammar that loops, a decoder could go on to its last position."""
    return request._replace(limit=_SPARE_TOKENS + round(_TOKENS_A_SECOND * request.clip.seconds))
