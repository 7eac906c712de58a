"""Matching a transcript with what was heard, to find the letters that the model is forced through.

Those are the transcript as it is said, with the speech that it leaves out, and without what the
audio has no room for.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from asrdecode.alignment.written import Written
from asrdecode.core.hypothesis import Word
from asrdecode.text.plain_words import split_words
from asrdecode.text.scripts import units
from asrdecode.text.spoken import needs_saying, spoken_forms, without_accents

_MOST_UNHEARD = 2  # words in a row that the model may have overlooked, and is still forced through
_CHARACTERS_A_SECOND = 25  # that no speaker exceeds
_MOST_AT_EDGE = 8  # words beside speech that the text lacks, which are placed by their spelling


class Item(NamedTuple):
    """Letters to force, from the transcript or from what was heard in its place."""

    letters: str
    owner: int | None  # the transcript's word that it is a part of
    heard: Word  # the nearest word of the free decoding
    sure: bool  # whether that agrees with it


class _Wanted(NamedTuple):
    key: str  # by which it is compared: a word without case and punctuation, or a whole numeral
    owner: int


class _Heard(NamedTuple):
    key: str
    word: Word


def letters_of(word: str) -> list[str]:
    """Give a word's units to force: its parts without case and punctuation."""
    return units(" ".join(split_words(word)))


def keys_of(word: str) -> list[str]:
    """Give a word's units to compare. One with a digit or a symbol is said as a whole."""
    return [" ".join(letters_of(word)) or word] if needs_saying(word) else letters_of(word)


class Matcher:
    """Matches one transcript. `writable` are the bytes that the model has, in lower case."""

    def __init__(
        self, written: Sequence[Written], heard: Sequence[Word], writable: set[int], language: str
    ) -> None:
        self.written, self.writable, self.language = written, writable, language
        self.heard = [_Heard(key, word) for word in heard for key in keys_of(word.text)]
        wanted = [
            _Wanted(key, owner) for owner, word in enumerate(written) for key in keys_of(word.text)
        ]
        self.unspoken = self._unspoken_asides(wanted)
        self.wanted = [unit for unit in wanted if written[unit.owner].aside not in self.unspoken]

    def _unspoken_asides(self, wanted: Sequence[_Wanted]) -> set[int]:
        """Find the labels and notes of which less than half was heard as it is written."""
        balance = Counter[int]()
        for equal, in_text, _ in self._runs(wanted):
            for unit in in_text:
                if (aside := self.written[unit.owner].aside) is not None:
                    balance[aside] += 1 if equal else -1
        return {aside for aside, lead in balance.items() if lead < 0}

    def _runs(self, wanted: Sequence[_Wanted]) -> Iterator[tuple[bool, Sequence[_Wanted], range]]:
        """Yield the stretches that agree and those that differ, with their places in `heard`."""
        edits = Levenshtein.opcodes(*([unit.key for unit in side] for side in (wanted, self.heard)))
        for equal, group in groupby(edits, lambda edit: edit.tag == "equal"):
            run = list(group)
            places = range(run[0].dest_start, run[-1].dest_end)
            yield equal, wanted[run[0].src_start : run[-1].src_end], places

    def items(self) -> Iterator[Item]:
        """Yield all that is to be forced, in order."""
        for equal, in_text, places in self._runs(self.wanted) if self.heard else ():
            if equal:
                for unit, place in zip(in_text, places, strict=True):
                    yield from self._as_heard([place], unit.owner)
            else:
                yield from self._differing(in_text, places)

    def _as_heard(self, places: Sequence[int], owner: int | None = None) -> Iterator[Item]:
        for key, word in map(self.heard.__getitem__, places):
            yield from (Item(letters, owner, word, True) for letters in letters_of(key))

    def _differing(self, in_text: Sequence[_Wanted], places: range) -> Iterator[Item]:
        said = self._readings(in_text, places)
        before = self.heard[max(places.start - 1, 0)].word
        after = self.heard[min(places.stop, len(self.heard) - 1)].word
        count, letters = sum(map(len, said)), sum(len("".join(parts)) for parts in said)
        has_room = letters < _CHARACTERS_A_SECOND * (after.start - before.end)
        if len(in_text) > 2 * len(places) + _MOST_UNHEARD and not has_room:
            yield from self._as_heard(places)
        elif len(places) <= count + _MOST_UNHEARD and in_text or not all(said):
            yield from self._spread(in_text, said, places, before)
        else:
            cut, first, last = self._around_other_speech(said, places)
            yield from self._spread(in_text[:cut], said[:cut], first, before)
            yield from self._as_heard(range(first.stop, last.start))
            yield from self._spread(in_text[cut:], said[cut:], last, after)

    def _spelling(self, places: range) -> str:
        return "".join(self.heard[place].key for place in places).replace(" ", "")

    def _readings(self, in_text: Sequence[_Wanted], places: range) -> list[list[str]]:
        """Give the parts in which each word is said, or none if the model cannot write it.

        Of the ways to say a numeral, the one that brings the stretch closest to the audio counts.
        """
        options = [self._ways_to_say(unit) for unit in in_text]
        said, heard = [ways[0] for ways in options], self._spelling(places)
        for index, ways in enumerate(options):
            if len(ways) > 1:
                before, after = (_joined(side) for side in (said[:index], said[index + 1 :]))
                texts = [before + "".join(parts) + after for parts in ways]
                distances = [Levenshtein.distance(text, heard) for text in texts]
                said[index] = ways[distances.index(min(distances))]
        return said

    def _ways_to_say(self, unit: _Wanted) -> list[list[str]]:
        text = self.written[unit.owner].text
        forms = [unit.key, without_accents(unit.key)]
        if needs_saying(text):
            forms = [*spoken_forms(text, self.language, loosely=True), *forms]
        ways = filter(None, map(letters_of, dict.fromkeys(forms)))
        return [way for way in ways if {*"".join(way).encode()} <= self.writable] or [[]]

    def _spread(
        self, in_text: Sequence[_Wanted], said: Sequence[list[str]], places: range, beside: Word
    ) -> Iterator[Item]:
        """Share what was heard among the words. One that the model cannot write takes its share."""
        total, done = sum(len(parts) or 1 for parts in said), 0
        for unit, parts in zip(in_text, said, strict=True):
            for letters in parts or [""]:
                first, end = (len(places) * edge // total for edge in (done, done + 1))
                done += 1
                if not letters:
                    yield from self._as_heard(places[first : max(end, first + 1)], unit.owner)
                elif places:
                    key, word = self.heard[places[first]]
                    yield Item(letters, unit.owner, word, key == letters)
                else:
                    yield Item(letters, unit.owner, beside, False)

    def _around_other_speech(
        self, said: Sequence[list[str]], places: range
    ) -> tuple[int, range, range]:
        """Place words at the two ends of far more speech, where their spelling fits best.

        It gives how many come first, and what was heard for those and for the rest.
        """

        def fit(words: Sequence[list[str]], at_start: bool) -> tuple[int, int]:
            count = sum(map(len, words))
            sizes = range(2 * count + _MOST_UNHEARD + 1) if count <= _MOST_AT_EDGE else [count]
            ends = (places[:size] if at_start else places[::-1][:size][::-1] for size in sizes)
            text = _joined(words)
            return min((Levenshtein.distance(text, self._spelling(end)), len(end)) for end in ends)

        near_an_edge = {*range(_MOST_AT_EDGE), *range(len(said) - _MOST_AT_EDGE, len(said) + 1)}
        cuts = sorted(near_an_edge & {*range(len(said) + 1)}, reverse=True)
        fits = {cut: (fit(said[:cut], True), fit(said[cut:], False)) for cut in cuts}
        cut = min(cuts, key=lambda cut: fits[cut][0][0] + fits[cut][1][0])
        (_, first), (_, last) = fits[cut]
        return cut, places[:first], places[max(len(places) - last, first) :]


def _joined(words: Sequence[list[str]]) -> str:
    return "".join(map("".join, words))
