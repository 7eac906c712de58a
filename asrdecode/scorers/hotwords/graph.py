"""The hotword graph as a scorer."""

import copy
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import torch
from torch import Tensor

from asrdecode.core.errors import InputError, check_flag, check_integer, check_number, log
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.defaults import with_defaults
from asrdecode.scorers.hotwords.automaton import Match, Patterns, build_automaton
from asrdecode.scorers.hotwords.bonus import Bonus, Settings
from asrdecode.scorers.hotwords.forms import matches_of
from asrdecode.scorers.hotwords.lists import MAX_WEIGHT, HotwordLists, Phrase
from asrdecode.scorers.hotwords.pieces import pieces_of
from asrdecode.scorers.hotwords.spelling import Speller
from asrdecode.scorers.hotwords.tables import Tables
from asrdecode.scorers.hotwords.walks import Walk
from asrdecode.text.folded_bytes import pattern
from asrdecode.text.frequencies import frequencies_of
from asrdecode.text.languages import language_of
from asrdecode.text.spoken import spoken_forms

Walks = tuple[Walk, ...]  # through the shared list, and through utterances' own


_HIGHEST = Settings(
    MAX_WEIGHT, head=1000, cap=1000, lend=1, cooldown=1024, falloff=1000, rarity=1000, confusion=1
)

_KEPT_TABLES = 4  # for batches with different languages


class HotwordGraph(Scorer[Walks]):
    """A scorer for contextual biasing, which gives a bonus to listed phrases.

    It is the string matcher of Aho and Corasick over case-folded text, so a phrase matches in any
    case and any split into tokens, with every kind of model. A partial match that fails gives its
    bonus back. A common word earns less than a rare one, and a phrase's possessive, its plural and
    the longer words that hold it earn as it does. `phrases`, `file` and `per_utterance` are as for
    `HotwordLists`, and a number that is None takes the model's default.

    Args:
        weight: The most that a match earns for each letter after its first, in natural-log units.
        head: How many letters' worth it earns more over its first three.
        cap: The most letters' worth that it earns in all.
        lend: The share of its bonus that a match holds until it is complete.
        cooldown: A phrase earns nothing again within this many words.
        falloff: Past 100 phrases, all that is divided by `1 + falloff * ln(size / 100)`.
        respell: Whether every match is written as the list has it. A spoken form always is.
        frequencies: The language whose word frequencies count. True takes each clip's, or else
            English. With False, only letters count, as they do for a phrase with its own weight.
        rarity: A match earns at most `weight`, plus this times the log of how much likelier it is
            on the list than in its language.
        confusion: The share of a look-alike's frequency that is added to a word's own.

    Examples:
        >>> graph = asrdecode.HotwordGraph(["Melchizedek", "Nguyen <- win"], weight=2)
        >>> result = asrdecode.Recognizer(model, scorers={"names": graph}).transcribe("call.wav")
        >>> bonus = result.nbest[0].parts["names"]
    """

    _chosen: Settings

    def __init__(
        self,
        phrases: Iterable[str] = (),
        *,
        file: str | Path | None = None,
        per_utterance: bool = True,
        weight: float | None = None,
        head: float | None = None,
        cap: float | None = None,
        lend: float | None = None,
        cooldown: int | None = None,
        falloff: float | None = None,
        respell: bool = False,
        frequencies: bool | str = True,
        rarity: float | None = None,
        confusion: float | None = None,
    ) -> None:
        self.weight = weight  # type: ignore[assignment]
        self.head, self.cap, self.lend = head, cap, lend
        self.cooldown, self.falloff = cooldown, falloff
        self.rarity, self.confusion, self._frequencies = rarity, confusion, frequencies
        if not isinstance(frequencies, bool | str):
            raise InputError(
                f"hotwords.frequencies must be true, false or a language, not {frequencies!r}"
            )
        self._check()
        check_flag("hotwords.respell", respell)
        self.lists = HotwordLists(phrases, file=file, per_utterance=per_utterance)
        self._respell = respell

    def _check(self) -> None:
        for name, highest in _HIGHEST._asdict().items():
            check = check_integer if name == "cooldown" else check_number
            check(f"hotwords.{name}", getattr(self, name), 0, highest, or_none=True)

    def prepare(self, setup: Setup) -> "HotwordGraph":
        self._check()
        chosen = Settings(**with_defaults(self, setup, "hotwords", Settings._fields))
        ready = copy.copy(self)
        ready.weight, ready._chosen = chosen.weight, chosen
        if chosen.weight:
            ready._build(setup)
        return ready

    def _build(self, setup: Setup) -> None:
        """Build the shared list's tables for this model, in the recogniser's language."""
        self._greedy, self._usual_language = setup.greedy, setup.language or "en"
        self._pieces, self._device = pieces_of(setup.vocabulary), setup.device
        self._unwritable: set[str] = set()
        self._phrases = self._by_pattern(self.lists.shared)
        self._speller = Speller(self._phrases, self._respell)
        self._shared: dict[str, Patterns] = {}  # by language
        self._shared_tables: dict[tuple[str, ...], Tables] = {}  # by the languages of a batch
        if self._phrases:
            self._tables_in((self._language(None),))

    def _language(self, of_row: str | None) -> str:
        """Give the language whose word frequencies count for a row, or "" if none do."""
        if self._frequencies is True:
            return language_of(of_row or self._usual_language)
        return self._frequencies or ""

    def _shared_in(self, language: str) -> Patterns:
        if language not in self._shared:
            self._shared[language] = self._with_bonuses(self._phrases, language)
        return self._shared[language]

    def _tables_in(self, languages: tuple[str, ...]) -> Tables:
        """Give tables that hold the shared list once for each language."""
        if languages not in self._shared_tables:
            if len(self._shared_tables) == _KEPT_TABLES:
                self._shared_tables.popitem()
            self._shared_tables[languages] = self._tables([*map(self._shared_in, languages)])
        return self._shared_tables[languages]

    def start(self, batch: Batch) -> Walks:
        walks, languages = [], [*map(self._language, batch.languages or [None] * len(batch))]
        if self._phrases:
            spoken = tuple(sorted(set(languages)))
            walks.append(self._walk(self._tables_in(spoken), [*map(spoken.index, languages)]))
        rows = list(zip(batch.hotwords, languages, strict=False))
        distinct = {row: index for index, row in enumerate(dict.fromkeys(rows))}
        patterns = [self._utterance_patterns(items, language) for items, language in distinct]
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
        shared_walks = 1 if self._phrases else 0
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
        phrases = self._by_pattern(self.lists.for_utterance(hotwords))
        return Speller(phrases, self._respell, self._speller)

    def _walk(self, tables: Tables, lists: list[int]) -> Walk:
        """Start each row at the start of a word, in the list of `tables` that `lists` names."""
        state = 2 * torch.tensor(lists, device=self._device) + 1
        recent = state.new_full((len(lists), self._chosen.cooldown), -1)
        return Walk(tables, state, recent, torch.zeros(len(lists), device=self._device))

    def _tables(self, lists: Sequence[Patterns]) -> Tables:
        automaton = build_automaton(lists, self._pieces.splits_letters)
        return Tables(automaton, self._pieces, self._device)

    def _utterance_patterns(self, items: Sequence[str], language: str) -> Patterns:
        """Give what an utterance's own list earns on top of the shared one.

        A phrase in both lists earns the higher bonus, not the sum.
        """
        patterns = self._with_bonuses(self._by_pattern(self.lists.for_utterance(items)), language)
        in_shared = self._shared_in(language)
        for text in patterns.keys() & in_shared.keys():
            match = patterns.pop(text)
            pairs = zip(match.bonuses, in_shared[text].bonuses, strict=True)
            more = [max(bonus - shared, 0) for bonus, shared in pairs]
            if more[-1] > 0:
                patterns[text] = match._replace(bonuses=more)
        return patterns

    def _with_bonuses(self, phrases: dict[bytes, Phrase], language: str) -> dict[bytes, Match]:
        """Work out what each phrase of one list earns, and add its other forms."""
        words = frequencies_of(language) if language and phrases else None
        size = len({phrase.written for phrase in phrases.values()})  # however each may be said
        return matches_of(phrases, Bonus(self._chosen, words, size), self._greedy)

    def _by_pattern(self, phrases: Iterable[Phrase]) -> dict[bytes, Phrase]:
        """Index phrases by their folded forms, and warn of those that the model cannot spell.

        Of phrases that read alike the first counts, unless only a later one has a weight.
        """
        by_pattern: dict[bytes, Phrase] = {}
        unwritable = []
        for phrase in map(self._with_spoken_forms, phrases):
            texts = self._writable(phrase.forms)
            if not texts:
                texts = self._writable(map(_without_marks, phrase.forms))
                if phrase.written not in self._unwritable:
                    tried = " (tried without accents)" if texts else ""
                    unwritable.append(f"{phrase.written!r}{tried}")
                self._unwritable.add(phrase.written)
            for text in texts:
                earlier = by_pattern.get(text)
                if earlier is None or (earlier.weight is None and phrase.weight is not None):
                    by_pattern[text] = phrase
        if unwritable:
            more = f" and {len(unwritable) - 20} more" if len(unwritable) > 20 else ""
            log.warning(
                f"the model cannot spell {', '.join(unwritable[:20])}{more}; "
                "give a spoken form, as in 'Москва <- moskva'"
            )
        return by_pattern

    def _with_spoken_forms(self, phrase: Phrase) -> Phrase:
        """Add how a phrase's digits, symbols and acronyms are said, unless the list says that."""
        forms = () if phrase.spoken else spoken_forms(phrase.written, self._usual_language)
        return replace(phrase, spoken=tuple(forms)) if forms else phrase

    def _writable(self, forms: Iterable[str]) -> list[bytes]:
        """List the patterns of those forms that the model has the letters for."""
        return [text for text in map(pattern, forms) if self._pieces.can_write(text)]


def _without_marks(text: str) -> str:
    """Take the marks off letters of any script, for a model that cannot write them at all."""
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(char for char in decomposed if not unicodedata.combining(char))
