"""From the n-grams of an ARPA file to a table."""

import math

import numpy as np
import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.scorers.ngram.arpa import UNKNOWN, Arpa, Section
from asrdecode.scorers.ngram.table import ABSENT, NO_UNKNOWN, ROOT_KEY, Table
from asrdecode.text.plain_words import spelling

LN_10 = math.log(10)
_AT_ONCE = 1 << 18  # n-grams. Nothing but the result and one order's ranks is made whole


def index(arpa: Arpa, source: object) -> Table:
    """Build the table. It uses up `arpa`, to save memory. `source` names the file in messages."""
    words, sections = arpa
    if UNKNOWN not in words:
        sections[0] = _extend(sections[0], np.array([[len(words)]]), NO_UNKNOWN / LN_10)
        words.append(UNKNOWN)
    by_spelling = sorted(range(len(words)), key=lambda word: (spelling(words[word]), words[word]))
    rank = np.argsort(by_spelling).astype(np.int32)
    for part in (part for section in sections for part in _parts(section.words)):
        part[:] = rank[part]
    names = tuple(words[word] for word in by_spelling)

    table = _link(names, sections, source)
    for order, section in enumerate(sections, start=1):
        _fill_in(table, torch.from_numpy(section.words[np.isnan(section.log_probs)]), order)
    return table


def _parts(values: np.ndarray) -> list[np.ndarray]:
    """Split an array into views of about `_AT_ONCE` rows at most."""
    return np.array_split(values, len(values) // _AT_ONCE + 1)


def _fill_in(table: Table, grams: Tensor, order: int) -> None:
    """Give added contexts the probability that backing off gives them, so no score changes."""
    if len(grams) == 0:
        return
    context = table.empty(len(grams))
    for column in grams.T[:-1]:
        context = table.step(context, column)[1]
    nodes = table.step(context, grams[:, -1])[1][:, order]
    backoffs = table.backoffs[context[:, order - 1]]
    context[:, order - 1] = ABSENT
    table.log_probs[nodes] = backoffs + table.step(context, grams[:, -1])[0]


def _link(names: tuple[str, ...], sections: list[Section], source: object) -> Table:
    """Sort the n-grams into a trie. Missing contexts join `sections`, with NaN for a score."""
    size, counts = len(names), tuple(len(section.words) for section in sections)
    keys, log_probs = np.empty(1 + sum(counts), np.int64), np.zeros(1 + sum(counts), "f")
    backoffs, keys[0], first, widest = np.zeros(1 + sum(counts[:-1]), "f"), ROOT_KEY, 1, []
    for order, section in enumerate(sections, start=1):
        place = slice(first, first + len(section.words))
        order_keys = keys[place]
        pairs = zip(_parts(section.words), _parts(order_keys), strict=True)
        orphans = np.concatenate([_find_keys(*pair, keys[:first], size) for pair in pairs])
        if len(orphans):  # pruning may keep an n-gram and drop its context
            contexts = np.unique(orphans[:, :-1], axis=0)
            sections[order - 2] = _extend(sections[order - 2], contexts, math.nan)
            del keys, order_keys, log_probs, backoffs
            return _link(names, sections, source)
        by_key = np.argsort(order_keys)
        order_keys.sort()
        for row in by_key[1:][order_keys[1:] == order_keys[:-1]]:
            gram = " ".join(names[word] for word in section.words[row])
            raise InputError(f"{source}: the {order}-gram {gram!r} is listed twice; remove one")
        section.log_probs.take(by_key, out=log_probs[place], mode="clip")
        if order < len(sections):
            section.backoffs.take(by_key, out=backoffs[place], mode="clip")
        del by_key
        widest.append(_most_children(order_keys, size))
        first = place.stop
    values = (torch.from_numpy(log10s).mul_(LN_10) for log10s in (log_probs, backoffs))
    return Table(names, counts, tuple(widest), torch.from_numpy(keys), *values)


def _find_keys(grams: np.ndarray, keys: np.ndarray, lower: np.ndarray, size: int) -> np.ndarray:
    """Write the n-grams' keys into `keys`, and give those whose context is not in `lower`."""
    parents, orphans = np.zeros(len(grams), np.int64), np.zeros(len(grams), bool)
    for column in grams.T[:-1]:
        wanted = parents * size + column
        parents = np.searchsorted(lower, wanted).clip(max=len(lower) - 1)
        orphans |= lower[parents] != wanted
    keys[:] = parents * size + grams[:, -1]
    return grams[orphans]


def _most_children(keys: np.ndarray, size: int) -> int:
    """Count the most n-grams that share one context."""
    firsts = (np.unique(part // size) * size for part in _parts(keys))
    spans = (np.searchsorted(keys, first + size) - np.searchsorted(keys, first) for first in firsts)
    return max(int(span.max(initial=0)) for span in spans)


def _extend(section: Section, words: np.ndarray, log_prob: float) -> Section:
    """Add n-grams with this log-probability, and no back-off weight."""
    added = words, np.full(len(words), log_prob, "f"), np.zeros(len(words), "f")
    return Section(*(np.concatenate(pair) for pair in zip(section, added, strict=True)))
