"""Aligning texts that have alternatives and optional words, with sclite's costs and its ties."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from asrdecode.core.errors import InputError
from asrdecode.metrics.alignment import GAP, Pair
from asrdecode.text.alternatives import Token, Transcript
from asrdecode.text.normalizers import Normalizer, lowercase
from asrdecode.text.scripts import units

# sclite adds these in single precision, and the rounding decides between alignments that tie.
_SUBSTITUTE, _SKIP, _SKIP_OPTIONAL, _SKIP_NO_WORD = np.array([4, 3, 2, 0.001], np.float32)
_MOST_CELLS = 2**28  # a gigabyte


class Arc(NamedTuple):
    word: str  # normalised, or a GAP for no word
    optional: bool
    previous: list[int]  # the arcs that may come before it
    tokens: Sequence[Token]  # that it stands for; of a run of words, the first arc has them all


class Network:
    """A transcript's normalised words as arcs, each after all those that lead to it.

    Arc 0 is the start, and `ends` are the arcs that may come last. With `fragments`, a hyphen at
    either end of a word outlasts the normaliser.
    """

    def __init__(self, transcript: Transcript, normalize: Normalizer, fragments: bool) -> None:
        self.normalize, self.fragments = normalize, fragments
        self.arcs = [Arc(GAP, False, [], ())]
        self.ends = self._add(transcript, [0])
        self.skip_costs = np.array([_skip_cost(arc) for arc in self.arcs])

    def _add(self, transcript: Transcript, previous: list[int]) -> list[int]:
        for is_plain, items in groupby(transcript, self._is_plain):
            if is_plain:  # together, since a normaliser may join words
                run = [item for item in items if isinstance(item, Token)]
                previous = self._add_words(run, previous)
                continue
            for item in items:
                if isinstance(item, Token):
                    previous = self._add_words([item], previous)
                else:
                    previous = [end for choice in item for end in self._add(choice, previous)]
        return previous

    def _is_plain(self, item: object) -> bool:
        if not isinstance(item, Token) or item.optional or not item.text:
            return False
        return not (self.fragments and _is_fragment(item.text))

    def _add_words(self, run: list[Token], previous: list[int]) -> list[int]:
        text = " ".join(token.text for token in run)
        words = units(self.normalize(text))
        if not words and run[0].optional and self.normalize is lowercase:
            words = text.lower().split()  # such as (<hes>), which sclite counts among the words
        if words and self.fragments and _is_fragment(text):
            if text.startswith("-") and not words[0].startswith("-"):
                words[0] = f"-{words[0]}"
            if text.endswith("-") and not words[-1].endswith("-"):
                words[-1] += "-"
        for index, word in enumerate(words or [GAP]):
            self.arcs.append(Arc(word, run[0].optional, previous, () if index else run))
            previous = [len(self.arcs) - 1]
        return previous

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Give all arcs' previous arcs in one array, and where each one's begin in it."""
        starts = np.cumsum([0, *(len(arc.previous) for arc in self.arcs)])
        return np.array([index for arc in self.arcs for index in arc.previous], np.int64), starts


def _skip_cost(arc: Arc) -> np.float32:
    if arc.word == GAP:
        return _SKIP_NO_WORD
    return _SKIP_OPTIONAL if arc.optional else _SKIP


def _is_fragment(word: str) -> bool:
    return len(word) > 1 and "-" in (word[0], word[-1]) and bool(word.strip("- "))


def align_networks(reference: Network, hypothesis: Network) -> tuple[list[Pair], list[Token]]:
    """Give the cheapest alignment, and the hypothesis's tokens on the alternatives that it takes.

    An optional word that is left unpaired is correct, on either side.
    """
    if len(reference.arcs) * len(hypothesis.arcs) > _MOST_CELLS:
        raise InputError(
            f"{len(reference.arcs):,} words with alternatives are too many to align at once; "
            "give the reference in segments, as an STM file"
        )
    matches = _matches(reference, hypothesis)
    costs = _compiled_costs()(
        matches,
        reference.skip_costs,
        *reference.links(),
        hypothesis.skip_costs,
        *hypothesis.links(),
    )
    pairs, tokens = [], list[Token]()
    for row, column in reversed(list(_path_back(costs, matches, reference, hypothesis))):
        said, written = reference.arcs[row], hypothesis.arcs[column]
        tokens += written.tokens
        if said.word and written.word:
            pairs.append(Pair(said.word, written.word, bool(matches[row, column])))
        elif said.word or written.word:
            optional = said.optional if said.word else written.optional
            pairs.append(Pair(said.word, written.word, optional))
    return pairs, [token for token in tokens if token.text]


def _matches(reference: Network, hypothesis: Network) -> np.ndarray:
    """Say of each two arcs whether their words agree. A fragment agrees with what it is part of."""
    said, written = ([arc.word for arc in network.arcs] for network in (reference, hypothesis))
    ids = {word: index for index, word in enumerate({*said, *written})}
    matches = np.equal.outer([ids[word] for word in said], [ids[word] for word in written])
    if reference.fragments:
        is_partial = np.array([_may_match_in_part(arc) for arc in hypothesis.arcs])
        for column in np.flatnonzero(is_partial):
            matches[:, column] = [_completes(word, written[column]) for word in said]
        for row, arc in enumerate(reference.arcs):  # of two fragments, the reference's decides
            if _is_fragment(arc.word):
                completed = [_completes(word, arc.word) for word in written]
                np.copyto(matches[row], completed, where=is_partial | _may_match_in_part(arc))
    return matches


def _may_match_in_part(arc: Arc) -> bool:
    """Whether sclite takes a word for a fragment, which it does for `(th-)` but not `(-ing)`."""
    return _is_fragment(arc.word) and (arc.word.endswith("-") or not arc.optional)


def _completes(word: str, fragment: str) -> bool:
    return word.endswith(fragment[1:]) if fragment[0] == "-" else word.startswith(fragment[:-1])


def _costs(
    matches: np.ndarray,
    deletions: np.ndarray,
    previous_rows: np.ndarray,
    row_starts: np.ndarray,
    insertions: np.ndarray,
    previous_columns: np.ndarray,
    column_starts: np.ndarray,
) -> np.ndarray:
    """Give the least cost of reaching each arc of the reference with each of the hypothesis."""
    costs = np.empty(matches.shape, np.float32)
    for row in range(len(deletions)):
        for column in range(len(insertions)):
            best = np.float32(np.inf if row or column else 0)
            pairing = np.float32(0) if matches[row, column] else _SUBSTITUTE
            if deletions[row] == _SKIP_NO_WORD or insertions[column] == _SKIP_NO_WORD:
                pairing = np.float32(np.inf)
            for link in range(column_starts[column], column_starts[column + 1]):
                best = min(best, costs[row, previous_columns[link]] + insertions[column])
            for row_link in range(row_starts[row], row_starts[row + 1]):
                above = previous_rows[row_link]
                best = min(best, costs[above, column] + deletions[row])
                for link in range(column_starts[column], column_starts[column + 1]):
                    best = min(best, costs[above, previous_columns[link]] + pairing)
            costs[row, column] = best
    return costs


@cache
def _compiled_costs() -> Callable[..., np.ndarray]:
    import numba

    return numba.njit(_costs)


def _path_back(
    costs: np.ndarray, matches: np.ndarray, reference: Network, hypothesis: Network
) -> Iterator[tuple[int, int]]:
    """Yield the arcs that each step takes, from the last step on. Arc 0 stands for none.

    Of equal steps sclite takes a pairing, or else an insertion, and of equal arcs the first.
    """

    def cheapest(rows: list[int], columns: list[int]) -> tuple[int, int]:
        return min(product(rows, columns), key=costs.__getitem__)

    row, column = cheapest(reference.ends, hypothesis.ends)
    while row or column:
        said, written, cost = reference.arcs[row], hypothesis.arcs[column], costs[row, column]
        if said.word and written.word:
            cell = cheapest(said.previous, written.previous)
            if costs[cell] + (np.float32(0) if matches[row, column] else _SUBSTITUTE) == cost:
                yield row, column
                row, column = cell
                continue
        if column:
            cell = cheapest([row], written.previous)
            if costs[cell] + hypothesis.skip_costs[column] == cost:
                yield 0, column
                row, column = cell
                continue
        yield row, 0
        row, column = cheapest(said.previous, [column])
