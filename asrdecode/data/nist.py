"""The formats of NIST's sclite: TRN, CTM and STM."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asrdecode.core.errors import InputError
from asrdecode.core.textfile import read_lines
from asrdecode.data.manifest import Rows, composed
from asrdecode.text.alternatives import NO_WORD, escaped, first_reading, has_syntax, token

_TRN = re.compile(r"(.*)\(([^()\s]+)(?:\s+-?[\d.]+)?\)\s*")
# By content, a time needs its decimal point, or a transcript of digits would pass.
_LINES = {
    "ctm": re.compile(r"\s*(\S+\s+){2}(\d*\.\d+\s+\d*\.\d+|\*\s+\*)\s+\S.*"),
    "stm": re.compile(r"\s*(\S+\s+){3}\d+(\.\d+)?\s+\d*\.\d+(\s.*)?"),
    "trn": re.compile(rf"(?!.*\S\t+[^(\s]){_TRN.pattern}"),  # but not an id, a tab and a text
}
_SPEAKER_IN_ID = re.compile(r"[^-]+(?=-)|[^_]+(?=_)|\d\w\w(?=[a-z]\w{4}$)")  # the last is WSJ's
_IGNORED = re.compile("ignore_?time_?segment_?in_?scoring", re.IGNORECASE)
_LABEL = re.compile(r'\s*;;\s*LABEL\s+"([^"]*)"')
_ALT_MARKS = ("<ALT_BEGIN>", "<ALT>", "<ALT_END>")
_CHANNEL_NUMBERS = {"a": "1", "b": "2"}
_JITTER_S = 1  # NIST's own files step back by less, and sclite keeps their order

Side = tuple[str, str]  # a recording and one of its channels


class TimedWord(NamedTuple):
    marked: str  # in sclite's syntax
    start: float
    duration: float
    confidence: float | None


Slot = list[list[TimedWord]]  # alternatives; an ordinary word is the only one


class _Segment(NamedTuple):
    place: str
    side: Side
    end: float
    row: dict[str, Any]
    is_ignored: bool


def nist_format(path: Path) -> str | None:
    """Say which of the three formats a file has, if any, by its name or its first lines."""
    if (suffix := path.suffix.lower()[1:]) in _LINES:
        return suffix
    top = [line for _, line in islice(_uncommented_lines(path), 20)]
    if suffix in ("csv", "tsv") or len(top) < (1 if suffix in ("ref", "hyp") else 2):
        return None
    return next((name for name, line in _LINES.items() if all(map(line.fullmatch, top))), None)


def _uncommented_lines(path: Path) -> Iterator[tuple[str, str]]:
    return (entry for entry in read_lines(path) if not entry[1].lstrip().startswith(";;"))


def read_trn(path: Path) -> Rows:
    for place, line in _uncommented_lines(path):
        if not (match := _TRN.fullmatch(line)):
            raise InputError(f"{place}: a line of a .trn file ends with its id in brackets")
        speaker = _SPEAKER_IN_ID.match(match[2].lower())
        yield place, {"id": match[2], "speaker": speaker and speaker[0], **_texts(place, match[1])}


def read_ctm(path: Path) -> Rows:
    """Join each recording's words. One with several channels has an id for each, as `call-A`."""
    slots = timed_slots(path)
    channels = Counter(recording for recording, _ in slots)
    for (recording, channel), of_side in slots.items():
        name = f"{recording}-{channel}" if channels[recording] > 1 else recording
        yield f"{path}, {name}", {"id": name, **_joined(str(path), of_side, 0)}


def read_stm(path: Path) -> Rows:
    """Yield a row for each segment that is scored."""
    return ((segment.place, segment.row) for segment in _segments(path) if not segment.is_ignored)


def recordings(stm: Path) -> set[str]:
    """Give the names of an STM file's recordings, in lower case."""
    return {_comparable(segment.side)[0] for segment in _segments(stm)}


def cut_into_segments(slots: Mapping[Side, list[Slot]], stm: Path, source: Path) -> Rows:
    """Yield the words that `source` has for each scored segment of `stm`, as sclite deals them.

    A word goes to the first segment that ends after its middle, or else to the last. A side that
    has no segments is one row, which matches no reference.
    """
    segments = defaultdict(list)
    for segment in _segments(stm):
        segments[_comparable(segment.side)].append(segment)
    for side, remaining in _by_side(slots, segments).items():
        if side not in segments:
            yield str(source), {"id": "-".join(filter(None, side)), "text": ""}
        in_order = sorted(segments.get(side, ()), key=lambda segment: segment.row["offset"])
        first = 0
        for segment in in_order:
            # sclite holds a segment's end in single precision, which decides a word that is on it.
            limit = math.inf if segment is in_order[-1] else float(np.float32(segment.end))
            last = first
            while last < len(remaining) and _middle(remaining[last]) < limit:
                last += 1
            if not segment.is_ignored:
                texts = _joined(str(source), remaining[first:last], segment.row["offset"])
                yield segment.place, {"id": segment.row["id"], **texts}
            first = last


def _by_side(slots: Mapping[Side, list[Slot]], sides: Iterable[Side]) -> dict[Side, list[Slot]]:
    """Name each side as the reference does. Words of no channel are of a recording's only one."""
    channels = defaultdict(list)
    for recording, channel in sides:
        channels[recording].append(channel)
    merged: dict[Side, list[Slot]] = defaultdict(list)
    for side, of_side in slots.items():
        recording, channel = _comparable(side)
        if not channel and len(channels[recording]) == 1:
            [channel] = channels[recording]
        merged[recording, channel] += of_side
    return {side: _in_order(of_side) for side, of_side in merged.items()}


def _comparable(side: Side) -> Side:
    recording, channel = (composed(name).lower() for name in side)
    return recording, _CHANNEL_NUMBERS.get(channel, channel)


def _in_order(slots: list[Slot]) -> list[Slot]:
    """Sort words by their starts, unless they are in spoken order and only their times waver."""
    steps_back = (_start(earlier) - _start(later) for earlier, later in pairwise(slots))
    return sorted(slots, key=_start) if max(steps_back, default=0) >= _JITTER_S else slots


def _start(slot: Slot) -> float:
    return min(word.start for words in slot for word in words)


def _middle(slot: Slot) -> float:
    return max(word.start + word.duration / 2 for words in slot for word in words)


def timed_slots(ctm: Path) -> dict[Side, list[Slot]]:
    """Read each side's words and blocks of alternatives, in order."""
    slots: dict[Side, list[Slot]] = defaultdict(list)
    block: Slot = []
    block_place, block_side = "", None
    for place, line in _uncommented_lines(ctm):
        fields = line.split()
        if len(fields) < 5:
            names = "a recording, a channel, a start, a duration and a word"
            raise InputError(f"{place}: a line of a .ctm file has {names}")
        side, mark = (fields[0], fields[1]), fields[4].upper()
        if block and (side != block_side or mark == "<ALT_BEGIN>"):
            break
        if mark not in _ALT_MARKS:
            word = _timed_word(place, *fields[2:])
            if block:
                block[-1].append(word)
            else:
                slots[side].append([[word]])
        elif mark == "<ALT_BEGIN>":
            block, block_place, block_side = [[]], place, side
        elif not block:
            raise InputError(f"{place}: {mark} has no <ALT_BEGIN> before it")
        elif mark == "<ALT>":
            block.append([])
        else:
            slots[side] += [block] if any(block) else []
            block = []
    if block:
        raise InputError(f"{block_place}: this <ALT_BEGIN> has no <ALT_END>")
    return {side: _in_order(of_side) for side, of_side in slots.items()}


def _timed_word(place: str, start: str, duration: str, word: str, *rest: str) -> TimedWord:
    confidence = None
    if rest and rest[0].upper() not in ("NA", "<NA>"):
        confidence = _number(place, "confidence", rest[0])
    marked = re.sub(r"(?<!\\)([{}/])", r"\\\1", word)  # which are no syntax in this format
    seconds = _number(place, "start", start), _number(place, "duration", duration)
    return TimedWord(marked, *seconds, confidence)


def from_run(word: Mapping[str, Any], offset: float) -> TimedWord:
    """Convert a word of a run's row, which starts at `offset` in its recording."""
    marked = escaped("".join(word["text"].split())) or NO_WORD
    start, end = float(word["start"]), float(word["end"])
    return TimedWord(marked, offset + start, end - start, word.get("confidence"))


def _number(place: str, name: str, written: str, least: float = -math.inf) -> float:
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{place}: the {name} must be a number, not {written!r}")
    if number < least:
        raise InputError(f"{place}: the {name} must be at least {least:g}, not {written}")
    return number


def _joined(place: str, slots: Sequence[Slot], offset: float) -> dict[str, Any]:
    """Give the texts of some words, and each token's time from `offset` and its confidence."""
    texts = []
    words: list[dict[str, Any] | None] = []
    for slot in slots:
        choices = [" ".join(word.marked for word in choice) or NO_WORD for choice in slot]
        texts.append(choices[0] if len(choices) == 1 else f"{{ {' / '.join(choices)} }}")
        for choice in slot:
            words += [_stored_word(word, offset) for word in choice]
            if not choice:
                words.append(None)
    return {**_texts(place, " ".join(texts)), "timed_tokens": words}


def _stored_word(word: TimedWord, offset: float) -> dict[str, Any]:
    start, end = (round(time - offset, 6) for time in (word.start, word.start + word.duration))
    text = token(word.marked).text
    return {"text": text, "start": start, "end": end, "confidence": word.confidence}


def _texts(place: str, marked: str) -> dict[str, Any]:
    """Give a row its plain `text`, and under `sclite` the text as written, if that has syntax."""
    marked = " ".join(marked.split())
    try:
        text = first_reading(marked) if has_syntax(marked) else marked
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return {"text": text, "sclite": {} if text == marked else {"text": marked}}


def _segments(stm: Path) -> Iterator[_Segment]:
    # As in sclite, case does not tell speakers or labels apart.
    declared = [match[1] for _, line in read_lines(stm) if (match := _LABEL.match(line))]
    label_names = {label.lower(): label for label in declared}
    speakers: dict[str, str] = {}
    for place, line in _uncommented_lines(stm):
        if len(fields := line.split()) < 5:
            names = "a recording, a channel, a speaker, a start, an end and the words"
            raise InputError(f"{place}: a line of an .stm file has {names}")
        recording, channel, speaker, start_text, end_text, *words = fields
        start = _number(place, "start", start_text)
        end = _number(place, "end", end_text, start)
        labels = []
        if words and words[0].startswith("<") and words[0].endswith(">"):
            labels = [label for label in words.pop(0)[1:-1].split(",") if label]
        labels = [label_names.setdefault(label.lower(), label) for label in labels]
        row = {
            "id": f"{recording}-{channel}-{speaker}-{start:.10g}-{end:.10g}",
            "speaker": speakers.setdefault(speaker.lower(), speaker),
            "offset": start,
            "duration": round(end - start, 6),
            "recording": recording,
            **({"stm_label": ",".join(labels)} if labels else {}),
            **_texts(place, text := " ".join(words)),
        }
        yield _Segment(place, (recording, channel), end, row, bool(_IGNORED.search(text)))
