"""The words that `explain` looks for, and where in a text or a recording they belong."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from rapidfuzz.distance import Levenshtein

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.decoding.join import Piece
from asrdecode.text.plain_words import split_words
from asrdecode.text.scripts import join_words, units

_PLACES = 6  # to try a phrase in
_NEAR_MISS = 0.7  # the likeness of letters from which a stretch counts as the phrase, misspelt


class Goal:
    """A phrase that the output should hold, or the whole text that it should be."""

    def __init__(self, phrase: str | None, reference: str | None, vocabulary: Vocabulary) -> None:
        if (phrase is None) == (reference is None):
            raise InputError("say what was wanted with either phrase= or reference=")
        self.whole, self.text = phrase is None, str(reference if phrase is None else phrase)
        self.words, self.vocabulary = _words(self.text), vocabulary
        if not self.whole and not self.words:
            raise InputError(f"a phrase needs a letter or a digit, and {phrase!r} has none")

    def as_written(self, hypothesis: Hypothesis) -> str:
        """Give a hypothesis's text before any respelling."""
        return self.vocabulary.decode(token.id for token in hypothesis.tokens)

    def met_by(self, hypothesis: Hypothesis) -> bool:
        size = len(self.words)
        return any(
            words == self.words
            or not self.whole
            and any(words[first : first + size] == self.words for first in range(len(words)))
            for words in (_words(hypothesis.text), _words(self.as_written(hypothesis)))
        )

    def candidates(self, output: Hypothesis) -> list[str]:
        """Give the reference, or the output with the phrase in place of the words most like it."""
        if self.whole:
            return [self.text]
        words = _words(self.as_written(output))
        spans = [span for _, *span in self._places(words)[:_PLACES]]
        return [join_words([*words[:start], *self.words, *words[end:]]) for start, end in spans]

    def _places(self, words: Sequence[str]) -> list[tuple[float, int, int]]:
        """Give each stretch of these words, the likest first: its likeness, start and end."""
        letters = "".join(self.words)
        places = [
            (SequenceMatcher(None, letters, "".join(words[start:end])).ratio(), start, end)
            for start in range(len(words) + 1)
            for end in range(start, min(start + len(self.words) + 3, len(words)) + 1)
        ]
        return sorted(places, key=lambda place: -place[0])

    def in_recording(self, pieces: Sequence[Piece], offset: float | None) -> tuple[Piece, "Goal"]:
        """Give the piece to examine, and what is wanted of it.

        Without an `offset`, that is the piece with the phrase's nearest miss, or the first one
        that differs from the reference.
        """
        written = [_words(piece.result.text) for piece in pieces]
        shares = _shares(self.words, written) if self.whole else []
        indices = range(len(pieces))
        if offset is not None:
            index = min(indices, key=lambda index: _distance(pieces[index], offset))
        elif self.whole:
            index = next((index for index in indices if shares[index] != written[index]), 0)
        else:
            index = max(indices, key=lambda index: self._nearness(pieces[index]))
        # A reference may be that of the piece alone.
        if self.whole and 2 * len(self.words) > len(written[index]) + sum(map(len, written)):
            return pieces[index], Goal(None, join_words(shares[index]), self.vocabulary)
        if self.whole and offset is None and len(pieces) > 1:
            raise InputError("the reference is far shorter than the recording; give its offset=")
        return pieces[index], self

    def _nearness(self, piece: Piece) -> float:
        """Give how nearly a piece has the phrase. A near miss outranks a piece that has it."""
        if piece.result.nbest and self.met_by(piece.result.nbest[0]):
            return _NEAR_MISS
        return self._places(_words(piece.result.text))[0][0]


def _distance(piece: Piece, seconds: float) -> float:
    """Give how far a time lies outside a piece, which is below 0 inside it."""
    half = piece.clip.seconds / 2
    return abs(piece.clip.start + half - seconds) - half


def _shares(reference: list[str], written: Sequence[list[str]]) -> list[list[str]]:
    """Give the reference, cut where the pieces' texts end."""
    output = [word for words in written for word in words]
    owners = [piece for piece, words in enumerate(written) for _ in words] or [0]
    shares: list[list[str]] = [[] for _ in written]
    for step in Levenshtein.opcodes(reference, output):
        for ahead, word in enumerate(reference[step.src_start : step.src_end]):
            place = step.dest_start + ahead * (step.tag != "delete")
            shares[owners[min(place, len(owners) - 1)]].append(word)
    return shares


def _words(text: str) -> list[str]:
    return units(" ".join(split_words(text)))
