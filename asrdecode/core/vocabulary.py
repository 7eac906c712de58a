"""What each of a model's tokens writes."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class Vocabulary:
    """One piece of UTF-8 for each token id.

    A piece that starts a word starts with a space. Blank and control tokens write nothing.
    Pieces are bytes because a byte-level token may hold part of a character.
    """

    pieces: tuple[bytes, ...]

    def __len__(self) -> int:
        return len(self.pieces)

    def decode(self, tokens: Iterable[int]) -> str:
        written = b"".join(self.pieces[token] for token in tokens)
        return " ".join(written.decode(errors="replace").split())
