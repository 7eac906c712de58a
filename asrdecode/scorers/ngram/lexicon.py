"""A trie of an LM's words, with an arc for each piece of a word that a model's token can write."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.ngram.arpa import UNKNOWN
from asrdecode.scorers.ngram.table import Table
from asrdecode.text.plain_words import APOSTROPHE, fold, spelled_words
from asrdecode.text.scripts import UNSPACED, UNSPACED_LETTER

BETWEEN, LOST = 0, 1  # the nodes for no word yet, and for letters that no word begins with
_QUOTE = APOSTROPHE.encode()

# Before such a character or its first byte, and between it and a word of another script.
_CHARACTER_EDGE = re.compile(f"(?=[{UNSPACED}\udce0\udce3-\udce9])|(?<=[{UNSPACED}])(?=.)")
Arc = tuple[int, bytes, int]  # a node, a run and the node that it leads to
Runs = tuple[int, ...]


class Lexicon(NamedTuple):
    """An LM's words, as a model's tokens can spell them.

    A token's folded text falls into runs of letters, with the end of a word between each two.

    " the" is `("", "the")`, "ing" is `("ing",)` and "s," is `("s", "")`. Run 0 is the empty one.
    Tokens that the LM cannot tell apart share a column of gains. Columns are: each run alone, then
    each run after the end of a word, then the compounds, which are all the other tokens.
    """

    span: Tensor  # [2, nodes], the range of the LM's words that begin with the node's letters
    word: Tensor  # [nodes], the word that ends here, or <unk>
    arc_keys: Tensor  # [arcs], node * runs + run, sorted; arc 0 is padding
    arc_runs: Tensor  # [arcs]
    arc_nodes: Tensor  # [arcs], where each leads; the empty run leads back to its node
    first_arc: Tensor  # [nodes + 1]
    widest: int  # the most arcs that leave one node
    letters: Tensor  # [runs]
    opened: Tensor  # [runs], the node that each reaches as the start of a word
    openers: Tensor  # the runs that begin a known word, and follow a word's end in some token
    column: Tensor  # [vocab]
    runs: Tensor  # [vocab, most runs in a token], padded with -1
    compounds: Tensor  # a token for each of their columns
    reached: Tensor  # [words], whether the model can write each of the LM's words


@lru_cache(maxsize=2)
def build_lexicon(table: Table, vocabulary: Vocabulary) -> Lexicon:
    spelled = spelled_words(table.real_words, table.unigrams.tolist())
    nodes, first, last, word = _trie(spelled, table.ids[UNKNOWN])
    unspaced = [len(letters) for letters in spelled if UNSPACED_LETTER.search(letters)]
    tokens = [_runs(piece, max(unspaced, default=0) == 1) for piece in vocabulary.pieces]
    written = dict.fromkeys([b"", *(run for token in tokens for run in token)])

    opened = {run: nodes.get(run.lstrip(_QUOTE), LOST) for run in written}
    arcs = _arcs(nodes, opened, len(word))
    ids = _run_ids(written, arcs)
    examples = {index: run for run, index in ids.items()}.values()
    size = len(examples)
    keys = torch.tensor([-1, *(node * size + ids[run] for node, run, _ in arcs)])
    keys, by_key = keys.sort()

    numbered = [tuple(ids[run] for run in token) for token in tokens]
    columns, compounds = _columns(numbered, size)
    openers = {ids[token[-1]] for token in tokens if len(token) > 1 and opened[token[-1]] > LOST}
    most = max(map(len, numbered))
    return Lexicon(
        torch.tensor([first, last]),
        _tensor(word),
        keys,
        keys.clamp(min=0) % size,
        _tensor([LOST, *(node for _, _, node in arcs)])[by_key],
        torch.searchsorted(keys, torch.arange(len(word) + 1) * size),
        int(torch.bincount(keys[1:] // size, minlength=1).max()),
        _tensor(map(_letters, examples)),
        _tensor(opened[run] for run in examples),
        _tensor(sorted(openers)),
        _tensor(columns[token] for token in numbered),
        torch.tensor([token + (-1,) * (most - len(token)) for token in numbered]),
        _tensor(compounds),
        _reached(arcs, word, len(table.words)),
    )


def _arcs(nodes: dict[bytes, int], opened: dict[bytes, int], count: int) -> list[Arc]:
    """List the runs that go on within a word, those that open one, and each node's empty run."""
    arcs = [
        (nodes[prefix[:cut]], prefix[cut:], node)
        for prefix, node in nodes.items()
        for cut in range(1, len(prefix))
        if prefix[cut:] in opened
    ]
    arcs += [(BETWEEN, run, node) for run, node in opened.items() if run and node != LOST]
    return arcs + [(node, b"", node) for node in range(count)]


def _run_ids(runs: Iterable[bytes], arcs: list[Arc]) -> dict[bytes, int]:
    """Number the runs. Those on no arc differ only in their length, and share an id."""
    useful, kinds = {run for _, run, _ in arcs}, dict[bytes | int, int]()
    return {
        run: kinds.setdefault(run if run in useful else _letters(run), len(kinds)) for run in runs
    }


def _columns(tokens: list[Runs], size: int) -> tuple[dict[Runs, int], Iterable[int]]:
    """Give the column of gains for each token's runs, and a token for each compound's column."""
    columns: dict[Runs, int] = {(run,): run for run in range(size)}
    columns |= {(0, run): size + run for run in range(size)}
    compounds = {token: index for index, token in enumerate(tokens) if token not in columns}
    columns |= {runs: 2 * size + index for index, runs in enumerate(compounds)}
    return columns, compounds.values()


def _trie(
    spelled: dict[str, int], unknown: int
) -> tuple[dict[bytes, int], list[int], list[int], list[int]]:
    """Give the node of each prefix; and each node's `first`, `last` and `word`."""
    nodes, first, last, words = {b"": BETWEEN}, [0, 0], [0, 0], [unknown, unknown]
    for letters, word in sorted(spelled.items(), key=lambda pair: pair[1]):
        for form in _forms(letters):
            quoted = form + _QUOTE
            for length in range(1, len(quoted) + 1):
                node = nodes.setdefault(quoted[:length], len(words))
                if node == len(words):
                    first.append(word)
                    last.append(word)
                    words.append(unknown)
                last[node] = word + 1
            words[nodes[form]] = words[nodes[quoted]] = word
    return nodes, first, last, words


def _reached(arcs: list[Arc], words: list[int], size: int) -> Tensor:
    """Say which of the LM's words some way along the arcs spells."""
    nodes = {BETWEEN}
    for source, _, node in sorted(arcs):  # a prefix has a lower number than its extensions
        if source in nodes:
            nodes.add(node)
    return torch.zeros(size, dtype=torch.bool).index_fill(0, _tensor(words[n] for n in nodes), True)


def _forms(letters: str) -> Iterator[bytes]:
    """List the bytes in which folded tokens may spell a word."""
    yield letters.encode()
    if not letters[0].isascii():  # a capital that is split between tokens cannot be folded
        yield (letters[0].upper().replace("I", "i") + letters[1:]).encode()  # I is that of ı


def _runs(piece: bytes, by_character: bool) -> tuple[bytes, ...]:
    """Split a token's text into runs.

    `by_character` is for an LM whose words are the characters of a script without spaces.
    """
    text = fold(piece.decode(errors="surrogateescape"))
    text = _CHARACTER_EDGE.sub(" ", text) if by_character else text
    # Apostrophes next to the end of a word are quotation marks.
    runs = re.split(f"{APOSTROPHE}* [ {APOSTROPHE}]*", text)
    return tuple(run.encode(errors="surrogateescape") for run in runs)


def _letters(run: bytes) -> int:
    """Count a run's letters, each at its first byte."""
    return sum(byte & 0xC0 != 0x80 for byte in run.replace(_QUOTE, b""))


def _tensor(values: Iterable[int]) -> Tensor:
    return torch.tensor(list(values), dtype=torch.long)
