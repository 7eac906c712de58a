"""Finding matches in a finished text, to write them as the list does."""

from collections.abc import Mapping

from asrdecode.scorers.hotwords.folding import APOSTROPHE, GAP, LONE_LEADS, fold, pattern
from asrdecode.scorers.hotwords.lists import Phrase


class Speller:
    """With `always`, each match is respelled; else only those that do not read as written."""

    def __init__(self, phrases: Mapping[bytes, Phrase], always: bool) -> None:
        self.phrases, self.always = phrases, always
        self.lengths = {len(text) for text in phrases}
        self.idle = not always and all(
            not phrase.spoken and phrase.written.isascii() for phrase in phrases.values()
        )

    def find(self, text: str, other: "Speller") -> list[tuple[int, int, str]]:
        """The leftmost, longest matches of both lists: start, end and the new text."""
        if self.idle and other.idle:
            return []
        folded, origin = _folded_with_origins(text)
        lengths = sorted(self.lengths | other.lengths, reverse=True)
        found, at = [], 0
        while at < len(folded):
            for read in (folded[at : at + length] for length in lengths):
                if phrase := self.phrases.get(read) or other.phrases.get(read):
                    last = at + len(read) - 1 - (read[-1] == GAP)
                    if self.always or read != pattern(phrase.written):
                        span = origin[at + (read[0] == GAP)], origin[last] + 1
                        found.append(_with_its_marks(text, *span, phrase.written))
                    at = last
                    break
            at += 1
        return found


def _folded_with_origins(text: str) -> tuple[bytes, list[int]]:
    """The text between gaps, as patterns read, and the character that each byte came from."""
    folded, origin, after_lone = bytearray([GAP]), [0], False
    for index, char in enumerate(text + " "):
        own = fold(char)
        for byte in own:
            if byte == GAP and folded[-1] == APOSTROPHE:
                del folded[-1], origin[-1]
            if byte not in (GAP, APOSTROPHE) or folded[-1] not in (GAP, byte):
                folded.append(byte)
                origin.append(index)
        after_lone = len(own) > 1 and own[1] in LONE_LEADS
        if after_lone and text[index + 1 : index + 2].isascii():
            folded.append(GAP)
            origin.append(index)
    return bytes(folded), origin


def _with_its_marks(text: str, start: int, end: int, written: str) -> tuple[int, int, str]:
    """A mark at the phrase's edge, as in "Inc.", replaces the same mark in the text."""
    if not written[-1].isalnum() and text[end : end + 1] == written[-1]:
        end += 1
    if not written[0].isalnum() and text[start - 1 : start] == written[0]:
        start -= 1
    return start, end, written
