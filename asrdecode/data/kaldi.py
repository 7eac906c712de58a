"""Kaldi data folders. As in Kaldi, audio paths are relative to the working folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError
from asrdecode.core.textfile import read_lines
from asrdecode.data.manifest import check_local, parse_row
from asrdecode.data.utterance import Utterance

Table = dict[str, tuple[str, str]]  # for each id, its line's place and the rest of that line


def read_kaldi(folder: Path) -> Iterator[tuple[str, Utterance]]:
    names = "wav.scp", "segments", "text", "utt2spk", "utt2lang"
    recordings, segments, texts, speakers, languages = (_read(folder / name) for name in names)
    for place, source in recordings.values():
        check_local(place, source)
        if not source:
            raise InputError(f"{place}: no audio file after the id")
    utterances = segments or recordings
    for name, (place, _) in texts.items():
        if name not in utterances:
            raise InputError(f"{place}: {'segments' if segments else 'wav.scp'} has no {name}")
    for name, (place, rest) in utterances.items():
        if texts and name not in texts:
            raise InputError(f"{place}: text has no line for {name}")
        row = _stretch(place, rest, recordings) if segments else {"audio_filepath": rest}
        labels = {"text": texts, "speaker": speakers, "lang": languages}
        row |= {key: table[name][1] for key, table in labels.items() if name in table}
        yield place, parse_row(place, {"id": name, **row}, Path())


def _read(path: Path) -> Table:
    table: Table = {}
    for place, line in read_lines(path) if path.exists() else ():
        name, *rest = line.strip().split(maxsplit=1) or [""]
        if name in table:
            raise InputError(f"{place}: the id {name!r} is used on an earlier line too")
        table[name] = place, "".join(rest)
    return table


def _stretch(place: str, segment: str, recordings: Table) -> dict[str, Any]:
    """Turn the rest of a line of `segments` into a manifest's keys."""
    try:
        recording, *numbers = segment.split()
        start, end = map(float, numbers[:2])
        [channel] = map(int, numbers[2:]) if numbers[2:] else [None]
    except ValueError:
        fields = "an id, a recording, a start and an end, and perhaps a channel"
        raise InputError(f"{place}: a segment is {fields}") from None
    if recording not in recordings:
        raise InputError(f"{place}: wav.scp has no {recording}")
    if end != -1 and end <= start:  # -1 is the recording's end
        raise InputError(f"{place}: the segment must end after its start")
    duration = None if end == -1 else round(end - start, 8)
    stretch = {"offset": start, "duration": duration, "channel": channel}
    return {"audio_filepath": recordings[recording][1], **stretch}
