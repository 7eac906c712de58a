"""From a data folder to the manifests and lists that the experiments name."""

import json
import random
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from asrdecode import InputError, Utterance, read_manifest
from asrdecode.core.textfile import read_lines

# The hotword defaults were tuned on these speakers of test-other.
_TUNED_ON = {"1688", "1998", "2033", "2414", "2609", "4198"}


def write_sets(data: Path, folder: Path, held_out: bool) -> None:
    """What the data folder lacks is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    speech, calls = _read(data / "librispeech"), _read(data / "earnings")
    if held_out:
        # Streaming was tuned on the even rows, so a `data.limit` takes the odd ones first.
        speech = [x for x in (*speech[1::2], *speech[::2]) if x.speaker not in _TUNED_ON]
        calls = calls[len(calls) // 2 :]  # the LM defaults were tuned on the first half
    for name, rows in {
        "speech-100": speech,
        "calls": calls,
        "foreign": _read(data / "fleurs"),
        "repeats": _read(data / "repeats"),
        "nonspeech": _read(data / "nonspeech"),
    }.items():
        write_manifest(folder / f"{name}.jsonl", rows)
    if (lm := data / "lm" / "earnings.3gram.arpa.gz").is_file():
        shutil.copyfile(lm, folder / "calls.arpa.gz")
    if (distractors := data / "text" / "rare_words.txt").is_file():
        _write_longer_lists(speech, distractors, folder)


def _write_longer_lists(speech: Sequence[Utterance], distractors: Path, folder: Path) -> None:
    """Each row gets its own 1,000. The 20,000 are one list, with every row's rare words."""
    pool = sorted({line.strip() for _, line in read_lines(distractors)})

    def filled(words: Iterable[str], size: int, seed: str) -> tuple[str, ...]:
        if len(pool) < size:
            raise InputError(f"{distractors} needs {size:,} words, one on each line")
        kept = {*words}
        drawn = [x for x in random.Random(seed).sample(pool, size) if x not in kept]
        return tuple(sorted([*kept, *drawn[: max(size - len(kept), 0)]]))

    own = (replace(row, hotwords=filled(row.hotwords, 1000, row.id)) for row in speech)
    write_manifest(folder / "speech-1000.jsonl", own)
    write_manifest(folder / "speech-20000.jsonl", (replace(x, hotwords=()) for x in speech))
    shared = filled((word for row in speech for word in row.rare_words or ()), 20_000, "shared")
    (folder / "20000.txt").write_text("\n".join(shared), encoding="utf-8")


def write_manifest(path: Path, rows: Iterable[Utterance]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        for row in map(asdict, rows):
            row["audio_filepath"] = str(Path(row.pop("audio")).absolute())
            print(json.dumps(row), file=file)


def _read(folder: Path) -> list[Utterance]:
    return list(read_manifest(path)) if (path := folder / "manifest.jsonl").is_file() else []
