"""What each of a model's tokens writes."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class Vocabulary:
    """What each of a model's tokens writes, so that scorers can work with any tokenizer.

    Args:
        pieces: One piece of UTF-8 for each token id. A piece that starts a word starts with a
            space, and blank and control tokens write nothing. Pieces are bytes because a byte-level
            token may hold part of a character.

    Examples:
        >>> vocabulary = asrdecode.Vocabulary((b"", b" ask", b" an", b"n"))
        >>> len(vocabulary), vocabulary.decode([1, 2, 3])
        (4, 'ask ann')
    """

    pieces: tuple[bytes, ...]

    def __len__(self) -> int:
        return len(self.pieces)

    def decode(self, tokens: Iterable[int]) -> str:
        """Give the text that these tokens write, with single spaces between its words."""
        written = b"".join(self.pieces[token] for token in tokens)
        return " ".join(written.decode(errors="replace").split())
