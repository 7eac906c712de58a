"""KenLM's binary files, probing or trie, which the `kenlm` package scores.

That package gives one word's probability at a time, and cannot list n-grams. So only the words and
their unigrams become tensors, and all that depends on a context is asked on the host.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache, reduce
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.errors import InputError, first_few, import_extra, log
from asrdecode.core.scores import mix
from asrdecode.scorers.base import Setup
from asrdecode.scorers.lm_weights import Weights
from asrdecode.scorers.ngram.arpa import END, LOG_ZERO, START, UNKNOWN, Arpa, Section
from asrdecode.scorers.ngram.files import byte_lines, first_bytes
from asrdecode.scorers.ngram.indexing import LN_10, index
from asrdecode.scorers.ngram.lexicon import build_lexicon
from asrdecode.scorers.ngram.table import ABSENT, Table
from asrdecode.scorers.ngram.token_scorer import TokenNgram
from asrdecode.scorers.ngram.word_scorer import WordNgram

MAGIC = b"mmap lm "
_VERSION_5 = b"mmap lm http://kheafield.com/code format version 5\n"
# As in KenLM's lm/binary_format.cc: test values, then the order, the model type and has_vocabulary.
_HEADER = struct.Struct("<88xB7xI?7x")
_FIRST_TRIE = 2  # among the model types
_REMEDY = "copy or download it again, or build it again with KenLM's `build_binary`"
_FLOOR = 2 * LOG_ZERO  # for -inf. It is below a missing <unk> with its back-off weights
_CACHED = 1 << 16  # answers of each kind
_CACHED_GAINS = 1 << 21  # for the starts of words
_LIKELIEST = 8  # words of a prefix, which the look-ahead scores in their context

Context = tuple[int, ...]  # the last words, with ABSENT in place of those that no longer matter


class Queries:
    """Asks KenLM for natural-log probabilities, and keeps the latest answers."""

    def __init__(self, model: Any, new_state: Any, words: Sequence[str]) -> None:
        self.model, self.new_state, self.words = model, new_state, np.array(words, object)
        self.state = lru_cache(_CACHED)(self._state)
        self.step = lru_cache(_CACHED)(self._step)
        self.backoff = lru_cache(_CACHED)(self._backoff)

    def __reduce__(self) -> tuple[Any, ...]:
        return Queries, (self.model, self.new_state, self.words)  # KenLM's states do not pickle

    def _state(self, context: Context) -> Any:
        self.model.NullContextWrite(state := self.new_state())
        for word in context:
            if word != ABSENT:
                self.model.BaseScore(state, self.words[word], state := self.new_state())
        return state

    def _step(self, context: Context, word: int) -> tuple[float, Context]:
        found = self.model.BaseFullScore(self.state(context), self.words[word], self.new_state())
        after = (ABSENT,) * len(context) + (*context, word)[-found.ngram_length :]
        return max(found.log_prob, _FLOOR) * LN_10, after[-len(context) :]

    def _backoff(self, context: Context) -> float:
        """Give the cost of backing off to the unigrams, by a mark that never follows `context`."""
        for mark in UNKNOWN, START, END:
            found = self.model.BaseFullScore(self.state(context), mark, self.new_state())
            if found.ngram_length == 1 and found.log_prob > -np.inf:
                alone = self.model.BaseScore(self.state(()), mark, self.new_state())
                return (found.log_prob - alone) * LN_10
        return 0.0

    def log_probs(self, contexts: Iterable[Context], counts: Any, words: np.ndarray) -> Tensor:
        """Score `words`, of which `counts` follow each of `contexts` in turn."""
        states = np.fromiter(map(self.state, contexts), object).repeat(counts).tolist()
        names, scratch = self.words[words].tolist(), repeat(self.new_state())
        log10s = np.fromiter(map(self.model.BaseScore, states, names, scratch), "f", len(names))
        return torch.from_numpy(log10s.clip(_FLOOR) * LN_10)


@dataclass(frozen=True, eq=False, repr=False)
class KenlmTable(Table):
    """A table that holds only the unigrams. A context is its words, `[rows, order - 1]`."""

    path: Path
    queries: Queries

    @property
    def order(self) -> int:
        return self.queries.model.order

    def empty(self, rows: int) -> Tensor:
        return self.keys.new_full((rows, self.order - 1), ABSENT)

    def step(
        self, context: Tensor, words: Tensor, costs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        steps = map(self.queries.step, self.on_host(context), words.tolist())
        log_probs, after = zip(*steps, strict=True)
        return self.log_probs.new_tensor(log_probs), context.new_tensor(after)

    def backed_off(self, context: Tensor) -> Tensor:
        """Give the cost of backing off to the unigrams, `[rows, 1]`."""
        costs = list(map(self.queries.backoff, self.on_host(context)))
        return self.log_probs.new_tensor(costs)[:, None]

    def all_words(self, context: Tensor) -> Tensor:
        size = len(self.words)
        words = np.tile(np.arange(size), len(context))
        log_probs = self.queries.log_probs(self.on_host(context), size, words)
        return pad(log_probs.view(-1, size), (0, 1)).to(context.device)

    def context_key(self, context: Tensor) -> Tensor:
        return reduce(mix, context.T, torch.zeros_like(context[:, 0]))

    def on_host(self, context: Tensor) -> list[Context]:
        """Read the contexts, unless the step is being recorded for a graph, which cannot."""
        if not can_sync_with_host(context.device) and is_in_torch_dispatch_mode():
            raise InputError(
                f"{self.path} is a KenLM binary, which is scored on the CPU and cannot join a CUDA "
                "graph; use cuda_graphs=false, or give the ARPA file that it was built from"
            )
        return list(map(tuple, context.tolist()))


class KenlmTokens(TokenNgram):
    """A `TokenNgram` over a `KenlmTable`. As a subclass, it is kept from the compiled search."""


class KenlmWords(WordNgram):
    """A `WordNgram` over a `KenlmTable`.

    In its look-ahead the likeliest words of a prefix have their own probabilities in the context,
    and all others back off to their unigrams. So it is exact once few words are left.
    """

    table: KenlmTable

    def __init__(self, table: Table, weights: Weights[float], setup: Setup) -> None:
        self.likeliest, self.others = _likeliest(table, build_lexicon(table, setup.vocabulary).span)
        self.openings: dict[Context, Tensor] = {}
        super().__init__(table, weights, setup)

    def opening(self, context: Tensor) -> Tensor:
        """Work out each context's row once, since a beam ends its words in few ways."""
        if len(self.openings) * len(self.lexicon.letters) > _CACHED_GAINS:
            self.openings = {}
        known, contexts = self.openings, self.table.on_host(context)
        if new := [each for each in dict.fromkeys(contexts) if each not in known]:
            known.update(zip(new, super().opening(context.new_tensor(new)), strict=True))
        return torch.stack([known[each] for each in contexts])

    def as_known(self, context: Tensor, costs: Tensor, rows: Tensor, nodes: Tensor) -> Tensor:
        size, device = len(self.table.words), context.device
        numbers: dict[Context, int] = {}
        distinct = [numbers.setdefault(each, len(numbers)) for each in self.table.on_host(context)]
        row, node = rows.cpu().numpy(), nodes.cpu().numpy()
        words = self.likeliest[node]
        owners, columns = (words >= 0).nonzero()
        pairs = np.take(distinct, row)[owners] * size + words[owners, columns]
        pairs, places = np.unique(pairs, return_inverse=True)
        counts = np.bincount(pairs // size, minlength=len(numbers))
        scored = self.table.queries.log_probs(numbers, counts, pairs % size).double().exp().numpy()
        total = np.bincount(owners, scored[places], len(node))
        total = total + self.others[node] * costs.double().exp().cpu().numpy()[row, 0]
        return torch.from_numpy(total).log().float().to(device)

    def each_as_known(self, context: Tensor, costs: Tensor, nodes: Tensor) -> Tensor:
        return self.as_known(context, costs, torch.arange(len(nodes)), nodes)


def _likeliest(table: Table, spans: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Give each span's likeliest words, padded with -1, and the probability of its other words."""
    (first, last), unigrams = spans.numpy(), table.unigrams.double().exp().numpy()
    words = first[:, None] + np.arange(_LIKELIEST)
    words[words >= last[:, None]] = -1
    others = np.zeros(len(words))
    for node in np.flatnonzero(last - first > _LIKELIEST):
        within = unigrams[first[node] : last[node]]
        ranked = within.argpartition(-_LIKELIEST)
        words[node] = first[node] + ranked[-_LIKELIEST:]
        others[node] = within[ranked[:-_LIKELIEST]].sum()
    return words.astype(np.int32), others


class _Header(NamedTuple):
    order: int
    model_type: int
    has_vocabulary: bool


def _header(path: Path) -> _Header:
    head = first_bytes(path)
    if not head.startswith(_VERSION_5[: len(head)]):
        raise InputError(
            f"{path} is a KenLM binary that is unfinished, or not of format version 5; {_REMEDY}"
        )
    if len(head) < _HEADER.size or (header := _Header(*_HEADER.unpack_from(head))).order < 2:
        raise _damaged(path, "its header is cut off or wrong")
    return header


def word_list(path: Path) -> Path | None:
    """Give the file that lists an LM's words, if it is a binary that was built without them."""
    lacks_words = first_bytes(path).startswith(MAGIC) and not _header(path).has_vocabulary
    return path.with_name("unigrams.txt") if lacks_words else None


def read_binary(path: Path) -> KenlmTable:
    """Open a binary, or refuse one that is damaged or whose words cannot be had."""
    header = _header(path)
    kenlm = import_extra("kenlm", "kenlm", f"{path} is a KenLM binary, and")
    (config := kenlm.Config()).show_progress = False
    try:
        model = kenlm.Model(os.fsencode(path), config)
    except (OSError, MemoryError, UnicodeError) as error:
        # KenLM's message starts with the place in its own source.
        cause = re.sub(r"(?s).* threw \w+( because `.*?')?\.", "", str(error.__cause__ or error))
        raise InputError(
            f"{path} is a KenLM binary that is truncated, damaged or of a kind that the kenlm "
            f"package cannot load ({' '.join(cause.split())}); {_REMEDY}"
        ) from error
    listed = word_list(path)
    words = _listed_words(path, listed, model) if listed else _own_words(path, header, model)
    for mark in (START, END):
        if mark not in model:
            raise InputError(f"{path} has no 1-gram for {mark}; build it with sentence boundaries")
    words = list(dict.fromkeys([UNKNOWN, START, END, *words]))
    model.NullContextWrite(empty := kenlm.State())
    log10s = np.array([model.BaseScore(empty, word, kenlm.State()) for word in words], "f")
    if not (log10s <= 0).all():
        raise _damaged(path, "a word has an impossible probability")
    section = Section(np.arange(len(words))[:, None], log10s.clip(_FLOOR), np.zeros(0, "f"))
    table = index(Arpa(words, [section]), path)
    held = {field.name: getattr(table, field.name) for field in fields(Table)}
    return KenlmTable(**held, path=path, queries=Queries(model, kenlm.State, table.words))


def _own_words(path: Path, header: _Header, model: Any) -> list[str]:
    """Read the words at a binary's end: <unk> and then the others, each closed by a zero byte."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # As in lm/vocab.cc, their number opens the table that follows the counts of the n-grams.
        low, high = struct.unpack_from("<II", data, _HEADER.size + 4 + 8 * header.order)
        count = low + 1 if header.model_type >= _FIRST_TRIE else high
        start, ends = len(data), 0
        while ends < count and (found := data.rfind(b"<unk>\0", 0, start)) >= 0:
            start, ends = found, ends + data[found:start].count(0)  # a word may end in <unk>
        words = data[start:].split(b"\0")[1:-1]
    if ends != count or not all(word in model for word in words):
        raise _damaged(path, "the list of words at its end is cut off or wrong")
    texts = [word.decode(errors="replace") for word in words]
    readable = [text for text in texts if text in model]
    if len(readable) < len(texts):
        log.warning(f"{path}: {len(texts) - len(readable)} words are not UTF-8, and are left out")
    return readable


def _listed_words(path: Path, listed: Path, model: Any) -> list[str]:
    """Read the words of a binary that lacks them, from a file with one on each line."""
    if not listed.is_file():
        raise InputError(
            f"{path} is a KenLM binary that was built without its words, by `build_binary -v`; "
            f"list them in {listed}, one on each line, or build it again without -v"
        )
    words = [line.decode() for _, line in byte_lines(listed)]
    words = [word for word in words if word not in (START, END, UNKNOWN)]
    missing = [word for word in words if word not in model]
    if missing or not words:
        cause = f"lacks {first_few(missing)}" if missing else "needs its words"
        message = f"{listed}: the LM {path.name} {cause}; list its own words, one on each line"
        if 2 * len(missing) >= len(words):
            raise InputError(message)
        log.warning(message)
    return [word for word in words if word in model]


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is a KenLM binary that is truncated or damaged: {cause}; {_REMEDY}")
