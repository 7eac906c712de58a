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
from asrdecode.reporting.cues import LINE, READING_SPEED, SHORTEST, split_into_cues, width
from asrdecode.text.scripts import join_words
from asrdecode.text.words import WORD, is_opening_mark

_TAG = re.compile(r"(?i)<(?=/?(?:[biusp]|br|font)\b[^<>]*>)|\{(?=\\)")  # that a player obeys in SRT
# Thai and its neighbours write a syllable as several characters. Only a leading vowel surely starts
# one, so elsewhere a line breaks only in a long run, and before a consonant.
_SYLLABIC = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
_LEADING_VOWELS, _JOINERS = "เแโใไເແໂໃໄ", "\u0e31\u0eb1\u1039\u17d2"
_CLINGS = re.compile("[^ก-ฮກ-ຮཀ-ཬက-အក-អ]")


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
    cues = split_into_cues(_with_their_marks(_unbreakable(result)))
    blocks = ["WEBVTT\n"] if format == "vtt" else []
    times = _milliseconds(cues, result.duration or math.inf)
    for number, (cue, (start, end)) in enumerate(zip(cues, times, strict=True), start=1):
        text = "\n".join(_lines(cue))
        if format == "vtt":
            timing, text = f"{_clock(start, '.')} --> {_clock(end, '.')}", html.escape(text, False)
        else:  # SRT has no escapes. An arrow would read as times, and a word joiner breaks a tag
            timing = f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}"
            text = _TAG.sub("\\g<0>\u2060", re.sub("--+>", "->", text))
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
        opens = text[0] in _LEADING_VOWELS or len(last) > LINE // 2 and not _CLINGS.match(text)
        if inside and (not opens or last[-1] in _LEADING_VOWELS + _JOINERS):
            joined[-1] = replace(joined[-1], text=last + text, end=word.end)
        else:
            joined.append(replace(word, text=text))
    return joined


def _with_their_marks(words: Sequence[Word]) -> list[Word]:
    """Join a speaker's label, and each mark that stands between spaces, to its word."""
    joined: list[Word] = []
    waiting = ""
    for index, word in enumerate(words):
        following = words[index + 1] if index + 1 < len(words) else None
        before = joined[-1] if joined and not waiting else None
        if following and len(waiting) < LINE // 2 and _opens(word, before, following):
            waiting += word.text
        elif joined and not waiting and _is_mark(word):
            joined[-1] = replace(joined[-1], text=joined[-1].text + word.text)
        else:
            joined.append(replace(word, text=waiting + word.text))
            waiting = ""
    return joined


def _is_mark(word: Word) -> bool:
    return all(unicodedata.category(char)[0] in "PZ" and char not in "&%@#" for char in word.text)


def _opens(word: Word, before: Word | None, following: Word) -> bool:
    if getattr(word, "is_note", False):
        return word.start == following.start and word.text.rstrip()[-1] not in "])"
    if not _is_mark(word):
        return False
    mark = word.text.strip()[:1]
    if not before or is_opening_mark(mark):
        return True
    is_dash = unicodedata.category(mark) == "Pd"  # which after a sentence opens the next speaker's
    return is_dash and (before.text[-1] in ".?!…" or word.start > before.end)


def _milliseconds(cues: Sequence[Sequence[Word]], duration: float) -> Iterator[tuple[int, int]]:
    """Yield each cue's start and end. It lingers to be read, until the next begins."""
    end = 0
    for index, cue in enumerate(cues):
        next_start = cues[index + 1][0].start if index + 1 < len(cues) else duration
        to_read = max(SHORTEST, width(_line([word.text for word in cue])) / READING_SPEED)
        wanted = min(max(cue[-1].end, cue[0].start + to_read), next_start)
        start = max(round(1000 * cue[0].start), end)
        end = max(round(1000 * wanted), start + 1)  # a model can put many words on one frame
        yield start, end


def _lines(cue: Sequence[Word]) -> list[str]:
    """Give one line if it fits, or else the two that are most even."""
    texts = [word.text for word in cue]
    if width(whole := _line(texts)) <= LINE or len(cue) == 1:
        return [whole]
    splits = ([_line(texts[:cut]), _line(texts[cut:])] for cut in range(1, len(cue)))
    return min(splits, key=lambda lines: max(map(width, lines)))


def _line(texts: Sequence[str]) -> str:
    return " ".join("".join(texts).split())


def _clock(milliseconds: int, point: str) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{rest:03}"
