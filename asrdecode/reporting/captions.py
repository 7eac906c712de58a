"""SRT and WebVTT from word times."""

import html
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from asrdecode.core.errors import InputError, check_choice
from asrdecode.core.hypothesis import Word
from asrdecode.core.result import Result
from asrdecode.text.scripts import join_words
from asrdecode.text.words import WORD

_LINE = 42  # columns, with two lines to a cue
_LONGEST, _SHORTEST, _PAUSE = 7.0, 1.0, 1.0  # seconds
# Thai and its neighbours write a syllable as several characters. Only a leading vowel surely starts
# one, so elsewhere a line breaks only in a long run, and before a consonant.
_SYLLABIC = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
_LEADING_VOWELS, _JOINERS = "เแโใไເແໂໃໄ", "\u0e31\u0eb1\u1039\u17d2"
_CLINGS = re.compile("[^ก-ฮກ-ຮཀ-ཬက-အក-អ]")
# Not a title or an initial, such as "Mrs." or "J."
_SENTENCE_END = re.compile(r"(?![A-Z][a-z]{0,2}\.$).*[.?!。？！؟।][\"'”’»」)]*")


def subtitles(result: Result, format: str = "srt") -> str:
    """Give the text of a subtitle file. Cues end at sentences and pauses, and never overlap.

    Args:
        result: The result whose word times are used.
        format: Either srt for SubRip, or vtt for WebVTT.

    Examples:
        >>> result = asrdecode.Recognizer(model).transcribe("call.wav")
        >>> asrdecode.subtitles(result, "vtt").splitlines()[0]
        'WEBVTT'
    """
    check_choice("format", format, ("srt", "vtt"))
    if "untimed" in result.flags:
        raise InputError(f"{result.id}: subtitles need word times, which this model does not give")
    cues = list(_cues(_unbreakable(result)))
    blocks = ["WEBVTT\n"] if format == "vtt" else []
    times = _milliseconds(cues, result.duration or math.inf)
    for number, (cue, (start, end)) in enumerate(zip(cues, times, strict=True), start=1):
        text = "\n".join(_lines(cue))
        if format == "vtt":
            timing, text = f"{_clock(start, '.')} --> {_clock(end, '.')}", html.escape(text, False)
        else:  # SRT has no escapes, and an arrow would read as a cue's times
            timing = f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}"
            text = re.sub("--+>", "->", text)
        blocks.append(f"{timing}\n{text}\n")
    return "\n".join(blocks)


def _unbreakable(result: Result) -> list[Word]:
    """Give the stretches between which a line may break, each with the spaces before it."""
    matches = list(WORD.finditer(result.text))
    if [match[0] for match in matches] == [word.text for word in result.words]:
        ends = [0, *(match.end() for match in matches)]
        texts = [result.text[start:end] for start, end in pairwise(ends)]
    else:
        pairs = pairwise(["", *(word.text for word in result.words)])
        texts = [join_words(pair)[len(pair[0]) :] for pair in pairs]
    joined: list[Word] = []
    for word, text in zip(result.words, texts, strict=True):
        last = joined[-1].text if joined else ""
        inside = last and _SYLLABIC.match(text) and _SYLLABIC.match(last[-1])
        opens = text[0] in _LEADING_VOWELS or len(last) > _LINE // 2 and not _CLINGS.match(text)
        if inside and (not opens or last[-1] in _LEADING_VOWELS + _JOINERS):
            joined[-1] = replace(joined[-1], text=last + text, end=word.end)
        else:
            joined.append(replace(word, text=text))
    return joined


def _milliseconds(cues: Sequence[Sequence[Word]], duration: float) -> Iterator[tuple[int, int]]:
    """Yield each cue's start and end. A short one lingers until the next begins."""
    end = 0
    for index, cue in enumerate(cues):
        next_start = cues[index + 1][0].start if index + 1 < len(cues) else duration
        wanted = min(max(cue[-1].end, cue[0].start + _SHORTEST), next_start)
        start = max(round(1000 * cue[0].start), end)
        end = max(round(1000 * wanted), start + 1)  # a model can put many words on one frame
        yield start, end


def _cues(words: Sequence[Word]) -> Iterator[list[Word]]:
    cue: list[Word] = []
    for word in words:
        if cue and (
            word.start - cue[-1].end > _PAUSE
            or word.end - cue[0].start > _LONGEST
            or max(map(_width, _lines([*cue, word]))) > _LINE
            or (
                _SENTENCE_END.fullmatch(cue[-1].text.strip())
                and word.start - cue[0].start >= _SHORTEST
            )
        ):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _lines(cue: Sequence[Word]) -> list[str]:
    """Give one line if it fits, or else the two that are most even."""
    texts = [word.text for word in cue]
    if _width(whole := _line(texts)) <= _LINE or len(cue) == 1:
        return [whole]
    splits = ([_line(texts[:cut]), _line(texts[cut:])] for cut in range(1, len(cue)))
    return min(splits, key=lambda lines: max(map(_width, lines)))


def _line(texts: Sequence[str]) -> str:
    return " ".join("".join(texts).split())


def _width(text: str) -> int:
    """Count a text's columns. Han and kana take two, and a mark above or below a letter none."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) == "Mn" for char in text)


def _clock(milliseconds: int, point: str) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{rest:03}"
