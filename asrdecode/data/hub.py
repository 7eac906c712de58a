"""Hugging Face datasets. Their audio is decoded here, as any file's is."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from asrdecode.core.errors import InputError, blamed_on, import_extra
from asrdecode.data.audio import load_audio
from asrdecode.data.lazy import RATE, LazyAudio
from asrdecode.data.manifest import KEYS, check_local, parse_row
from asrdecode.data.tables import column_names
from asrdecode.data.utterance import Utterance

_PREFIX = "hf:"
_LABELS = ("id", "text", "speaker", "lang", "rare_words", "hotwords")


def is_dataset(path: Path) -> bool:
    saved = any(os.path.isfile(path / name) for name in ("dataset_info.json", "dataset_dict.json"))
    return saved or str(path).startswith(_PREFIX) or path.suffix.lower() == ".parquet"


def read_dataset(path: Path) -> Iterator[tuple[str, Utterance]]:
    """Yield each row of a dataset as an utterance, after its place for messages."""
    datasets = import_extra("datasets", "datasets", f"{path} (a Hugging Face dataset)")
    with blamed_on(str(path)):
        dataset = _open(datasets, path)
    if isinstance(dataset, datasets.DatasetDict):
        raise InputError(f"{path}: name the folder of one split: {', '.join(dataset)}")
    columns = dict(zip(column_names(dataset.column_names), dataset.column_names, strict=True))
    sounds = [name for name, kind in dataset.features.items() if isinstance(kind, datasets.Audio)]
    if not (sound := sounds[0] if sounds else columns.get("audio_filepath")):
        raise InputError(f"{path}: no column holds audio; it has {', '.join(dataset.column_names)}")
    columns = {key: column for key, column in columns.items() if column != sound}

    times_seen = Counter[Any]()
    for number, table in enumerate(dataset.with_format("arrow")):
        [stored], place = table.to_pylist(), f"{path}, row {number}"
        cells = {key: stored[column] for key, column in columns.items()}
        row = {key: cell for key, cell in cells.items() if key not in KEYS or key in _LABELS}
        for key in _LABELS:  # a ClassLabel's number means nothing as a language
            if row.get(key) is not None and hasattr(
                kind := dataset.features[columns[key]], "names"
            ):
                row[key] = kind.names[row[key]]
        if row.get("id") is None:
            row["id"] = number
        times_seen[name := row["id"]] += 1
        if times_seen[name] > 1:  # as in FLEURS, where it names a sentence that several people read
            row["id"] = f"{name}#{times_seen[name]}"

        audio = stored[sound] if isinstance(stored[sound], dict) else {"path": stored[sound]}
        source: LazyAudio | Path
        if audio.get("bytes"):
            source = LazyAudio(place, partial(_decode, audio["bytes"]))
        elif audio.get("path"):
            check_local(place, audio["path"])
            source = Path(audio["path"])
            if cells.get("offset") is not None:
                row |= {key: cells.get(key) for key in ("offset", "duration")}
        else:
            raise InputError(f"{place}: the column {sound} holds neither a file nor its bytes")
        yield place, replace(parse_row(place, row, Path()), audio=source)


def _open(datasets: Any, path: Path) -> Any:
    if not str(path).startswith(_PREFIX):
        if path.is_dir():
            return datasets.load_from_disk(str(path.absolute()))
        return datasets.Dataset.from_parquet(str(path.absolute()))
    name, *parts = str(path).removeprefix(_PREFIX).split(":")
    if len(parts) not in (1, 2):
        raise InputError(f"{path}: write hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT")
    return datasets.load_dataset(name, *parts[:-1], split=parts[-1])


def _decode(content: bytes) -> tuple[np.ndarray, int]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "audio")).write_bytes(content)
        return load_audio(Utterance(path.name, path), RATE), RATE
