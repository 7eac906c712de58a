"""The policy that lets a hotword list into a search only where the text sounds like it."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from asrdecode.core.result import RUN_ON_FLAGS, Attempt
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.retries.base import Retry
from asrdecode.scorers.base import Setup
from asrdecode.scorers.hotwords.shortlist import FirstText, Shortlister, is_shortlisting
from asrdecode.text.changes import changes_between, undo

_SPARE_TOKENS = 32  # that the names may make a text longer by
_KEPT_GRAPHS = 8


class ShortlistHotwords(Retry):
    """Searches a clip without its hotwords, and again with those that its text sounds like.

    So a list cannot change a clip that has nothing like its phrases, and the few phrases that are
    left can have a bonus that would be far too high for all.
    """

    _shortlister: Callable[[Any], Shortlister]
    _vocabulary: Vocabulary

    def prepare(self, setup: Setup) -> Retry:
        prepared = copy.copy(self)
        prepared._shortlister = lru_cache(_KEPT_GRAPHS)(partial(Shortlister, setup=setup))
        prepared._vocabulary = setup.vocabulary
        prepared._shortlisters(setup.scorers)  # so that no clip's time has the indexing
        return prepared

    def _shortlisters(self, scorers: Mapping[str, Any]) -> dict[str, Shortlister]:
        graphs = {name: scorer for name, scorer in scorers.items() if is_shortlisting(scorer)}
        return {name: self._shortlister(graph) for name, graph in graphs.items()}

    def first(self, request: Request) -> Request:
        """Put in each graph's place one that has no shortlist yet."""
        graphs = {
            name: part.first_graph for name, part in self._shortlisters(request.scorers).items()
        }
        return replace(request, scorers={**request.scorers, **graphs}) if graphs else request

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        """Ask for a search with the shortlists, if the first text has given any.

        A text in another script gets the whole list. The search needs none of a fallback's
        budget, since its text can be only a little longer.
        """
        request, result = attempts[0].request, attempts[0].result
        if len(attempts) > 1 or not result.words:
            return None
        graphs: dict[str, Any] = {}
        for name, part in self._shortlisters(request.scorers).items():
            text = _first_text(attempts[0], part)
            if text.is_in_another_script():
                graphs[name] = part.whole_graph
            elif shortlist := text.shortlist():
                graphs[name] = PerClip(part.graph_for, shortlist)
        if not graphs:
            return None
        limit = 2 * len(result.nbest[0].tokens) + _SPARE_TOKENS
        scorers = {**request.scorers, **graphs}
        return replace(
            request,
            scorers=scorers,
            limit=min(limit, request.limit or limit),
            budget=None,
            reason="hotwords",
        )

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        """Keep those changes that bring in a phrase for words which sound like it."""
        first, last = attempts[0], attempts[-1]
        new_flags = set(last.result.flags).difference(first.result.flags)
        if last is first or new_flags & RUN_ON_FLAGS:
            return first
        old, new = first.result.nbest[0], last.result.nbest[0]
        checks = [
            (_first_text(first, part), graph.value)
            for name, part in self._shortlisters(first.request.scorers).items()
            if isinstance(graph := last.request.scorers[name], PerClip)
        ]
        if not checks:  # the whole list was boosted
            return last
        changes = changes_between(old, new)
        unexplained = [
            change
            for change in changes
            if not any(text.explains(change, new.words, shortlist) for text, shortlist in checks)
        ]
        if len(unexplained) == len(changes):
            return first
        if not unexplained:
            return last
        nbest = undo(unexplained, old, new, self._vocabulary), *first.result.nbest
        result = replace(first.result, nbest=nbest)
        return replace(last, result=result, sources=(*first.sources, *last.sources))


def _first_text(attempt: Attempt, shortlister: Shortlister) -> FirstText:
    request, utterance = attempt.request, attempt.request.clip.utterance
    hotwords = tuple(utterance.hotwords if request.hotwords is None else request.hotwords)
    language = request.clip.target or attempt.result.language or utterance.lang
    return FirstText(attempt.result.words, shortlister, hotwords, language)
