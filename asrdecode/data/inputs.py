"""Every form that a set of utterances comes in."""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, log
from asrdecode.core.textfile import files_under, read_lines
from asrdecode.data import hub, lhotse_cuts
from asrdecode.data.kaldi import read_kaldi
from asrdecode.data.manifest import (
    parse_row,
    read_json_lines,
    read_rows,
    refuse_command,
    with_unique_ids,
)
from asrdecode.data.tables import audio_folder, read_table
from asrdecode.data.utterance import Utterance

# libsndfile cannot read those on the second line. They fail as rows, and so are not overlooked.
_AUDIO = ".aif .aiff .au .caf .flac .mp3 .oga .ogg .opus .sph .w64 .wav"
_AUDIO += " .aac .amr .m4a .mp4 .webm .wma"
_FILES = {"audio_filepath", "logits_filepath"}
_STARTS = {"begin", "begin_time", "start", "start_time"}

Placed = Iterator[tuple[str, Utterance]]


def read_manifest(path: str | Path) -> Iterator[Utterance]:
    """Yield a set's utterances as they are read.

    Args:
        path: A NeMo manifest, a CSV or TSV table, a folder of audio, lhotse cuts, a Kaldi folder or
            a Hugging Face dataset. Audio paths in the first two are relative to the file.

    Example:
        >>> [(each.id, each.text) for each in asrdecode.read_manifest("set.jsonl")]
        [('row-17', 'ask melchizedek')]
    """
    path = Path(path)
    return with_unique_ids(path, _placed(path))


def _placed(path: Path) -> Placed:
    if hub.is_dataset(path):
        yield from hub.read_dataset(path)
    elif os.path.isfile(path / "wav.scp"):
        yield from read_kaldi(path)
    elif os.path.isdir(path):
        yield from _read_folder(path)
    elif path.suffix.lower() in (".csv", ".tsv"):
        for place, row in read_table(path, lambda names: not _FILES.isdisjoint(names)):
            yield place, _with_audio(path, place, row, audio_folder(path.parent, row))
    elif path.suffix.lower() == ".gz" or _holds_cuts(path):
        yield from lhotse_cuts.read_cuts(path)
    else:
        for place, row in read_rows(path):
            yield place, _with_audio(path, place, row, path.parent)


def _with_audio(path: Path, place: str, row: dict[str, Any], folder: Path) -> Utterance:
    if not any(map(row.get, _FILES)):
        raise InputError(f'{place}: no "audio_filepath"')
    if row.get("offset") is None and (unused := row.keys() & _STARTS):
        _warn_once(
            f'{path}: "{min(unused)}" is not used; a stretch of a file is '
            'given by "offset" and "duration", in seconds'
        )
    refuse_command(place, str(row.get("audio_filepath")))
    return parse_row(place, row, folder)


def _holds_cuts(path: Path) -> bool:
    with closing(read_json_lines(path)) as rows:
        _, first = next(rows, ("", {}))
    return "audio_filepath" not in first and str(first.get("type")).endswith("Cut")


def _read_folder(folder: Path) -> Placed:
    """`a/b.wav` has the id `a/b`, and its reference in `a/b.txt`."""
    files = [path for path in files_under(folder) if path.suffix.lower() in _AUDIO.split()]
    if not files:
        raise InputError(f"{folder}: the folder holds no audio files")
    if (folder / "manifest.jsonl").exists():
        _warn_once(f"{folder} is read as a folder of audio; name its manifest.jsonl to use that")
    for path in files:
        reference = next(filter(Path.exists, map(path.with_suffix, (".txt", ".TXT"))), None)
        text = " ".join(x.strip() for _, x in read_lines(reference)) if reference else None
        name = path.relative_to(folder).with_suffix("").as_posix()
        yield str(path), Utterance(name, path, text=text)


_warn_once = cache(log.warning)
