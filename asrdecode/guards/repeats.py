"""Finding a block of tokens that repeats: in every row as it grows, and in a finished list."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.base import Batch
from asrdecode.text.words import WORD

COPIES, SPAN = 3, 12  # the copies and tokens that count as a repeat in the published rule
_PHRASE_WORDS = 3
NOTHING = -1  # in a history, before the first token


def empty_history(batch: Batch, size: int) -> Tensor:
    return torch.full((len(batch), size), NOTHING, device=batch.device)


def remember(history: Tensor, tokens: Tensor) -> Tensor:
    """Put the latest token first in each history, and forget the oldest."""
    return torch.cat([tokens[:, None], history[:, :-1]], 1)


def marked(history: Tensor, wanted: Tensor, vocab: int) -> Tensor:
    """Say whether each token is in `history` at a `wanted` place, `[rows, vocab]`."""
    columns = torch.where(wanted & (history != NOTHING), history, vocab)
    return wanted.new_zeros(len(history), vocab + 1).scatter_(1, columns, True)[:, :-1]


class Tail(NamedTuple):
    """The end of each row. Column `i` is about blocks of `i + 1` tokens."""

    history: Tensor  # [rows, longest block]
    echoed: Tensor  # of the last tokens, how many in a row equal the token one block before

    @classmethod
    def empty(cls, batch: Batch, longest_block: int) -> "Tail":
        history = empty_history(batch, longest_block)
        return cls(history, torch.zeros_like(history))

    def after(self, tokens: Tensor) -> "Tail":
        echoed = (self.echoed + 1) * (self.history == tokens[:, None])
        return Tail(remember(self.history, tokens), echoed)


def echoes_needed(longest_block: int, copies: int, span: int, device: torch.device) -> Tensor:
    """Give the `Tail.echoed` at which each size of block has so many copies, over that span."""
    sizes = range(1, longest_block + 1)
    return torch.tensor([_needed(size, copies, span) for size in sizes], device=device)


def _needed(size: int, copies: int, span: int) -> int:
    return (max(copies, -(-span // size)) - 1) * size


class Repeat(NamedTuple):
    """`tokens[start:end]` is one block of `size` tokens over and over."""

    start: int
    end: int
    size: int


def find_repeats(tokens: Sequence[int], copies: int, span: int) -> list[Repeat]:
    """List every stretch with so many whole copies over that span, by start and then by size."""
    repeats = []
    for size in range(1, len(tokens) // copies + 1):
        echoed, needed = 0, _needed(size, copies, span)
        for place in range(size, len(tokens) + 1):
            if place < len(tokens) and tokens[place] == tokens[place - size]:
                echoed += 1
                continue
            if echoed >= needed:
                repeats.append(Repeat(place - echoed - size, place, size))
            echoed = 0
    return sorted(repeats, key=lambda repeat: (repeat.start, repeat.size))


def is_phrase(repeat: Repeat, tokens: Sequence[int], vocabulary: Vocabulary) -> bool:
    """Say whether a repeat has several different words. That is rare in speech; one word is not."""
    copies = vocabulary.decode(tokens[repeat.start : repeat.start + COPIES * repeat.size])
    return len(set(WORD.findall(copies.lower())[1:-1])) >= _PHRASE_WORDS  # the ends may be parts


def repeated_phrases(tokens: Sequence[int], vocabulary: Vocabulary) -> list[Repeat]:
    repeats = find_repeats(tokens, COPIES, SPAN)
    return [repeat for repeat in repeats if is_phrase(repeat, tokens, vocabulary)]
