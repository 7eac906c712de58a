"""JSON Lines manifests, in NeMo's form."""

import json
import os
import re
import unicodedata
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_integer, check_number, os_errors
from asrdecode.core.textfile import numbered_lines, read_lines
from asrdecode.data.lazy import mix_of
from asrdecode.data.utterance import Utterance
from asrdecode.scorers.hotwords.lists import written_forms

# What corpora call a manifest's keys. Of two that a table has, the earlier counts.
ALIASES = {
    "id": ("utt_id", "uttid", "utterance_id"),
    "audio_filepath": (
        "audio_filename",
        "audio",
        "path",
        "file",
        "file_name",
        "filename",
        "wav",
        "wav_filename",
    ),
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
        if "audio_filename" in row:
            row.setdefault("audio_filepath", row["audio_filename"])
        row = with_text_from_file(place, row, path.parent)
        for key in "text", "pred_text":
            for name in aliases[key]:
                if name in row and (key == "pred_text" or isinstance(row[name], str)):
                    row.setdefault(key, row[name])
        yield place, row


def with_text_from_file(place: str, row: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Give a row that has no "text" the one in its "text_filepath", as NeMo does."""
    if row.get("text") or not row.get("text_filepath"):
        return row
    try:
        return {**row, "text": read_text(_file_path(folder, _text(row, "text_filepath") or ""))}
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{place}: {error}") from error


def read_text(path: Path) -> str:
    """Read a file that holds one transcript, on any number of lines."""
    return " ".join(line.strip() for _, line in read_lines(path))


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
        channels = _channels(row)
        utterance = Utterance(
            name,
            _file_path(folder, audio) if audio else None,
            offset=offset,
            duration=_seconds(row, "duration"),
            text=_text(row, "text"),
            lang=_name(row, "source_lang") or _name(row, "lang"),
            speaker=_name(row, "speaker"),
            rare_words=_texts(row, "rare_words"),
            hotwords=hotwords,
            target_lang=_name(row, "target_lang"),
            logits=_file_path(folder, logits) if logits else None,
            channel=channels[0] if len(channels) == 1 else None,
            fields={key: value for key, value in row.items() if key_name(key) not in KEYS},
        )
        return mix_of(utterance, channels) if audio and len(channels) > 1 else utterance
    except (InputError, RuntimeError) as error:  # the second from an unknown ~user
        raise InputError(f"{place}: {error}") from error


def check_local(place: str, source: str) -> None:
    """Refuse audio that is no file. A set is data, which runs nothing and fetches nothing."""
    if source.rstrip().endswith("|") or source.startswith("pipe:"):
        raise InputError(
            f"{place}: the audio is a shell command, which is never run; write it to a file first"
        )
    if re.match(r"[a-zA-Z][\w+.-]+://", source):
        raise InputError(
            f"{place}: the audio is a URL, which is never fetched; download it, and give its path"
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


def _file_path(folder: Path, name: str) -> Path:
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


def _channels(row: dict[str, Any]) -> list[int]:
    """Give the channels to mix. A name that is no number, such as "average", picks none."""
    written = _unquoted(row.get("channel", row.get("channel_selector")))
    if isinstance(written, str) and re.fullmatch(r"\[[\d,\s]+\]", written):  # in a table's cell
        written = parse_json('"channel"', written)
    written = {"left": 0, "right": 1, "a": 0, "b": 1}.get(str(written).lower(), written)
    if written is None or isinstance(written, str):
        return []
    channels = written if isinstance(written, list) else [written]
    for channel in channels:
        check_integer('"channel"', channel, 0)
    return channels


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
