"""The vocabulary boost that was published for Canary, as a baseline for every attention model."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrdecode.core.errors import check_number
from asrdecode.scorers.arcs import Arcs
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.hotwords.lists import MAX_WEIGHT, HotwordLists, Phrase

Terms = Mapping[tuple[int, ...], float]  # token sequences and their boosts


class Trie:
    """Lists of terms. A state is the longest start of a term that the transcript ends with."""

    def __init__(self, lists: Sequence[Terms], vocab: int, device: torch.device) -> None:
        states: dict[tuple[int, ...], int] = {(index,): index for index in range(len(lists))}
        boosts: dict[int, dict[int, float]] = {}  # of each state's next tokens
        for index, terms in enumerate(lists):
            for term, boost in terms.items():
                for length, token in enumerate(term):
                    following = boosts.setdefault(states[index, *term[:length]], {})
                    following[token] = max(boost, following.get(token, 0))
                    states.setdefault((index, *term[: length + 1]), len(states))

        first_boost = np.zeros((len(lists), vocab + 1), np.float32)
        first_target = np.arange(len(lists))[:, None].repeat(vocab, 1)
        arcs: dict[tuple[int, int], tuple[int, float]] = {}
        for (index, *read), state in states.items():
            if len(read) == 1:
                first_boost[index, read], first_target[index, read] = boosts[index][read[0]], state
            for skipped in reversed(range(len(read))):  # longer suffixes come last, and prevail
                suffix = (index, *read[skipped:])
                for token, boost in boosts.get(states.get(suffix, -1), {}).items():
                    _, other = arcs.get((state, token), (0, boosts[index].get(token, 0)))
                    arcs[state, token] = states[*suffix, token], max(boost, other)

        source, token_ids = np.array(list(arcs), np.int64).reshape(-1, 2).T
        self.arcs = Arcs(source, token_ids, (len(states), vocab), device)
        self.target = self.arcs.column(np.array([end for end, _ in arcs.values()], np.int64), 0)
        self.boost = self.arcs.column(np.array([gain for _, gain in arcs.values()], np.float32), 0)
        self.first_boost = torch.as_tensor(first_boost, device=device)
        self.first_target = torch.as_tensor(first_target, device=device)


class Place(NamedTuple):
    """Each hypothesis's list, as its root, and its state in that list."""

    trie: Trie
    root: Tensor
    state: Tensor

    def boosts(self) -> Tensor:
        trie, arcs = self.trie, self.trie.arcs.leaving(self.state)
        return trie.first_boost[self.root].scatter_(1, trie.arcs.token[arcs], trie.boost[arcs])

    def advance(self, tokens: Tensor) -> "Place":
        trie, arc = self.trie, self.trie.arcs.find(self.state, tokens)
        afresh = trie.first_target[self.root, tokens]
        return self._replace(state=torch.where(arc == trie.arcs.none, afresh, trie.target[arc]))


class CanaryBoost(Scorer[tuple[Place, ...]]):
    """The vocabulary boost that was published for Canary, as a baseline for attention models.

    It boosts each phrase's first token at every step, and the next token of a match. A token gets
    the boost once, however many phrases share it, and it is never taken back. Each phrase is tried
    with the case of its first letter flipped too. `phrases`, `file` and `per_utterance` are as for
    `HotwordLists`.

    Args:
        weight: The boost, in natural-log units. None is 3.

    Examples:
        >>> scorers = {"names": asrdecode.CanaryBoost(["Melchizedek"], weight=2)}
        >>> result = asrdecode.Recognizer(whisper, scorers=scorers).transcribe("call.wav")
    """

    kinds = ("attention",)

    def __init__(
        self,
        phrases: Iterable[str] = (),
        *,
        file: str | Path | None = None,
        per_utterance: bool = True,
        weight: float | None = None,
    ) -> None:
        super().__init__(3.0 if weight is None else weight)
        check_number("hotwords.weight", self.weight, 0, MAX_WEIGHT)
        self.lists = HotwordLists(phrases, file=file, per_utterance=per_utterance)

    def prepare(self, setup: Setup) -> "CanaryBoost":
        ready = copy.copy(self)
        if self.weight:
            ready._build(setup)
        return ready

    def _build(self, setup: Setup) -> None:
        self._model, self._place = setup.model, (len(setup.vocabulary), setup.device)
        self._by_language = "language" in inspect.signature(setup.model.tokenize).parameters
        self._shared = cache(self._shared_trie)

    def _shared_trie(self, languages: Sequence[str | None]) -> Trie:
        """Build the shared list in the tokens of each of these languages."""
        lists = [self._terms(self.lists.shared, language) for language in languages]
        return Trie(lists, *self._place)

    def start(self, batch: Batch) -> tuple[Place, ...]:
        by_row = batch.languages if self._by_language and batch.languages else [None] * len(batch)
        languages = tuple(sorted(set(by_row), key=str))
        roots = torch.tensor([languages.index(name) for name in by_row], device=batch.device)
        places = [Place(self._shared(languages), roots, roots)]
        lists = [
            self._terms(self.lists.for_utterance(items), language)
            for items, language in zip(batch.hotwords, by_row, strict=False)
        ]
        if any(lists):
            roots = torch.arange(len(batch), device=batch.device)
            places.append(Place(Trie(lists, *self._place), roots, roots))
        return tuple(places)

    def gains(self, state: tuple[Place, ...], log_probs: Tensor) -> Tensor:
        return reduce(torch.maximum, (place.boosts() for place in state))[:, :-1]

    def advance(
        self, state: tuple[Place, ...], tokens: Tensor, log_probs: Tensor
    ) -> tuple[Place, ...]:
        return tuple(place.advance(tokens) for place in state)

    def _terms(self, phrases: Iterable[Phrase], language: str | None) -> Terms:
        """Tokenize the phrases. `language` is for a model that has a tokenizer for each."""
        terms: dict[tuple[int, ...], float] = {}
        for phrase in phrases:
            boost = 1 if phrase.weight is None else phrase.weight / self.weight
            for form in phrase.forms:
                for text in (form, form[0].swapcase() + form[1:]):
                    term = tuple(self._model.tokenize(text, *filter(None, [language])))
                    terms[term] = max(boost, terms.get(term, 0))
        return terms
