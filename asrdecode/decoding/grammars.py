"""Decoding inside a grammar, and telling speech that lies outside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rapidfuzz.distance import Levenshtein

from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.result import Result
from asrdecode.decoding.batches import EncodedBatch
from asrdecode.decoding.detokenize import HIDDEN
from asrdecode.decoding.nbest import DecodeRequest
from asrdecode.decoding.searcher import Searcher
from asrdecode.scorers.constraints import EnoughLetters, FewGaps, spoken_letters
from asrdecode.scorers.defaults import grammar_tolerance
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.scorers.ngram.spelling import split_words
from asrdecode.search.strategies import Strategy, for_constraints

OUTSIDE = "outside_grammar"
_WIDER = 64, 16  # beams for a second try: of a model that reads frames, and of one that does not
_SPARE_TOKENS, _TOKENS_A_SECOND = 12, 8
# Shares of the free text's letters: that a text inside is drawn towards, and that it must have.
_DUE, _ENOUGH = 0.9, 0.6
_ALIKE, _UNLIKE_SHARE = 0.4, 0.3  # a text with less likeness to the free one has less tolerance
_LEAST_LETTERS = 10  # that a text counts as, so that a short one may differ by a word


class Constrained:
    """A grammar, prepared for a model."""

    def __init__(self, grammar: Grammar, searcher: Searcher) -> None:
        setup = searcher.setup
        self.grammar, given = grammar, grammar.tolerance
        self.tolerance = grammar_tolerance(setup) if given is None else given
        self.scorers = {f"{HIDDEN} grammar": grammar.scorer(setup)}
        if not setup.head.frame_synchronous:
            self.scorers[f"{HIDDEN} gaps"] = FewGaps(setup)  # type: ignore[assignment]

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
        """
        results = [replace(x, unconstrained=x.text, slots={}) if x.nbest else x for x in free]
        due = [at for at, each in enumerate(free) if each.nbest]
        wider = _WIDER[not searchers(strategy).setup.head.frame_synchronous]
        for width in strategy.beam_size, *[wider] * (wider > strategy.beam_size):
            if not due:
                break
            searcher = self.searcher(searchers(for_constraints(strategy, width)))
            scorers, setup = dict(searcher.scorers), searcher.setup
            if not setup.head.frame_synchronous:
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
                    due.remove(at)
        for at in due:
            results[at] = replace(results[at], flags=(*free[at].flags, OUTSIDE))
        return results

    def _is_close(self, inside: Hypothesis, free: Result) -> bool:
        """The score alone does not tell, since a transducer skips speech at little cost."""
        letters = spoken_letters(free.text)
        if not letters or spoken_letters(inside.text) < _ENOUGH * letters:
            return False
        allowed = self.tolerance * max(letters, _LEAST_LETTERS)
        if _are_unlike(inside.text, free.text):
            allowed *= _UNLIKE_SHARE
        return free.nbest[0].score - inside.score <= allowed


def _are_unlike(*texts: str) -> bool:
    """By their spelling, which says nothing of how a numeral sounds."""
    first, second = ("".join(split_words(text)) for text in texts)
    has_numeral = any(map(str.isdigit, first + second))
    return not has_numeral and Levenshtein.normalized_similarity(first, second) < _ALIKE


def _bounded(request: DecodeRequest) -> DecodeRequest:
    """In a grammar that loops, a decoder could go on to its last position."""
    return request._replace(limit=_SPARE_TOKENS + round(_TOKENS_A_SECOND * request.clip.seconds))
