"""JSON Lines manifests, in NeMo's form."""

import json
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from asrdecode.data.utterance import Utterance
from asrdecode.errors import InputError, check_number
from asrdecode.scorers.hotwords.lists import written_forms
from asrdecode.textfile import read_lines


def read_json_lines(path: Path) -> Generator[tuple[str, dict[str, Any]], None, None]:
    for place, line in read_lines(path):
        row = parse_json(place, line)
        if not isinstance(row, dict):
            raise InputError(f"{place}: expected one JSON object on each line")
        yield place, row


def parse_json(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: not valid JSON: {error.msg} (column {error.colno})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{place}: not valid JSON: {error}") from error


def parse_row(place: str, row: dict[str, Any], folder: Path) -> Utterance:
    try:
        audio, offset = _text(row, "audio_filepath"), _seconds(row, "offset")
        default_id = f"{audio}@{offset:.10g}" if audio and offset else audio
        name = _name(row, "id") or default_id
        if not name:
            raise InputError('no "id"')
        hotwords = _texts(row, "hotwords") or ()
        written_forms('"hotwords"', hotwords)  # a bad list is refused here, with its line
        return Utterance(
            name,
            folder / Path(audio).expanduser() if audio else None,
            offset=offset,
            duration=_seconds(row, "duration"),
            text=_text(row, "text"),
            lang=_name(row, "lang"),
            speaker=_name(row, "speaker"),
            rare_words=_texts(row, "rare_words"),
            hotwords=hotwords,
        )
    except (InputError, RuntimeError) as error:  # the second from an unknown ~user
        raise InputError(f"{place}: {error}") from error


def with_unique_ids(path: Path, placed: Iterable[tuple[str, Utterance]]) -> Iterator[Utterance]:
    seen: set[str] = set()
    for place, utterance in placed:
        if utterance.id in seen:
            earlier = "by another file" if place == str(utterance.audio) else "on an earlier line"
            raise InputError(f"{place}: the id {utterance.id!r} is used {earlier} too")
        seen.add(utterance.id)
        yield utterance
    if not seen:
        raise InputError(f"{path}: the file holds no utterances")


def _text(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if value is not None and not isinstance(value, str):
        raise InputError(f'"{key}" must be text in quotes, not {value!r}')
    return value


def _name(row: dict[str, Any], key: str) -> str | None:
    if type(row.get(key)) is int:
        return str(row[key])
    return (_text(row, key) or "").strip() or None


def _seconds(row: dict[str, Any], key: str) -> float | None:
    if row.get(key) is None:
        return None
    check_number(f'"{key}"', row[key], 0)
    return float(row[key])


def _texts(row: dict[str, Any], key: str) -> tuple[str, ...] | None:
    value = row.get(key)
    if value is None:
        return None
    if not isinstance(value, list) or not {*map(type, value)} <= {str}:
        raise InputError(f'"{key}" must be a list of texts, such as ["Ann", "New York"]')
    return tuple(value)
