"""From the n-grams of an ARPA file to a table."""

import math

import numpy as np
import torch
from torch import Tensor

from asrdecode.core.errors import InputError
from asrdecode.scorers.ngram.arpa import UNKNOWN, Arpa, Section
from asrdecode.scorers.ngram.spelling import spelling
from asrdecode.scorers.ngram.table import ABSENT, NO_UNKNOWN, ROOT_KEY, Table

LN_10 = math.log(10)


def index(arpa: Arpa, source: object) -> Table:
    """`source` names the file in messages."""
    words, sections = list(arpa.words), list(arpa.sections)
    if UNKNOWN not in words:
        sections[0] = _extend(sections[0], np.array([[len(words)]]), NO_UNKNOWN / LN_10)
        words.append(UNKNOWN)
    by_spelling = sorted(range(len(words)), key=lambda word: (spelling(words[word]), words[word]))
    rank = np.argsort(by_spelling).astype(np.int32)
    sections = [section._replace(words=rank[section.words]) for section in sections]
    names = tuple(words[word] for word in by_spelling)

    table = _link(names, sections, source)
    for order, section in enumerate(sections, start=1):
        _fill_in(table, torch.from_numpy(section.words[np.isnan(section.log_probs)]), order)
    return table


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
    """Contexts that are missing are added to `sections`, with NaN for a probability."""
    size = len(names)
    keys, log_probs, backoffs = np.array([ROOT_KEY]), [np.zeros(1, "f")], [np.zeros(1, "f")]
    widest = []
    for order, section in enumerate(sections, start=1):
        parents = np.zeros(len(section.words), np.int64)
        orphans = np.zeros(len(parents), bool)
        for column in section.words.T[:-1]:
            wanted = parents * size + column
            parents = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            orphans |= keys[parents] != wanted
        if orphans.any():  # pruning may keep an n-gram and drop its context
            contexts = np.unique(section.words[orphans, :-1], axis=0)
            sections[order - 2] = _extend(sections[order - 2], contexts, math.nan)
            return _link(names, sections, source)

        own = parents * size + section.words[:, -1]
        by_key = np.argsort(own)
        own = own[by_key]
        for row in by_key[1:][own[1:] == own[:-1]]:
            gram = " ".join(names[word] for word in section.words[row])
            raise InputError(f"{source}: the {order}-gram {gram!r} is listed twice; remove one")
        keys = np.concatenate([keys, own])
        log_probs.append(section.log_probs[by_key])
        backoffs.append(section.backoffs[by_key])
        widest.append(int(np.bincount(parents).max(initial=0)))
    return Table(
        names,
        tuple(len(section.words) for section in sections),
        tuple(widest),
        torch.from_numpy(keys),
        torch.from_numpy(np.concatenate(log_probs)).float() * LN_10,
        torch.from_numpy(np.concatenate(backoffs[:-1])).float() * LN_10,
    )


def _extend(section: Section, words: np.ndarray, log_prob: float) -> Section:
    added = words, np.full(len(words), log_prob, "f"), np.zeros(len(words), "f")
    return Section(*(np.concatenate(pair) for pair in zip(section, added, strict=True)))
