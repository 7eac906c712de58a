"""Finding matches in a finished text, to write them as the list does."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property

from asrdecode.scorers.hotwords.lists import Phrase
from asrdecode.text.folded_bytes import APOSTROPHE, GAP, LONE_LEADS, fold, pattern
from asrdecode.text.frequencies import zipf_frequency
from asrdecode.text.scripts import unspaced_edges

# Those of a possessive and of an elision. No more than two letters follow a contraction's.
_PARTING_APOSTROPHE = re.compile(rb"'(?=s |[^ ']{3})")


class Speller:
    """Finds the matches to respell: those that do not read as written, or `always` all."""

    def __init__(
        self, phrases: Mapping[bytes, Phrase], always: bool, shared: "Speller | None" = None
    ) -> None:
        """The phrases of `shared` count too, after these."""
        self.phrases = {_parted(text): phrase for text, phrase in phrases.items()}
        self.always, self.shared = always, shared
        self.lengths: set[int] = {*map(len, phrases), *(shared.lengths if shared else ())}
        plain = all(not phrase.spoken and phrase.written.isascii() for phrase in phrases.values())
        self.idle: bool = plain and not always and (shared is None or shared.idle)

    def find(self, text: str) -> list[tuple[int, int, str]]:
        """List the matches to write otherwise: start, end and the new text."""
        if self.idle:
            return []
        return [
            _with_its_marks(text, start, end, phrase.written)
            for start, end, read, phrase in self._matches(*_folded_with_origins(text))
            if self.always or read != _parted(pattern(phrase.written)) or _is_acronym(phrase)
        ]

    def is_seam(self, text: str, index: int) -> bool:
        """Whether the parts before and from `index` can be respelled apart, whatever follows."""
        if self.idle:
            return True
        text = text.rstrip("\ufffd")  # the rest of that character is yet to come
        folded, origin = _folded_with_origins(text)
        folded, seam = folded[: bisect_left(origin, len(text))], bisect_left(origin, index)
        first = max(seam - max(self.lengths, default=0), 0)
        starts = range(first, seam - (folded[seam - 1] == GAP))
        if any(self._crosses(folded[start:], seam - start) for start in starts):
            return False
        before, after = folded[:seam].rstrip(), folded[seam:].lstrip()
        return not any(
            before.endswith(read) or after.startswith(read) or read.startswith(after)
            for read in self._respacing
        )

    @cached_property
    def _respacing(self) -> list[bytes]:
        """The phrases whose new script would change whether a space is put beside them."""
        reads = [
            read.strip()
            for read, phrase in self.phrases.items()
            if len(set(map(unspaced_edges, phrase.forms))) > 1
        ]
        return reads + (self.shared._respacing if self.shared else [])

    def _crosses(self, text: bytes, seam: int) -> bool:
        """Whether a phrase that is longer than `seam` starts `text`, or would if it went on."""
        first = bisect_right(self._sorted, text[:seam])
        for other in map(self._sorted.__getitem__, range(first, len(self._sorted))):
            if not other.startswith(text[:seam]):
                break
            if text.startswith(other) or other.startswith(text):
                return True
        return bool(self.shared and self.shared._crosses(text, seam))

    @cached_property
    def _sorted(self) -> list[bytes]:
        return sorted(self.phrases)

    def _matches(
        self, folded: bytes, origin: list[int]
    ) -> Iterator[tuple[int, int, bytes, Phrase]]:
        """Find the leftmost, longest matches: start, end, pattern and phrase."""
        shared = self.shared.phrases if self.shared else {}
        lengths, start = sorted(self.lengths, reverse=True), 0
        while start < len(folded):
            for read in (folded[start : start + length] for length in lengths):
                if phrase := self.phrases.get(read) or shared.get(read):
                    last = start + len(read) - 1 - (read[-1] == GAP)
                    yield origin[start + (read[0] == GAP)], origin[last] + 1, read, phrase
                    start = last
                    break
            start += 1


def _is_acronym(phrase: Phrase) -> bool:
    """Say whether a phrase is capitals with spoken forms, and no word as "US" and "CARE" are."""
    is_capitals = bool(phrase.spoken) and phrase.written.isalpha() and phrase.written.isupper()
    return is_capitals and zipf_frequency(phrase.written, "en") == 0


def _parted(folded: bytes) -> bytes:
    """Read the apostrophe of a possessive or an elision as a gap."""
    return _PARTING_APOSTROPHE.sub(b" ", folded) if APOSTROPHE in folded else folded


def _folded_with_origins(text: str) -> tuple[bytes, list[int]]:
    """Fold a text as patterns are, and give the character that each byte came from."""
    folded, origin, after_lone = bytearray([GAP]), [0], False
    for index, char in enumerate(text + " "):
        char_bytes = fold(char)
        for byte in char_bytes:
            if byte == GAP and folded[-1] == APOSTROPHE:
                del folded[-1], origin[-1]
            if byte not in (GAP, APOSTROPHE) or folded[-1] not in (GAP, byte):
                folded.append(byte)
                origin.append(index)
        after_lone = len(char_bytes) > 1 and char_bytes[1] in LONE_LEADS
        if after_lone and text[index + 1 : index + 2].isascii():
            folded.append(GAP)
            origin.append(index)
    return _parted(bytes(folded)), origin


def _with_its_marks(text: str, start: int, end: int, written: str) -> tuple[int, int, str]:
    """Widen a match over a mark that the phrase has at its edge too, as in "Inc."."""
    if not written[-1].isalnum() and text[end : end + 1] == written[-1]:
        end += 1
    if not written[0].isalnum() and text[start - 1 : start] == written[0]:
        start -= 1
    return start, end, written
