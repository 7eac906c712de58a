"""Cuts, which lhotse parses, mixes and transforms.

It opens no audio itself, since it would run commands, fetch URLs and pass file names to a shell.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from asrdecode.core.errors import InputError, blamed_on, import_extra
from asrdecode.data.audio import resample
from asrdecode.data.lazy import LazyAudio
from asrdecode.data.manifest import check_local, parse_row
from asrdecode.data.utterance import Utterance


def read_cuts(path: Path) -> Iterator[tuple[str, Utterance]]:
    """Yield each cut as an utterance. As in lhotse, paths are relative to the working folder."""
    serialization = import_extra("lhotse.serialization", "lhotse", f"{path} (lhotse cuts)")
    with blamed_on(str(path)):
        for number, row in enumerate(serialization.load_jsonl(path.absolute()), start=1):
            place = f"{path}, line {number}"
            if not str(row.get("type")).endswith("Cut"):
                raise InputError(f"{place}: not a lhotse cut; only those are read from a .gz file")
            _check_sources(place, row)
            with blamed_on(place):
                yield place, _utterance(place, serialization.deserialize_item(row))


def _check_sources(place: str, node: Any) -> None:
    """Refuse any source in a cut that is no file. Tracks and impulse responses have them too."""
    if isinstance(node, dict):
        if "source" in node and "channels" in node:
            check_local(place, "|" if node.get("type") == "command" else str(node["source"]))
            if (kind := node.get("type")) != "file":
                raise InputError(f"{place}: a source of type {kind!r} is not read; only files are")
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            _check_sources(place, item)


def _utterance(place: str, cut: Any) -> Utterance:
    if not cut.has_recording:
        raise InputError(f"{place}: the cut has no recording; features alone cannot be decoded")
    row = {"id": cut.id, "duration": cut.duration, **_labels(cut.supervisions)}
    recording = cut.recording if type(cut).__name__ == "MonoCut" else None
    plain = recording and recording.num_channels == 1 and not recording.transforms
    if recording and plain and recording.sources[0].type == "file":
        utterance = parse_row(place, {**row, "offset": cut.start}, Path())
        return replace(utterance, audio=Path(recording.sources[0].source))
    audio = LazyAudio(place, partial(_load, cut))
    return replace(parse_row(place, row, Path()), audio=audio)


def _load(cut: Any) -> tuple[np.ndarray, int]:
    from lhotse.audio.backend import audio_backend

    with audio_backend(_backend()):
        return cut.load_audio().mean(0), cut.sampling_rate


@cache
def _backend() -> Any:
    """Make a backend through which lhotse reads files as all others are read here."""
    from lhotse.audio.backend import AudioBackend

    from asrdecode.data.sound_files import opened

    class AsrdecodeBackend(AudioBackend):
        def read_audio(
            self,
            path_or_fd: Any,
            offset: float = 0.0,
            duration: float | None = None,
            force_opus_sampling_rate: int | None = None,  # always the recording's rate
        ) -> tuple[np.ndarray, int]:
            with opened(str(path_or_fd)) as file:
                first = min(int(offset * file.rate + 0.5), file.frames)
                count = file.frames if duration is None else int(duration * file.rate + 0.5)
                samples, rate = file.read(first, count), force_opus_sampling_rate or file.rate
                return resample(samples, file.rate, rate).T, rate

    return AsrdecodeBackend()


def _labels(supervisions: list[Any]) -> dict[str, Any]:
    """Join the texts in order of time, and keep the language and speaker if there is just one."""
    ordered = sorted(supervisions, key=lambda segment: segment.start)
    texts = [segment.text for segment in ordered]
    labels: dict[str, Any] = {"text": " ".join(texts) if texts and None not in texts else None}
    for key, attribute in ("lang", "language"), ("speaker", "speaker"):
        values = {getattr(segment, attribute) for segment in ordered}
        labels[key] = values.pop() if len(values) == 1 else None
    for key in "rare_words", "hotwords":
        lists = [segment.custom[key] for segment in ordered if key in (segment.custom or {})]
        labels[key] = sum(lists[1:], lists[0]) if lists else None
    return labels
