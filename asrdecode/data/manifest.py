"""JSON Lines manifests, in NeMo's form."""

import json
import os
import unicodedata
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_integer, check_number, os_errors
from asrdecode.core.textfile import numbered_lines, read_lines
from asrdecode.data.utterance import Utterance
from asrdecode.scorers.hotwords.lists import written_forms

# What corpora call a manifest's keys. Of two that a table has, the earlier counts.
ALIASES = {
    "id": ("utt_id", "uttid", "utterance_id"),
    "audio_filepath": ("audio", "path", "file", "file_name", "filename", "wav", "wav_filename"),
    "text": ("reference", "sentence", "transcript", "transcription", "normalized_text"),
    "pred_text": ("hypothesis", "hyp", "prediction", "pred", "predicted_text"),
    "speaker": ("speaker_id", "client_id"),
    "lang": ("locale", "language"),
}
KEYS = {*ALIASES, "offset", "duration", "rare_words", "hotwords", "logits_filepath"} - {"pred_text"}
KEYS |= {"source_lang", "target_lang"}
Aliases = Mapping[str, Sequence[str]]
Rows = Iterator[tuple[str, dict[str, Any]]]  # each after its place ("file, line 3") for messages


def read_json_lines(path: Path) -> Generator[tuple[str, dict[str, Any]], None, None]:
    """Yield the objects of a JSON Lines file or of a JSON array, each after its place."""
    for number, (place, line) in enumerate(read_lines(path)):
        if number == 0 and line.lstrip().startswith("["):
            yield from _read_array(path)
            return
        starts_more = line.lstrip().startswith("[") or line.strip() == "{"  # as in plain JSON
        if "\t" in line and not starts_more and not line.lstrip().startswith("{"):
            raise InputError(f"{place}: not valid JSON; if this is a table, name it .tsv")
        row = None if starts_more else parse_json(place, line)
        if not isinstance(row, dict):
            raise InputError(
                f"{place}: not valid JSON Lines, which has one JSON object on each line"
            )
        yield place, row


def read_json(path: Path) -> Any:
    with os_errors(path):
        return parse_json(str(path), "".join(line for _, line in numbered_lines(path)))


def _read_array(path: Path) -> Rows:
    for number, row in enumerate(read_json(path), start=1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, item {number}: a JSON array must hold one object a clip")
        yield f"{path}, item {number}", row


def read_rows(path: Path, aliases: Aliases = ALIASES) -> Rows:
    """Yield JSON rows, whose keys may be in any case and whose texts may go by other names.

    Where a row has both, the manual's spelling counts.
    """
    for place, written in read_json_lines(path):
        row = {key_name(key): value for key, value in written.items()} | written
        for key in "text", "pred_text":
            for name in aliases[key]:
                if name in row and (key == "pred_text" or isinstance(row[name], str)):
                    row.setdefault(key, row[name])
        yield place, row


@lru_cache(256)
def key_name(written: str) -> str:
    return "_".join(written.lower().split())


def parse_json(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        where = f"{line}column {error.colno}"
        raise InputError(f"{place}: not valid JSON: {error.msg} ({where})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{place}: not valid JSON: {error}") from error


def parse_row(place: str, row: dict[str, Any], folder: Path) -> Utterance:
    """Check a row and make its utterance. Its paths are relative to `folder`."""
    try:
        audio, offset = _text(row, "audio_filepath"), _seconds(row, "offset")
        logits = _text(row, "logits_filepath")
        file = audio or logits
        default_id = f"{file}@{offset:.10g}" if file and offset else file
        name = _name(row, "id") or default_id
        if not name:
            raise InputError('no "id"')
        hotwords = _texts(row, "hotwords") or ()
        written_forms('"hotwords"', hotwords)  # a bad list is refused here, with its line
        return Utterance(
            name,
            _audio_path(folder, audio) if audio else None,
            offset=offset,
            duration=_seconds(row, "duration"),
            text=_text(row, "text"),
            lang=_name(row, "source_lang") or _name(row, "lang"),
            speaker=_name(row, "speaker"),
            rare_words=_texts(row, "rare_words"),
            hotwords=hotwords,
            target_lang=_name(row, "target_lang"),
            logits=_audio_path(folder, logits) if logits else None,
            channel=_channel(row),
            fields={key: value for key, value in row.items() if key_name(key) not in KEYS},
        )
    except (InputError, RuntimeError) as error:  # the second from an unknown ~user
        raise InputError(f"{place}: {error}") from error


def refuse_command(place: str, source: str) -> None:
    if source.rstrip().endswith("|") or source.startswith("pipe:"):
        raise InputError(
            f"{place}: the audio is a shell command, which is never run; write it to a file first"
        )


def with_unique_ids(path: Path, placed: Iterable[tuple[str, Utterance]]) -> Iterator[Utterance]:
    """Yield the utterances, and refuse an id that comes twice, however its accents are encoded."""
    seen: set[str] = set()
    for place, utterance in placed:
        if (name := composed(utterance.id)) != utterance.id:
            utterance = replace(utterance, id=name)
        if utterance.id in seen:
            earlier = "by another file" if place == str(utterance.audio) else "on an earlier line"
            raise InputError(f"{place}: the id {utterance.id!r} is used {earlier} too")
        seen.add(utterance.id)
        yield utterance
    if not seen:
        raise InputError(f"{path}: the file holds no utterances")


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _audio_path(folder: Path, name: str) -> Path:
    """Find the file that a row names, or else give the path as it is written.

    A name from Windows has backslashes, and one from macOS may have decomposed accents. As in NeMo,
    one that is not beside the manifest may start from the working folder.
    """
    written = folder / Path(name).expanduser()
    if os.path.exists(written):
        return written
    forms = [unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD")]
    others = (start / Path(form).expanduser() for start in (folder, Path()) for form in forms)
    return next(filter(os.path.exists, others), written)


def _text(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if value is not None and not isinstance(value, str):
        raise InputError(f'"{key}" must be text in quotes, not {value!r}')
    return value


def _name(row: dict[str, Any], key: str) -> str | None:
    if type(row.get(key)) is int:
        return str(row[key])
    return composed(_text(row, key) or "").strip() or None


def _seconds(row: dict[str, Any], key: str) -> float | None:
    if row.get(key) is None:
        return None
    check_number(f'"{key}"', value := _unquoted(row[key]), 0)
    return float(value)


def _channel(row: dict[str, Any]) -> int | None:
    """Give the row's channel. A name that is no number, such as a video channel's, picks none."""
    written = _unquoted(row.get("channel", row.get("channel_selector")))
    channel = {"left": 0, "right": 1, "a": 0, "b": 1}.get(str(written).lower(), written)
    if channel is None or isinstance(channel, str):
        return None
    check_integer('"channel"', channel, 0)
    return channel


def _unquoted(value: Any) -> Any:
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value


def _texts(row: dict[str, Any], key: str) -> tuple[str, ...] | None:
    value = row.get(key)
    if value is None:
        return None
    if not isinstance(value, list) or not {*map(type, value)} <= {str}:
        raise InputError(f'"{key}" must be a list of texts, such as ["Ann", "New York"]')
    return tuple(value)
