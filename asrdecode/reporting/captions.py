"""SRT and WebVTT from word times."""

import html
import math
import re
from collections.abc import Iterator, Sequence

from asrdecode.core.errors import InputError, check_choice
from asrdecode.core.hypothesis import Word
from asrdecode.core.result import Result
from asrdecode.core.script import UNSPACED_LETTER, join_words

_LINE = 42  # columns, with two lines to a cue
_LONGEST, _SHORTEST, _PAUSE = 7.0, 1.0, 1.0  # seconds
# Not a title or an initial, such as "Mrs." or "J."
_SENTENCE_END = re.compile(r"(?![A-Z][a-z]{0,2}\.$).*[.?!。？！؟।][\"'”’»」)]*")


def subtitles(result: Result, format: str = "srt") -> str:
    """Give the text of a subtitle file. Cues end at sentences and pauses, and never overlap.

    Args:
        result: The result whose word times are used.
        format: Either srt for SubRip, or vtt for WebVTT.

    Example:
        >>> result = asrdecode.Recognizer(model).transcribe("call.wav")
        >>> asrdecode.subtitles(result, "vtt").splitlines()[0]
        'WEBVTT'
    """
    check_choice("format", format, ("srt", "vtt"))
    if "untimed" in result.flags:
        raise InputError(f"{result.id}: subtitles need word times, which this model does not give")
    cues = list(_cues(result.words))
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


def _milliseconds(cues: Sequence[Sequence[Word]], duration: float) -> Iterator[tuple[int, int]]:
    """When each cue is shown. A short one lingers until the next is due."""
    end = 0
    for at, cue in enumerate(cues):
        due = cues[at + 1][0].start if at + 1 < len(cues) else duration
        wanted = min(max(cue[-1].end, cue[0].start + _SHORTEST), due)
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
            or (_SENTENCE_END.fullmatch(cue[-1].text) and word.start - cue[0].start >= _SHORTEST)
        ):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _lines(cue: Sequence[Word]) -> list[str]:
    """One line if it fits, or else the two that are most even."""
    texts = [word.text for word in cue]
    if _width(whole := join_words(texts)) <= _LINE or len(cue) == 1:
        return [whole]
    splits = ([join_words(texts[:at]), join_words(texts[at:])] for at in range(1, len(cue)))
    return min(splits, key=lambda lines: max(map(_width, lines)))


def _width(text: str) -> int:
    return len(text) + len(UNSPACED_LETTER.findall(text))


def _clock(milliseconds: int, point: str) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{rest:03}"
