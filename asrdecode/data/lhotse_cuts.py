"""Cuts, read by lhotse. It would run a source that is a shell command."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, blamed_on, import_extra
from asrdecode.data.lazy import LazyAudio
from asrdecode.data.manifest import parse_row, refuse_command
from asrdecode.data.utterance import Utterance


def read_cuts(path: Path) -> Iterator[tuple[str, Utterance]]:
    """Yield each cut as an utterance. As in lhotse, paths are relative to the working folder."""
    serialization = import_extra("lhotse.serialization", "lhotse", f"{path} (lhotse cuts)")
    with blamed_on(str(path)):
        for number, row in enumerate(serialization.load_jsonl(path.absolute()), start=1):
            place = f"{path}, line {number}"
            if not str(row.get("type")).endswith("Cut"):
                raise InputError(f"{place}: not a lhotse cut; only those are read from a .gz file")
            _refuse_commands(place, row)
            with blamed_on(place):
                yield place, _utterance(place, serialization.deserialize_item(row))


def _refuse_commands(place: str, node: Any) -> None:
    """Refuse a command anywhere in a cut: mixed tracks and impulse responses have sources too."""
    if isinstance(node, dict):
        if "source" in node and "channels" in node:
            refuse_command(place, "|" if node.get("type") == "command" else str(node["source"]))
        refuse_command(place, str(node.get("storage_path", "")))
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            _refuse_commands(place, item)


def _utterance(place: str, cut: Any) -> Utterance:
    if not cut.has_recording:
        raise InputError(f"{place}: the cut has no recording; features alone cannot be decoded")
    row = {"id": cut.id, "duration": cut.duration, **_labels(cut.supervisions)}
    recording = cut.recording if type(cut).__name__ == "MonoCut" else None
    plain = recording and recording.num_channels == 1 and not recording.transforms
    if recording and plain and recording.sources[0].type == "file":
        utterance = parse_row(place, {**row, "offset": cut.start}, Path())
        return replace(utterance, audio=Path(recording.sources[0].source))
    audio = LazyAudio(place, lambda: (cut.load_audio().mean(0), cut.sampling_rate))
    return replace(parse_row(place, row, Path()), audio=audio)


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
