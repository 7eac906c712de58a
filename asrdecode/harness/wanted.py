"""The words that `explain` looks for, and where in a text or a recording they belong."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from rapidfuzz.distance import Levenshtein

from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.decoding.longform.base import Piece
from asrdecode.text.plain_words import split_words
from asrdecode.text.scripts import join_words, units

_PLACES = 6  # to try a phrase in
_NEAR_MISS = 0.7  # the likeness of letters from which a stretch counts as the phrase, misspelt


class Goal:
    def __init__(self, phrase: str | None, reference: str | None, vocabulary: Vocabulary) -> None:
        if (phrase is None) == (reference is None):
            raise InputError("say what was wanted with either phrase= or reference=")
        self.whole, self.text = phrase is None, str(reference if phrase is None else phrase)
        self.words, self.vocabulary = _words(self.text), vocabulary
        if not self.whole and not self.words:
            raise InputError(f"a phrase needs a letter or a digit, and {phrase!r} has none")

    def as_written(self, found: Hypothesis) -> str:
        """Before any respelling."""
        return self.vocabulary.decode(token.id for token in found.tokens)

    def met_by(self, found: Hypothesis) -> bool:
        size = len(self.words)
        return any(
            words == self.words
            or not self.whole
            and any(words[at : at + size] == self.words for at in range(len(words)))
            for words in (_words(found.text), _words(self.as_written(found)))
        )

    def candidates(self, output: Hypothesis) -> list[str]:
        """The reference, or the output with the phrase in place of the words most like it."""
        if self.whole:
            return [self.text]
        words = _words(self.as_written(output))
        spans = [span for _, *span in self._places(words)[:_PLACES]]
        return [join_words([*words[:a], *self.words, *words[b:]]) for a, b in spans]

    def _places(self, words: Sequence[str]) -> list[tuple[float, int, int]]:
        """How like the phrase each stretch of these words is, and its ends; the best first."""
        letters = "".join(self.words)
        places = [
            (SequenceMatcher(None, letters, "".join(words[start:end])).ratio(), start, end)
            for start in range(len(words) + 1)
            for end in range(start, min(start + len(self.words) + 3, len(words)) + 1)
        ]
        return sorted(places, key=lambda place: -place[0])

    def in_recording(self, pieces: Sequence[Piece], offset: float | None) -> tuple[Piece, "Goal"]:
        """The piece to examine, and what is wanted of it.

        Without an `offset`, that is the piece with the phrase's nearest miss, or the first one
        that differs from the reference.
        """
        written = [_words(each.result.text) for each in pieces]
        shares = _shares(self.words, written) if self.whole else []
        if offset is not None:
            away = [abs(x.start + x.seconds / 2 - offset) - x.seconds / 2 for x, _ in pieces]
            at = away.index(min(away))
        elif self.whole:
            at = next((at for at, share in enumerate(shares) if share != written[at]), 0)
        else:
            likeness = [self._places(words)[0][0] for words in written]
            found = [bool(x.result.nbest) and self.met_by(x.result.nbest[0]) for x in pieces]
            rank = [_NEAR_MISS if has else x for x, has in zip(likeness, found, strict=True)]
            at = rank.index(max(rank))
        # A reference may be that of the piece alone.
        if self.whole and 2 * len(self.words) > len(written[at]) + sum(map(len, written)):
            return pieces[at], Goal(None, join_words(shares[at]), self.vocabulary)
        if self.whole and offset is None and len(pieces) > 1:
            raise InputError("the reference is far shorter than the recording; give its offset=")
        return pieces[at], self


def _shares(reference: list[str], written: Sequence[list[str]]) -> list[list[str]]:
    """The reference, cut where the pieces' texts end."""
    output = [word for words in written for word in words]
    owners = [at for at, words in enumerate(written) for _ in words] or [0]
    shares: list[list[str]] = [[] for _ in written]
    for step in Levenshtein.opcodes(reference, output):
        for ahead, word in enumerate(reference[step.src_start : step.src_end]):
            place = step.dest_start + ahead * (step.tag != "delete")
            shares[owners[min(place, len(owners) - 1)]].append(word)
    return shares


def _words(text: str) -> list[str]:
    return units(" ".join(split_words(text)))
