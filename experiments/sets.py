"""From a data folder to the manifests and lists that the experiments name."""

import json
import random
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import groupby, zip_longest
from pathlib import Path

import numpy as np
import soundfile

from asrdecode import InputError, Utterance, read_manifest
from asrdecode.core.textfile import read_lines
from asrdecode.data.audio import load_audio

from .measures import DIGITS

_TUNED_SECONDS = 457.16  # of the long call; its first sentence after them starts here
UNFAMILIAR = "accents", "learners", "voices", "meetings", "songs"
_FEW = 16  # clips of clean speech, for a method that takes many times as long
_TURNS = 8  # in a joined recording
_ORDERS = Path(__file__).parents[1] / "examples" / "orders.jsgf"


def write_sets(data: Path, folder: Path, held_out: bool) -> None:
    """Write the sets that the data folder allows. Defaults were tuned on each one's first half."""

    def late(rows: list[Utterance]) -> list[Utterance]:
        return rows[len(rows) // 2 :] if held_out else rows

    folder.mkdir(parents=True, exist_ok=True)
    readers = _read(data / "readers") or _read(data / "librispeech")
    calls = _read(data / "earnings")
    speech = _by_turns(late(readers))
    read_sets = (_other_speakers(_read(data / x), held_out) for x in ("readers", "librispeech"))
    listed = _by_turns(list({row.id: row for rows in read_sets for row in rows}.values()))
    chapters = [replace(row, rare_words=row.hotwords) for row in _read(data / "chapters")]
    digits = (row for row in _read(data / "an4") if {*str(row.text).split()} <= DIGITS.keys())
    for name, rows in {
        "speech-100": speech,
        "readers": _by_turns(readers),
        "calls": late(calls),
        "turns": _joined(calls, folder, len(late(calls))),
        "talk": [_late_talk(row) if held_out else row for row in _read(data / "calls")],
        "chapters": late(chapters),
        "chapters-others": _other_speakers(chapters, held_out),
        "listed-100": listed,
        "orders": _read(data / "orders"),
        "digits": list(digits),
        "foreign": _read(data / "fleurs"),
        "repeats": _read(data / "repeats"),
        "nonspeech": _read(data / "nonspeech"),
        **{
            f"{name}-others": _other_speakers(_read(data / name), held_out)
            for name in (*UNFAMILIAR, "librispeech")
        },
        "readers-few": speech[:_FEW] if held_out else speech,
        "chapter": _read(data / "chapters")[-1:],
    }.items():
        write_manifest(folder / f"{name}.jsonl", rows)
    shutil.copyfile(_ORDERS, folder / "orders.jsgf")
    for chapter in _read(data / "chapters")[:1]:
        (folder / "names.txt").write_text("\n".join(chapter.hotwords), encoding="utf-8")
    if (lm := data / "lm" / "earnings.3gram.arpa.gz").is_file():
        shutil.copyfile(lm, folder / "calls.arpa.gz")
    if (distractors := data / "text" / "rare_words.txt").is_file():
        _write_longer_lists(listed, distractors, folder)


def _other_speakers(rows: list[Utterance], held_out: bool) -> list[Utterance]:
    """Settings were chosen on the first, the third and so on of the speakers in sorted order."""
    speakers = sorted({str(row.speaker) for row in rows})
    others = speakers[1::2] if held_out and len(speakers) > 1 else speakers
    return [row for row in rows if str(row.speaker) in others]


def _by_turns(rows: Sequence[Utterance]) -> list[Utterance]:
    """The speakers take turns, so that a `data.limit` keeps them all."""
    speakers = [list(clips) for _, clips in groupby(rows, lambda row: row.speaker)]
    return [row for turn in zip_longest(*speakers) for row in turn if row]


def _joined(clips: Sequence[Utterance], folder: Path, count: int) -> list[Utterance]:
    """Recordings of several turns each, which cover the last `count` clips."""
    recordings = []
    for first in range((len(clips) - count) // _TURNS * _TURNS, len(clips), _TURNS):
        turns, path = clips[first : first + _TURNS], folder / f"turns-{first}.flac"
        soundfile.write(path, np.concatenate([load_audio(row, 16_000) for row in turns]), 16_000)
        text = " ".join(str(row.text) for row in turns)
        recordings.append(Utterance(path.stem, path, text=text, lang="en"))
    return recordings


def _late_talk(call: Utterance) -> Utterance:
    segments = call.fields.get("segments", ())
    if not (late := [part for part in segments if part["end"] > _TUNED_SECONDS]):
        return call
    text = " ".join(part["text"] for part in late)
    seconds = round(late[-1]["end"] - _TUNED_SECONDS, 3)
    return replace(call, offset=_TUNED_SECONDS, duration=seconds, text=text, fields={})


def _write_longer_lists(speech: Sequence[Utterance], distractors: Path, folder: Path) -> None:
    """Each row gets its own 1,000. The 20,000 are one list, with every row's rare words."""
    pool = sorted({line.strip() for _, line in read_lines(distractors)})

    def filled(words: Iterable[str], size: int, seed: str) -> tuple[str, ...]:
        if len(pool) < size:
            raise InputError(f"{distractors} needs {size:,} words, one on each line")
        kept = {*words}
        drawn = [word for word in random.Random(seed).sample(pool, size) if word not in kept]
        return tuple(sorted([*kept, *drawn[: max(size - len(kept), 0)]]))

    listed = (replace(row, hotwords=filled(row.hotwords, 1000, row.id)) for row in speech)
    write_manifest(folder / "listed-1000.jsonl", listed)
    write_manifest(folder / "listed-20000.jsonl", (replace(row, hotwords=()) for row in speech))
    shared = filled((word for row in speech for word in row.rare_words or ()), 20_000, "shared")
    (folder / "20000.txt").write_text("\n".join(shared), encoding="utf-8")
    for size in 100, 1000:  # which a set has only by a rare chance
        unsaid = filled((), size, "unsaid")
        (folder / f"unsaid-{size}.txt").write_text("\n".join(unsaid), encoding="utf-8")


def write_manifest(path: Path, rows: Iterable[Utterance]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        for row in map(asdict, rows):
            row["audio_filepath"] = str(Path(row.pop("audio")).absolute())
            print(json.dumps({**row.pop("fields"), **row}), file=file)


def _read(folder: Path) -> list[Utterance]:
    return list(read_manifest(path)) if (path := folder / "manifest.jsonl").is_file() else []
