"""The hotword graph as a scorer."""

import copy
import logging
import unicodedata
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path

import torch
from torch import Tensor

from asrdecode.errors import check_flag, check_number
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.hotwords.automaton import Patterns, build_automaton
from asrdecode.scorers.hotwords.credit import Credit
from asrdecode.scorers.hotwords.folding import pattern
from asrdecode.scorers.hotwords.lists import MAX_WEIGHT, HotwordLists, Phrase
from asrdecode.scorers.hotwords.pieces import pieces_of
from asrdecode.scorers.hotwords.spelling import Speller
from asrdecode.scorers.hotwords.tables import Tables
from asrdecode.scorers.hotwords.walks import BoundedWalk, Walk

log = logging.getLogger("asrdecode")

Walks = tuple[Walk | BoundedWalk, ...]  # through the shared list, and through utterances' own

# For a family without calibrated weights: greedy search, beam search.
_WEIGHTS = {"ctc": (0.5, 1.0), "transducer": (0.5, 1.0), "attention": (0.5, 0.6)}
_HEADS = (0.0, 2.5)


class HotwordGraph(Scorer[Walks]):
    """Credits listed phrases by their letters, whatever the tokens and the case.

    A match earns `weight` for each letter after its first, and `head` letters' worth more over its
    first three. With `bounded`, it gains no more than it cost. None takes the model's default.
    `scale_with_size` lowers the credit of lists past 100 phrases. `respell` writes every match as
    the list does; a spoken form always is.
    """

    def __init__(
        self,
        phrases: Iterable[str] = (),
        *,
        file: str | Path | None = None,
        per_utterance: bool = True,
        weight: float | None = None,
        head: float | None = None,
        bounded: bool | None = None,
        scale_with_size: bool = True,
        respell: bool = False,
    ) -> None:
        self.weight, self.head = weight, head  # type: ignore[assignment]
        self._check_weights()
        check_flag("hotwords.bounded", False if bounded is None else bounded)
        check_flag("hotwords.scale_with_size", scale_with_size)
        check_flag("hotwords.respell", respell)
        self.lists = HotwordLists(phrases, file=file, per_utterance=per_utterance)
        self.bounded, self._scale_with_size, self._respell = bounded, scale_with_size, respell

    def _check_weights(self) -> None:
        for name, number in (("weight", self.weight), ("head", self.head)):
            check_number(f"hotwords.{name}", 0 if number is None else number, 0, MAX_WEIGHT)

    def prepare(self, setup: Setup) -> "HotwordGraph":
        self._check_weights()
        ready, column = copy.copy(self), 0 if setup.greedy else 1
        weight, head, bounded = self.weight, self.head, self.bounded
        if weight is None:
            weight = setup.defaults.get("hotwords", _WEIGHTS[setup.kind][column])
        if head is None:
            head = setup.defaults.get("hotwords_head", _HEADS[column])
        ready.weight = weight
        if weight:
            ready._build(setup, head, setup.kind == "attention" if bounded is None else bounded)
        return ready

    def _build(self, setup: Setup, head: float, bounded: bool) -> None:
        self._credit, self._bounded = Credit(self.weight, self.weight * head), bounded
        self._pieces, self._device = pieces_of(setup.vocabulary), setup.device
        self._unwritable: set[str] = set()
        phrases = self._by_pattern(self.lists.shared)
        self._shared = self._credited(phrases)
        self._shared_tables = self._tables([self._shared]) if self._shared else None
        self._speller = Speller(phrases, self._respell)

    def start(self, batch: Batch) -> Walks:
        walks = []
        if self._shared_tables:
            walks.append(self._walk(self._shared_tables, [0] * len(batch)))
        distinct = {items: index for index, items in enumerate(dict.fromkeys(batch.hotwords))}
        own = [self._own_patterns(items) for items in distinct]
        if any(own):
            walks.append(self._walk(self._tables(own), [distinct[x] for x in batch.hotwords]))
        return tuple(walks)

    def gains(self, state: Walks, log_probs: Tensor) -> Tensor:
        if not state:
            return log_probs.new_zeros(1)
        return reduce(torch.add, (walk.gains(log_probs) for walk in state)).div_(self.weight)

    def advance(self, state: Walks, tokens: Tensor, log_probs: Tensor) -> Walks:
        return tuple(walk.advance(tokens, log_probs) for walk in state)

    def close(self, state: Walks) -> Tensor | None:
        return reduce(torch.add, (walk.close() for walk in state)) / self.weight if state else None

    def key(self, state: Walks) -> Tensor | None:
        return reduce(lambda a, b: a << 31 | b, (walk.state for walk in state)) if state else None

    def _spellings(self, text: str, items: Sequence[str]) -> list[tuple[int, int, str]]:
        """Where `text` holds a phrase that the list writes otherwise, and how it does."""
        own = Speller(self._by_pattern(self.lists.own(items)), self._respell)
        return own.find(text, self._speller)

    def _walk(self, tables: Tables, lists: list[int]) -> Walk | BoundedWalk:
        state = 2 * torch.tensor(lists, device=self._device) + 1
        zeros = torch.zeros(len(lists), device=self._device)
        return (
            BoundedWalk(tables, state, zeros + 1, zeros) if self._bounded else Walk(tables, state)
        )

    def _tables(self, lists: Sequence[Patterns]) -> Tables:
        automaton = build_automaton(lists, self._pieces.splits_letters)
        return Tables(automaton, self._pieces, self._device)

    def _own_patterns(self, items: Sequence[str]) -> Patterns:
        """A phrase in both lists earns the higher credit, not the sum. Bounds cannot be split."""
        patterns = self._credited(self._by_pattern(self.lists.own(items)))
        for text in patterns.keys() & self._shared.keys():
            pairs = zip(patterns.pop(text), self._shared[text], strict=True)
            more = [max(own - shared, 0) for own, shared in pairs]
            if more[-1] > 0 and not self._bounded:
                patterns[text] = more
        return patterns

    def _credited(self, phrases: dict[bytes, Phrase]) -> dict[bytes, Sequence[float]]:
        credit = self._credit.for_list_of(len(phrases)) if self._scale_with_size else self._credit
        return {
            text: credit.along(text, 1 if phrase.weight is None else phrase.weight / self.weight)
            for text, phrase in phrases.items()
        }

    def _by_pattern(self, phrases: Iterable[Phrase]) -> dict[bytes, Phrase]:
        """Of phrases that read alike the first counts, unless only a later one has a weight."""
        found: dict[bytes, Phrase] = {}
        unwritable = []
        for phrase in phrases:
            texts = [text for text in map(pattern, phrase.forms) if self._pieces.can_write(text)]
            if not texts:
                bare = [pattern(_without_accents(form)) for form in phrase.forms]
                texts = [text for text in bare if self._pieces.can_write(text)]
                if phrase.written not in self._unwritable:
                    unwritable.append(
                        repr(phrase.written) + " (tried without accents)" * bool(texts)
                    )
                self._unwritable.add(phrase.written)
            for text in texts:
                if text not in found or found[text].weight is None and phrase.weight is not None:
                    found[text] = phrase
        if unwritable:
            more = f" and {len(unwritable) - 20} more" if len(unwritable) > 20 else ""
            log.warning(
                f"the model cannot spell {', '.join(unwritable[:20])}{more}; "
                "give a spoken form, as in 'R2D2 <- are two dee two'"
            )
        return found


def _without_accents(text: str) -> str:
    return "".join(x for x in unicodedata.normalize("NFD", text) if not unicodedata.combining(x))
