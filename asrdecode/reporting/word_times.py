"""Word times as NIST's CTM and as Praat's TextGrid."""

import re
from pathlib import PurePath

from asrdecode.core.hypothesis import Word
from asrdecode.core.result import Result


def _speech(result: Result) -> list[Word]:
    """Give the words without an aligned transcript's labels and notes."""
    return [word for word in result.words if not getattr(word, "is_note", False)]


def as_ctm(result: Result) -> str:
    name = re.sub(r"\s", "_", PurePath(result.id).stem)
    return "".join(
        f"{name} 1 {word.start:.3f} {word.end - word.start:.3f} {word.text} {word.confidence:.4f}\n"
        for word in _speech(result)
    )


def as_textgrid(result: Result) -> str:
    """Write one tier. An interval needs a length, so a word without one joins the word before."""
    intervals: list[tuple[float, float, str]] = []
    for word in _speech(result):
        reached = intervals[-1][1] if intervals else 0
        if word.end <= max(word.start, reached) and intervals:
            intervals[-1] = *intervals[-1][:2], f"{intervals[-1][2]} {word.text}"
            continue
        if word.start > reached:
            intervals.append((reached, word.start, ""))
        intervals.append((max(word.start, reached), max(word.end, word.start + 0.001), word.text))
    reached = intervals[-1][1] if intervals else 0
    end = max(result.duration or 0, reached)
    if end > reached:
        intervals.append((reached, end, ""))
    span = ["xmin = 0", f"xmax = {end:.3f}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span, "tiers? <exists>"]
    lines += ["size = 1", "item []:", "    item [1]:"]
    tier = [
        'class = "IntervalTier"',
        'name = "words"',
        *span,
        f"intervals: size = {len(intervals)}",
    ]
    for number, (start, end, text) in enumerate(intervals, start=1):
        quoted = text.replace('"', '""')
        tier += [f"intervals [{number}]:", f"    xmin = {start:.3f}", f"    xmax = {end:.3f}"]
        tier.append(f'    text = "{quoted}"')
    return "\n".join([*lines, *(f"        {line}" for line in tier), ""])
