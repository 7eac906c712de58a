"""A vocabulary's folded text, arranged so that many tokens can walk an automaton at once."""

from functools import lru_cache

import numpy as np

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.arcs import spans
from asrdecode.scorers.hotwords.automaton import Automaton
from asrdecode.text.folded_bytes import fold
from asrdecode.text.scripts import UNSPACED_LETTER

# Kinds of token. The first two have a body: their text after any gap at its start.
INNER, OPENING, GAP_ONLY, SILENT = range(4)


class Pieces:
    """The bodies of a vocabulary's tokens, distinct and sorted, so that a prefix is a range."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        texts = [fold(piece.decode(errors="surrogateescape")) for piece in vocabulary.pieces]
        token_bodies = [text.removeprefix(b" ") for text in texts]
        bodies = sorted({b"", *token_bodies})
        number = {body: index for index, body in enumerate(bodies)}
        self.body = np.array([number[body] for body in token_bodies])  # [vocab]
        self.kind = np.array([_kind(text) for text in texts])  # [vocab]
        letters = (text.decode(errors="ignore") for text in texts)
        self.unspaced = np.array([bool(UNSPACED_LETTER.search(text)) for text in letters])
        self.length = np.array([len(body) for body in bodies])
        self.start = self.length.cumsum() - self.length
        self.bytes = np.frombuffer(b"".join(bodies), np.uint8)

        groups = self.body * 4 + self.kind
        self._tokens = groups.argsort(kind="stable")
        self._group_start = np.searchsorted(groups[self._tokens], np.arange(4 * len(bodies) + 1))
        self._index_prefixes(bodies)
        written = b" ".join(bodies).decode(errors="surrogateescape")
        self.letters = set(written)
        self.single_bytes = {body[0] for body in bodies if len(body) == 1}
        self.splits_letters = any(byte >= 0x80 for byte in self.single_bytes)

    def _index_prefixes(self, bodies: list[bytes]) -> None:
        """Build the trie that `extend` walks."""
        edges: dict[int, int] = {}
        first, end = [0], [len(bodies)]
        for index, body in enumerate(bodies):
            prefix = 0
            for byte in body:
                prefix = edges.setdefault(prefix << 8 | byte, len(first))
                if prefix == len(first):
                    first.append(index)
                    end.append(0)
                end[prefix] = index + 1
        self.first, self.end = np.array(first), np.array(end)  # of the bodies with each prefix
        self._edges = np.array([*sorted(edges), len(first) << 8])
        self._longer = np.array([edges.get(edge, -1) for edge in self._edges.tolist()])

    def extend(self, prefixes: np.ndarray, bytes_: np.ndarray) -> np.ndarray:
        """Add a byte to each prefix, or give -1 where no body starts so. 0 is the empty one."""
        keys = prefixes.astype(np.int64) << 8 | bytes_
        edge = np.searchsorted(self._edges, keys)
        return np.where(self._edges[edge] == keys, self._longer[edge], -1)

    def tokens(self, bodies: np.ndarray, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """List the tokens of a kind with these bodies: an index into `bodies`, and the token."""
        first = self._group_start[4 * bodies + kind]
        owner, place = spans(first, self._group_start[4 * bodies + kind + 1] - first)
        return owner, self._tokens[place]

    def walk(
        self, automaton: Automaton, states: np.ndarray, bodies: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Read bodies from states. Give the ends, the earnings and the last state that earned."""
        states, earned = states.astype(np.int32), np.zeros(len(states), np.float32)
        match, symbols = np.zeros_like(states), automaton.symbol[self.bytes]
        start, length = self.start[bodies], self.length[bodies]
        going, read = np.flatnonzero(length), 0
        while len(going):
            states[going], gain = automaton.read(states[going], symbols[start[going] + read])
            earned[going] += gain
            match[going[gain > 0]] = states[going[gain > 0]]
            read += 1
            going = going[length[going] > read]
        return states, earned, match

    def can_write(self, pattern: bytes) -> bool:
        """Whether the tokens have each character of the pattern, whole or byte by byte."""
        unknown = set(pattern.decode(errors="surrogateescape")) - self.letters - {" "}
        return self.single_bytes.issuperset("".join(unknown).encode(errors="surrogateescape"))


def _kind(text: bytes) -> int:
    if not text.strip():
        return GAP_ONLY if text else SILENT
    return OPENING if text.startswith(b" ") else INNER


@lru_cache(maxsize=4)
def pieces_of(vocabulary: Vocabulary) -> Pieces:
    return Pieces(vocabulary)
