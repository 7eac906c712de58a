"""From a clip's first text to the few listed phrases that are worth a second search, and back."""

import copy
import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from operator import itemgetter

import numpy as np

from asrdecode.core.hypothesis import Word
from asrdecode.scorers.base import Setup
from asrdecode.scorers.hotwords.bonus import USUAL_SIZE, words_of
from asrdecode.scorers.hotwords.forms import Shortlist
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.scorers.hotwords.lists import Phrase
from asrdecode.scorers.hotwords.sound_alikes import Heard, SoundAlike, compare, stems
from asrdecode.text.changes import Change
from asrdecode.text.folded_bytes import pattern
from asrdecode.text.frequencies import WordFrequencies, frequencies_of
from asrdecode.text.sounds import is_latin

# Evidence is the root of the highest acoustic cost at which a phrase is still likely to be right.
_PRIOR = 3.15  # what being on a usual list gives
_PER_LOG_SIZE = 0.36  # what a longer list takes away, since by Bayes' rule each is less likely
_SHORT_LIST = 10  # a shorter one makes no phrase likelier still
_KNOWN_ZIPF = 4.0  # a model seldom misses a commoner phrase
_MARGIN = 1.0  # behind the best phrase for the same words, past which one only crowds the beam
_SLACK = 0.5  # between the words that were expected to change and those that did
_MOST_LETTERS = 12  # that a bonus is worth. More would pay for skipping words to collect it early
_TYPICAL_ZIPF, _RAREST = 4.5, 3e-8  # for a word whose frequency is unknown, and for no word at all
_ELIDED = re.compile(r"^\w+'(?=\w{3})")  # as in "l'autre", which the frequencies have as two words


def is_shortlisting(scorer: object) -> bool:
    """Say whether a scorer is a graph whose phrases are to be shortlisted first."""
    return isinstance(scorer, HotwordGraph) and bool(scorer.weight) and scorer._shortlists


class Shortlister:
    """A graph for one model, from which each search gets a copy with its own shortlists."""

    def __init__(self, graph: HotwordGraph, setup: Setup) -> None:
        self.graph = graph.prepare(setup)
        self.shared = self.graph._book.shared.sounds
        self.first_graph = self.graph_for(())  # it boosts only what no shortlist can hold
        self.whole_graph = self.graph_for(None)

    def graph_for(self, shortlists: Sequence[Shortlist] | None) -> HotwordGraph:
        """Give the graph for a batch in which each row has its shortlist, or with None all."""
        graph = copy.copy(self.graph)
        graph._row_shortlists = shortlists
        return graph


class FirstText:
    """A clip's words from a search without its lists, as evidence for the lists' phrases."""

    def __init__(
        self, words: Sequence[Word], lists: Shortlister, own: tuple[str, ...], language: str | None
    ) -> None:
        self.graph, book = lists.graph, lists.graph._book
        phrases, shared = book.of_utterance(own), book.shared
        self.indices = [index for index in (lists.shared, phrases.sounds) if index.keys]
        language = self.graph._language(language) if self.indices else ""
        self.frequencies = frequencies_of(language) if language else WordFrequencies({})
        parts = [list(self._heard(word)) for word in words]  # "well-known" has two
        self.heard, self._starts = list(chain(*parts)), [0, *accumulate(map(len, parts))]
        new = phrases.by_pattern.keys() - shared.by_pattern.keys()
        size = shared.size + len({phrases.by_pattern[text].written for text in new})
        self.prior = _PRIOR - _PER_LOG_SIZE * math.log(max(size, _SHORT_LIST) / USUAL_SIZE)

    def is_in_another_script(self) -> bool:
        """Say whether there are phrases to compare by sound, and most words cannot be."""
        latin = sum(is_latin(word.text) for word in self.heard)
        return bool(self.indices) and 2 * latin < len(self.heard)

    def shortlist(self) -> Shortlist:
        """Give the phrases that some of the words may stand for, each with its bonus in nats."""
        if not self.indices:
            return {}
        listed = np.max([index.listed_sizes(self.heard) for index in self.indices], 0)
        candidates, best = [], np.zeros(len(self.heard))  # the most evidence at each word
        for index in self.indices:
            for phrase, span, alike in index.nearest(self.heard, listed):
                evidence = self._evidence(phrase, alike)
                if phrase.weight_or(self.graph.weight) * evidence**2 > alike.least_cost():
                    candidates.append((evidence, phrase, span))
                    best[span] = np.maximum(best[span], evidence)
        most = _MOST_LETTERS * self.graph._schedule.unit
        return {
            phrase: phrase.weight_or(self.graph.weight) * min(evidence**2, most)
            for evidence, phrase, span in sorted(candidates, key=itemgetter(0))
            if evidence >= best[span].max() - _MARGIN
        }

    def explains(self, change: Change, words: Sequence[Word], shortlist: Shortlist) -> bool:
        """Say whether new words hold a phrase, and sound enough like the old to earn its bonus.

        A bonus holds in the whole clip, and so can also pay for the phrase where it was not heard.
        """
        written = [text for word in words[change.new] for text in _folded(word.text)]
        span = range(self._starts[change.old.start], self._starts[change.old.stop])
        for phrase, bonus in shortlist.items() if span else ():
            forms = list(map(_folded, self.graph._book.forms_of(phrase)))
            if any(not stems(text).isdisjoint(chain(*forms)) for text in written):
                # The change may be one word of a phrase, or a spoken form that was respelled.
                others = [form for form in forms if len(form) > 1 or form != forms[0]]
                pairs = [(form, wider) for form in others for wider in self._around(span, form)]
                evidence = max(
                    self._evidence(phrase, compare(reading, self.heard, place))
                    for reading, place in [(written, span), *pairs]
                )
                if evidence + _SLACK >= math.sqrt(bonus / phrase.weight_or(self.graph.weight)):
                    return True
        return False

    def _around(self, span: range, form: Sequence[str]) -> Iterator[range]:
        """Yield the span with as many more words around it as may belong to this form."""
        for before in range(min(len(form), span.start + 1)):
            for after in range(min(len(form) - before, len(self.heard) - span.stop + 1)):
                yield range(span.start - before, span.stop + after)

    def _evidence(self, phrase: Phrase, alike: SoundAlike) -> float:
        evidence = self.prior + float(alike.evidence())
        if phrase.weight is None:
            zipf = min(map(self._zipf, _folded(phrase.written)), default=0)
            evidence -= max(zipf - _KNOWN_ZIPF, 0)
        return max(evidence, 0)

    def _heard(self, word: Word) -> Iterator[Heard]:
        """Fold a word. A numeral counts as typical, as does any word of an unknown language."""
        is_told = isinstance(self.graph._frequencies, str)
        is_known = is_told or (word.evidence and word.evidence.frequency is not None)
        for text in _folded(word.text):
            zipf = self._zipf(text) if is_known and self.frequencies.frequencies else _TYPICAL_ZIPF
            yield Heard(text, zipf, word.confidence)

    def _zipf(self, word: str) -> float:
        return math.log10(self.frequencies.of(_ELIDED.sub("", word)) + _RAREST) + 9


def _folded(text: str) -> list[str]:
    return words_of(pattern(text))
