"""Every form that a set of utterances comes in."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, first_few, warn_once
from asrdecode.core.textfile import files_under, read_lines
from asrdecode.data import hub, lhotse_cuts
from asrdecode.data.audio import audio_seconds
from asrdecode.data.kaldi import read_kaldi
from asrdecode.data.lazy import RATE
from asrdecode.data.manifest import (
    check_local,
    key_name,
    parse_row,
    read_json_lines,
    read_rows,
    read_text,
    with_text_from_file,
    with_unique_ids,
)
from asrdecode.data.tables import audio_folder, read_table, warning_of_blanks
from asrdecode.data.utterance import Utterance

_AUDIO = (
    ".3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .avi .caf .flac .flv .m4a .m4b .m4v .mka .mkv "
    ".mov .mp2 .mp3 .mp4 .mpeg .mpg .mts .oga .ogg .ogv .opus .rf64 .sph .spx .ts .w64 .wav .wave "
    ".weba .webm .wma .wmv .wv"
)
_BESIDE_AUDIO = ".csv .json .jsonl .lab .md .phn .srt .textgrid .tsv .txt .vtt .wrd .yaml"
_FLEURS = re.compile(r"\d+\t\d+\.wav\t")
_FLEURS_COLUMNS = "sentence_id audio_filepath raw_text text characters samples gender"
_FILES = {"audio_filepath", "logits_filepath"}
# Keys for a start, each with that for its end.
_STARTS = {"begin": "end", "begin_time": "end_time", "start": "end", "start_time": "end_time"}
_PADDING_SECONDS = 1  # that a clip may have been cut with

Placed = Iterator[tuple[str, Utterance]]


def read_manifest(path: str | Path) -> Iterator[Utterance]:
    """Yield a set's utterances as they are read.

    Args:
        path: A NeMo manifest, a CSV or TSV table, a folder of audio, lhotse cuts, a Kaldi folder or
            a Hugging Face dataset. Audio paths in the first two are relative to the file.

    Examples:
        >>> [(clip.id, clip.text) for clip in asrdecode.read_manifest("set.jsonl")]
        [('row-17', 'ask melchizedek')]
    """
    path = Path(path)
    return with_unique_ids(path, _without_unread_stretches(_placed(path)))


def _placed(path: Path) -> Placed:
    """Yield each utterance after its place for messages, by the reader for the set's form."""
    if hub.is_dataset(path):
        yield from hub.read_dataset(path)
    elif os.path.isfile(path / "wav.scp"):
        yield from read_kaldi(path)
    elif listed := _metadata(path):
        yield from _placed(listed)
    elif os.path.isdir(path):
        yield from _read_folder(path)
    elif path.suffix.lower() in (".csv", ".tsv"):
        fleurs = _FLEURS.match(next(read_lines(path), ("", ""))[1])
        headless = _FLEURS_COLUMNS.split() if fleurs else ()
        rows = read_table(path, lambda names: not _FILES.isdisjoint(names), headless)
        rows = ((place, with_text_from_file(place, row, path.parent)) for place, row in rows)
        for place, row in warning_of_blanks(rows):
            folder = path.parent / "audio" / path.stem if fleurs else audio_folder(path.parent, row)
            yield place, _with_audio(place, row, folder)
    elif path.suffix.lower() == ".gz" or _holds_cuts(path):
        yield from lhotse_cuts.read_cuts(path)
    else:
        for place, row in read_rows(path):
            row.setdefault("audio_filepath", row.get("file_name"))
            yield place, _with_audio(place, row, path.parent)


def _metadata(folder: Path) -> Path | None:
    """Find the table of an audio folder in Hugging Face's layout."""
    for path in folder / "metadata.csv", folder / "metadata.jsonl":
        if os.path.isfile(path) and "file_name" in next(read_lines(path), ("", ""))[1]:
            return path
    return None


def _with_audio(place: str, row: dict[str, Any], folder: Path) -> Utterance:
    """Parse a row of a set that is to be decoded, which must name a file."""
    if not any(map(row.get, _FILES)):
        raise InputError(f'{place}: no "audio_filepath"')
    check_local(place, str(row.get("audio_filepath")))
    return parse_row(place, row, folder)


def _without_unread_stretches(placed: Placed) -> Placed:
    """Refuse a row whose "start" means a stretch of its file, which would be decoded whole.

    Sets of clips that are already cut keep such times too, so it takes a sign of the other meaning:
    rows that share a file, or a file that is longer than the stretch.
    """
    first_starts: dict[object, object] = {}  # by file and channel
    for place, utterance in placed:
        fields = {key_name(key): value for key, value in utterance.fields.items()}
        key = next((key for key in _STARTS if fields.get(key) is not None), None)
        if key and isinstance(utterance.audio, str | Path) and utterance.offset is None:
            start, end = fields[key], fields.get(_STARTS[key])
            first_start = first_starts.setdefault((utterance.audio, utterance.channel), start)
            if start != first_start or _outlasts_stretch(utterance, start, end):
                raise InputError(
                    f'{place}: "{key}" is not read; give a stretch of a file by "offset" and '
                    '"duration", in seconds, or an "offset" of 0 if the file is the whole clip'
                )
        yield place, utterance


def _outlasts_stretch(utterance: Utterance, start: Any, end: Any) -> bool:
    """Say whether a row's file is clearly longer than its times, if those are numbers."""
    with suppress(InputError, TypeError, ValueError):  # a bad file fails when it is decoded
        stated: Any = utterance.duration if end is None else float(end) - float(start)
        return audio_seconds(utterance, RATE) > stated + _PADDING_SECONDS
    return False


def _holds_cuts(path: Path) -> bool:
    with closing(read_json_lines(path)) as rows:
        _, first = next(rows, ("", {}))
    return "audio_filepath" not in first and str(first.get("type")).endswith("Cut")


def _read_folder(folder: Path) -> Placed:
    """Read a folder of audio, where `a/b.wav` has the id `a/b` and its reference in `a/b.txt`."""
    listed = files_under(folder)
    files = [path for path in listed if path.suffix.lower() in _AUDIO.split()]
    known = f"{_AUDIO} {_BESIDE_AUDIO}".split()
    if others := [path.name for path in listed if path.suffix.lower() not in known]:
        warn_once(f"{folder}: not taken for audio, by their names: {first_few(others)}")
    if not files:
        raise InputError(f"{folder}: the folder holds no audio files")
    if (folder / "manifest.jsonl").exists():
        warn_once(f"{folder} is read as a folder of audio; name its manifest.jsonl to use that")
    for path in files:
        reference = next(filter(Path.exists, map(path.with_suffix, (".txt", ".TXT"))), None)
        text = read_text(reference) if reference else None
        name = path.relative_to(folder).with_suffix("").as_posix()
        yield str(path), Utterance(name, path, text=text)
