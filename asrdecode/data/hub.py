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
from asrdecode.data.manifest import KEYS, parse_row
from asrdecode.data.tables import column_names
from asrdecode.data.utterance import Utterance

_PREFIX = "hf:"
_LABELS = ("id", "text", "speaker", "lang", "rare_words", "hotwords")


def is_dataset(path: Path) -> bool:
    saved = any(os.path.isfile(path / name) for name in ("dataset_info.json", "dataset_dict.json"))
    return saved or str(path).startswith(_PREFIX) or path.suffix.lower() == ".parquet"


def read_dataset(path: Path) -> Iterator[tuple[str, Utterance]]:
    datasets = import_extra("datasets", "datasets", f"{path} (a Hugging Face dataset)")
    with blamed_on(str(path)):
        dataset = _open(datasets, path)
    if isinstance(dataset, datasets.DatasetDict):
        raise InputError(f"{path}: name the folder of one split: {', '.join(dataset)}")
    columns = dict(zip(column_names(dataset.column_names), dataset.column_names, strict=True))
    sounds = [name for name, kind in dataset.features.items() if isinstance(kind, datasets.Audio)]
    if not (sound := sounds[0] if sounds else columns.get("audio_filepath")):
        raise InputError(f"{path}: no column holds audio; it has {', '.join(dataset.column_names)}")
    # A ClassLabel's number means nothing as a language.
    names = {key: getattr(dataset.features[x], "names", ()) for key, x in columns.items()}

    seen = Counter[Any]()
    for number, table in enumerate(dataset.with_format("arrow")):
        [stored], place = table.to_pylist(), f"{path}, row {number}"
        row = {key: stored[columns[key]] for key in _LABELS if key in columns}
        row |= {key: names[key][x] for key, x in row.items() if names[key] and x is not None}
        audio = stored[sound] if isinstance(stored[sound], dict) else {"path": stored[sound]}
        if row.get("id") is None:
            row["id"] = number
        seen[name := row["id"]] += 1
        if seen[name] > 1:  # as in FLEURS, where it names the sentence that several speakers read
            row["id"] = f"{name}#{seen[name]}"
        row = {key: stored[x] for key, x in columns.items() if key not in KEYS and x != sound} | row
        if not audio.get("bytes") and stored.get(columns.get("offset")) is not None:
            row |= {key: stored.get(columns.get(key)) for key in ("offset", "duration")}
        utterance = parse_row(place, row, Path())
        if audio.get("bytes"):
            yield (
                place,
                replace(utterance, audio=LazyAudio(place, partial(_decode, audio["bytes"]))),
            )
        elif audio.get("path"):
            yield place, replace(utterance, audio=Path(audio["path"]))
        else:
            raise InputError(f"{place}: the column {sound} holds neither a file nor its bytes")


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
