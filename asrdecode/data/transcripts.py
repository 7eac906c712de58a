"""References and other systems' output: JSON, tables, and the files of Kaldi and sclite."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, log
from asrdecode.core.textfile import read_lines
from asrdecode.data.manifest import (
    ALIASES,
    Aliases,
    Rows,
    key_name,
    parse_row,
    read_rows,
    with_unique_ids,
)
from asrdecode.data.tables import audio_folder, read_table, warning_of_blanks
from asrdecode.data.utterance import Utterance

_COLUMNS = ("id", "text", "rare_words", "hotwords")  # of a table without a header
_IN_HYPOTHESES = ALIASES | {"text": tuple(name for name in ALIASES["text"] if name != "reference")}
_JSON = re.compile(r"""\s*(\{\s*("|$)|\[\s*(\{|$))""")
_TRN = re.compile(r"(.*)\(([^()\s]+)(?:\s+-?[\d.]+)?\)\s*")


def read_references(path: Path) -> Iterator[Utterance]:
    """Yield utterances with their references. A run's row may lack one, if it was not scored."""

    def utterances() -> Iterator[tuple[str, Utterance]]:
        for place, row in _rows(path, ("text",), ALIASES, warn_of_blanks=True):
            if not (row.get("text") is None and "counts" in row):
                _check_text(place, row, "text")
            yield place, parse_row(place, row, audio_folder(path.parent, row))

    return with_unique_ids(path, utterances())


def read_hypotheses(path: Path, column: str | None = None) -> Iterator[Utterance]:
    """Yield utterances whose `text` is in `column`, or else in "pred_text" if there is one."""
    text_keys, aliases = ["pred_text", "text"], _IN_HYPOTHESES
    if column is not None:
        text_keys = [key_name(column)]
        aliases = {key: tuple({*names} - {*text_keys}) for key, names in ALIASES.items()}
        aliases |= {"pred_text": (), "text": ()}

    def utterances() -> Iterator[tuple[str, Utterance]]:
        first_key, has_text = None, False
        for place, row in _rows(path, text_keys, aliases):
            key = next((key for key in text_keys if key in row), text_keys[-1])
            first_key = first_key or key
            if key != first_key:  # or a reference would pass for the output
                raise InputError(f'{place}: some rows have "pred_text", and some do not')
            _check_text(place, row, key)
            has_text = has_text or bool(row[key])
            yield place, parse_row(place, {**row, "text": row[key]}, audio_folder(path.parent, row))
        if first_key and not has_text:
            log.warning(f"{path}: every hypothesis is empty")

    return with_unique_ids(path, utterances())


def _check_text(place: str, row: dict[str, Any], key: str) -> None:
    if not isinstance(row.get(key), str):
        raise InputError(f'{place}: "{key}" is missing, or is not text')


def _rows(
    path: Path, text_keys: Collection[str], aliases: Aliases, warn_of_blanks: bool = False
) -> Rows:
    """Yield a file's rows by the reader for its form, which its name or its first lines show."""

    def is_header(names: Collection[str]) -> bool:
        texts = {"text", "pred_text", "reference", *text_keys}
        return bool({"id", "audio_filepath"} & {*names} and texts & {*names})

    suffix, top = path.suffix.lower(), [line for _, line in islice(read_lines(path), 20)]
    if suffix in (".json", ".jsonl", ".ndjson") or top and _JSON.match(top[0]):
        return read_rows(path, aliases)
    if suffix == ".ctm":
        return _ctm(path)
    if suffix == ".trn" or len(top) > 1 and all(map(_TRN.fullmatch, top)) and "\t" not in top[0]:
        return _trn(path)
    if suffix not in (".csv", ".tsv") and not any(re.match(r"\S*[,;]|.*\t", line) for line in top):
        return _kaldi(path)
    rows = read_table(path, is_header, _COLUMNS, aliases)
    return warning_of_blanks(rows) if warn_of_blanks else rows


def _kaldi(path: Path) -> Rows:
    for place, line in read_lines(path):
        name, *text = line.split(maxsplit=1)
        yield place, {"id": name, "text": "".join(text).strip()}


def _trn(path: Path) -> Rows:
    for place, line in read_lines(path):
        if not (match := _TRN.fullmatch(line)):
            raise InputError(f"{place}: a line of a .trn file ends with its id in brackets")
        if re.search(r"\{.*/.*\}", match[1]):
            raise InputError(f"{place}: only sclite scores alternatives such as {{ a / b }}")
        yield place, {"id": match[2], "text": match[1].strip()}


def _ctm(path: Path) -> Rows:
    """Join each recording's words. One with several channels has an id for each, as `call-A`."""
    words: dict[tuple[str, str], list[tuple[float, str]]] = defaultdict(list)
    places, channels = dict[tuple[str, str], str](), defaultdict(set)
    for place, line in read_lines(path):
        if not line.startswith(";;"):
            try:
                name, channel, start, _, word, *_ = line.split()
                words[name, channel].append((float(start), word))
            except ValueError:
                fields = "a recording, a channel, a start, a duration and a word"
                raise InputError(f"{place}: a line of a .ctm file has {fields}") from None
            places.setdefault((name, channel), place)
            channels[name].add(channel)
    for (name, channel), timed_words in words.items():
        text = " ".join(word for _, word in sorted(timed_words, key=lambda pair: pair[0]))
        row = {"id": f"{name}-{channel}" if len(channels[name]) > 1 else name, "text": text}
        yield places[name, channel], row
