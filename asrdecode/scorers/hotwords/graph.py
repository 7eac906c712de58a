"""The hotword graph as a scorer."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path

import torch
from torch import Tensor

from asrdecode.core.errors import InputError, check_flag, check_number
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.hotwords.automaton import Match, Patterns, build_automaton
from asrdecode.scorers.hotwords.bonus import HEAD, Bonus, Schedule
from asrdecode.scorers.hotwords.forms import Shortlist, matches_of
from asrdecode.scorers.hotwords.lists import MAX_WEIGHT, HotwordLists, Phrase
from asrdecode.scorers.hotwords.phrasebook import Phrasebook, Phrases
from asrdecode.scorers.hotwords.spelling import Speller
from asrdecode.scorers.hotwords.tables import Tables
from asrdecode.scorers.hotwords.walks import Walk
from asrdecode.text.frequencies import frequencies_of
from asrdecode.text.languages import language_of

Walks = tuple[Walk, ...]  # through the shared list, and through utterances' own

_KEPT_TABLES = 4  # for batches with different languages


class HotwordGraph(Scorer[Walks]):
    """A scorer for contextual biasing, which gives a bonus to listed phrases.

    It is the string matcher of Aho and Corasick over case-folded text, so a phrase matches in any
    case and any split into tokens, with every kind of model. A partial match that fails gives its
    bonus back. A phrase's possessive, its plural and the longer words that hold it earn as it does.

    A recogniser first searches a clip without the list. If that text has words that sound like a
    listed phrase, it searches again with a bonus for those few phrases. `phrases`, `file` and
    `per_utterance` are as for `HotwordLists`.

    Args:
        weight: What a bonus is multiplied by, unless its phrase has a weight of its own. None is 1,
            which suits every model.
        respell: Whether every match is written as the list has it. A spoken form always is.
        frequencies: The language whose word frequencies count. True takes each clip's, or else
            English. With False, a common word counts as any other.
        shortlist: With False, the whole list is boosted in one search, as it is in a live beam.

    Examples:
        >>> graph = asrdecode.HotwordGraph(["Melchizedek", "Nguyen <- win"], weight=2)
        >>> result = asrdecode.Recognizer(model, scorers={"names": graph}).transcribe("call.wav")
        >>> bonus = result.nbest[0].parts["names"]
    """

    _schedule_of = staticmethod(Schedule.of)

    def __init__(
        self,
        phrases: Iterable[str] = (),
        *,
        file: str | Path | None = None,
        per_utterance: bool = True,
        weight: float | None = None,
        respell: bool = False,
        frequencies: bool | str = True,
        shortlist: bool = True,
    ) -> None:
        check_number("hotwords.weight", weight, 0, MAX_WEIGHT, or_none=True)
        if not isinstance(frequencies, bool | str):
            raise InputError(
                f"hotwords.frequencies must be true, false or a language, not {frequencies!r}"
            )
        check_flag("hotwords.respell", respell)
        check_flag("hotwords.shortlist", shortlist)
        self.weight = 1.0 if weight is None else weight
        self.lists = HotwordLists(phrases, file=file, per_utterance=per_utterance)
        self._respell, self._frequencies, self._shortlists = respell, frequencies, shortlist
        self._row_shortlists: Sequence[Shortlist] | None = None  # None boosts the whole list
        # What is costly to build is shared with copies. Tables are only with those of one weight.
        self._books: dict[tuple[Vocabulary, str], tuple[Phrasebook, Speller]] = {}
        self._shared: dict[object, tuple[list[Patterns], Tables]] = {}
        self._shared_weight = self.weight

    def prepare(self, setup: Setup) -> "HotwordGraph":
        check_number("hotwords.weight", self.weight, 0, MAX_WEIGHT)
        ready = copy.copy(self)
        if self.weight != self._shared_weight:
            ready._shared, ready._shared_weight = {}, self.weight
        if self.weight:
            ready._build(setup)
        return ready

    def _build(self, setup: Setup) -> None:
        """Index the shared list for this model, in the recogniser's language."""
        self._schedule, self._device = self._schedule_of(setup), setup.device
        key = setup.vocabulary, setup.language or "en"
        if key not in self._books:
            book = Phrasebook(self.lists, *key)
            self._books[key] = book, Speller(book.shared.by_pattern, self._respell)
        self._book, self._speller = self._books[key]
        if self._book.shared.by_pattern and not self._shortlists:
            self._shared_in((self._language(None),))

    def _language(self, of_row: str | None) -> str:
        """Give the language whose word frequencies count for a row, or "" if none do."""
        if self._frequencies is True:
            return language_of(of_row or self._book.language)
        return self._frequencies or ""

    def _boosted(self, phrases: Phrases) -> Mapping[bytes, Phrase]:
        """Give those of a list that earn without being on a shortlist."""
        return phrases.by_pattern if self._row_shortlists is None else phrases.other_scripts

    def _shared_in(self, languages: tuple[str, ...]) -> tuple[list[Patterns], Tables]:
        """Give what the shared list earns in each language, and tables that hold all of that."""
        is_whole = self._row_shortlists is None
        key = languages, is_whole, self._schedule, self._book, self._device
        if key not in self._shared:
            if len(self._shared) == _KEPT_TABLES:
                del self._shared[next(iter(self._shared))]
            patterns: list[Patterns] = [self._earnings(self._book.shared, x) for x in languages]
            self._shared[key] = patterns, self._tables(patterns)
        return self._shared[key]

    def start(self, batch: Batch) -> Walks:
        walks, languages = [], [*map(self._language, batch.languages or [None] * len(batch))]
        spoken = tuple(sorted(set(languages)))
        shared: Sequence[Patterns] = [{}] * len(spoken)
        if self._boosted(self._book.shared):
            shared, tables = self._shared_in(spoken)
            walks.append(self._walk(tables, [*map(spoken.index, languages)]))
        shortlists = (tuple(shortlist.items()) for shortlist in self._row_shortlists or ())
        rows = [
            (items, language, next(shortlists, ()))
            for items, language in zip(batch.hotwords, languages, strict=False)
        ]
        distinct = {row: index for index, row in enumerate(dict.fromkeys(rows))}
        patterns = [
            self._utterance_patterns(
                items, language, dict(shortlist), shared[spoken.index(language)]
            )
            for items, language, shortlist in distinct
        ]
        if any(patterns):
            walks.append(self._walk(self._tables(patterns), [distinct[row] for row in rows]))
        return tuple(walks)

    def gains(self, state: Walks, log_probs: Tensor) -> Tensor:
        if not state:
            return log_probs.new_zeros(1)
        return reduce(torch.add, (walk.gains() for walk in state)).div_(self.weight)

    def advance(self, state: Walks, tokens: Tensor, log_probs: Tensor) -> Walks:
        return tuple(walk.advance(tokens) for walk in state)

    def close(self, state: Walks) -> Tensor | None:
        return reduce(torch.add, (walk.close() for walk in state)) / self.weight if state else None

    def key(self, state: Walks) -> Tensor | None:
        return reduce(lambda a, b: a << 31 | b, (walk.state for walk in state)) if state else None

    def share_tables(self, states: Sequence[Walks]) -> Sequence[Walks]:
        shared_walks = 1 if self._boosted(self._book.shared) else 0
        walks = {row: state[-1] for row, state in enumerate(states) if len(state) > shared_walks}
        if len({walk.tables for walk in walks.values()}) < 2:
            return states
        old = {row: (walk.tables, walk.tables.list_of(walk.state)) for row, walk in walks.items()}
        lists = list(dict.fromkeys(old.values()))
        common = self._tables([tables.patterns[index] for tables, index in lists])
        joined = list(states)
        for row, (tables, index) in old.items():
            renumbered = tables.root.new_full((len(tables.root) + 1,), -1)
            renumbered[tables.states_of(index)] = common.states_of(lists.index(old[row]))
            joined[row] = (*states[row][:-1], walks[row].moved(common, renumbered))
        return joined

    def respeller(self, hotwords: Sequence[str]) -> Speller:
        phrases = self._book.of_utterance(tuple(hotwords))
        return Speller(phrases.by_pattern, self._respell, self._speller)

    def _walk(self, tables: Tables, lists: list[int]) -> Walk:
        """Start each row at the start of a word, in the list of `tables` that `lists` names."""
        state = 2 * torch.tensor(lists, device=self._device) + 1
        recent = state.new_full((len(lists), self._schedule.cooldown), -1)
        return Walk(tables, state, recent, torch.zeros(len(lists), device=self._device))

    def _tables(self, lists: Sequence[Patterns]) -> Tables:
        automaton = build_automaton(lists, self._book.pieces.splits_letters)
        return Tables(automaton, self._book.pieces, self._device)

    def _utterance_patterns(
        self, items: tuple[str, ...], language: str, shortlist: Shortlist, shared: Patterns
    ) -> Patterns:
        """Give what an utterance's own list and its shortlist earn on top of the shared list.

        A phrase in both lists earns the higher bonus, not the sum.
        """
        patterns = self._earnings(self._book.of_utterance(items), language)
        if shortlist:
            phrases = self._book.by_pattern(shortlist)
            # A wrong start is undone afterwards, so even greedy search can be lent a bonus.
            schedule = self._schedule._replace(head=HEAD, greedy=False)
            bonus = Bonus(schedule, frequencies_of(language) if language else None, 1)
            patterns |= matches_of(phrases, bonus, self.weight, shortlist)
        for text in patterns.keys() & shared.keys():
            match = patterns.pop(text)
            pairs = zip(match.bonuses, shared[text].bonuses, strict=True)
            more = [max(own - in_shared, 0) for own, in_shared in pairs]
            if more[-1] > 0:
                patterns[text] = match._replace(bonuses=more)
        return patterns

    def _earnings(self, phrases: Phrases, language: str) -> dict[bytes, Match]:
        """Work out what each boosted phrase of one list earns, and add its other forms."""
        boosted = self._boosted(phrases)
        words = frequencies_of(language) if language and boosted else None
        return matches_of(boosted, Bonus(self._schedule, words, phrases.size), self.weight)
