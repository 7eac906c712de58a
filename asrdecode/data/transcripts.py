"""References and other systems' output: JSON, tables, and the files of Kaldi and sclite."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, blamed_on, first_few, log
from asrdecode.core.textfile import read_lines
from asrdecode.data import nist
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

NIST_READERS = {"trn": nist.read_trn, "ctm": nist.read_ctm, "stm": nist.read_stm}
_COLUMNS = ("id", "text", "rare_words", "hotwords")  # of a table without a header
_IN_HYPOTHESES = ALIASES | {"text": tuple(name for name in ALIASES["text"] if name != "reference")}
_JSON = re.compile(r"""\s*(\{\s*("|$)|\[\s*(\{|$))""")
_MARK_OF_AN_ID = re.compile(r"[0-9_]|\w[./]\w|^[b-hj-zB-HJ-Z]$")


def file_form(path: Path) -> str:
    """Say whether a file is json, trn, ctm, stm, kaldi or a table, by its name or first lines."""
    suffix, top = path.suffix.lower(), [line for _, line in islice(read_lines(path), 20)]
    if suffix in (".json", ".jsonl", ".ndjson") or top and _JSON.match(top[0]):
        return "json"
    if form := nist.nist_format(path):
        return form
    if suffix not in (".csv", ".tsv") and not any(re.match(r"\S*[,;]|.*\t", line) for line in top):
        return "kaldi"
    return "table"


def read_references(path: Path) -> Iterator[Utterance]:
    """Yield utterances with their references. A run's row may lack one, if it was not scored."""

    def utterances() -> Iterator[tuple[str, Utterance]]:
        for place, row in _rows(path, ("text",), ALIASES, warn_of_blanks=True):
            if not (row.get("text") is None and "counts" in row):
                _check_text(place, row, "text")
            yield place, parse_row(place, row, audio_folder(path.parent, row))

    return with_unique_ids(path, utterances())


def read_hypotheses(
    path: Path, column: str | None = None, references: Path | None = None
) -> Iterator[Utterance]:
    """Yield utterances whose `text` is in `column`, or else in "pred_text" if there is one.

    If the `references` are an STM file, words that have times are dealt out to its segments.
    """
    text_keys, aliases = ["pred_text", "text"], _IN_HYPOTHESES
    if column is not None:
        text_keys = [key_name(column)]
        aliases = {key: tuple({*names} - {*text_keys}) for key, names in ALIASES.items()}
        aliases |= {"pred_text": (), "text": ()}

    def utterances(rows: Rows) -> Iterator[tuple[str, Utterance]]:
        first_key, has_text = None, False
        for place, row in rows:
            key = next((key for key in text_keys if key in row), text_keys[-1])
            first_key = first_key or key
            if key != first_key:  # or a reference would pass for the output
                raise InputError(f'{place}: some rows have "pred_text", and some do not')
            _check_text(place, row, key)
            has_text = has_text or bool(row[key])
            if key == "text" and isinstance(row.get("sclite"), dict):
                row["marked_pred_text"] = row["sclite"].get("text")
            yield place, parse_row(place, {**row, "text": row[key]}, audio_folder(path.parent, row))
        if first_key and not has_text:
            log.warning(f"{path}: every hypothesis is empty")

    outputs = with_unique_ids(path, utterances(_rows(path, text_keys, aliases)))
    if references is None or file_form(references) != "stm":
        return outputs
    if file_form(path) == "ctm":
        slots = nist.timed_slots(path)
    else:
        whole = list(outputs)
        if not {row["id"] for _, row in nist.read_stm(references)}.isdisjoint(
            output.id for output in whole
        ):
            return iter(whole)  # they are its segments already
        slots = _timed_slots(path, whole, nist.recordings(references))
    return with_unique_ids(path, utterances(nist.cut_into_segments(slots, references, path)))


def _timed_slots(
    path: Path, outputs: Iterable[Utterance], recordings: Collection[str]
) -> dict[nist.Side, list[nist.Slot]]:
    """Give a run's words as a CTM file would. A row's id or its audio names the recording."""
    slots: dict[nist.Side, list[nist.Slot]] = defaultdict(list)
    for output in outputs:
        fields, recording = output.fields, output.id
        if fields.get("error"):
            continue
        if "words" not in fields or "untimed" in fields.get("flags", ()):
            raise InputError(
                f"{path}: {output.id!r} is not the id of a segment of the STM file, and has no "
                "word times by which to find its segments; give a CTM file, or a run with times"
            )
        if recording.lower() not in recordings and isinstance(output.audio, Path):
            recording = output.audio.stem
        side = recording, "" if output.channel is None else str(output.channel + 1)
        with blamed_on(f"{path}, the words of {output.id!r}"):
            slots[side] += [[[nist.from_run(word, output.offset or 0)]] for word in fields["words"]]
    return slots


def check_has_ids(path: Path) -> None:
    """Refuse a file in Kaldi's form if most of its lines start with what seems to be a word."""
    lines = [line.split() for _, line in read_lines(path)]
    said = {word for _, *words in lines for word in words}
    words = [first for first, *_ in lines if first in said or not _MARK_OF_AN_ID.search(first)]
    if 2 * len(words) > len(lines):
        raise InputError(
            f"{path}: its lines seem to start with words ({first_few(words)}), not with ids. If "
            f"they are ids, put a tab after each. If not, number the lines of both files, as "
            f"`nl -ba {path.name} > {path.stem}.tsv` does"
        )


def _check_text(place: str, row: dict[str, Any], key: str) -> None:
    if not isinstance(row.get(key), str):
        raise InputError(f'{place}: "{key}" is missing, or is not text')


def _rows(
    path: Path, text_keys: Collection[str], aliases: Aliases, warn_of_blanks: bool = False
) -> Rows:
    """Yield a file's rows by the reader for its form."""

    def is_header(names: Collection[str]) -> bool:
        texts = {"text", "pred_text", "reference", *text_keys}
        return bool({"id", "audio_filepath"} & {*names} and texts & {*names})

    if (form := file_form(path)) == "json":
        return read_rows(path, aliases)
    if form in NIST_READERS:
        return NIST_READERS[form](path)
    if form == "kaldi":
        return _kaldi(path)
    rows = read_table(path, is_header, _COLUMNS, aliases)
    return warning_of_blanks(rows) if warn_of_blanks else rows


def _kaldi(path: Path) -> Rows:
    for place, line in read_lines(path):
        name, *text = line.split(maxsplit=1)
        yield place, {"id": name, "text": "".join(text).strip()}
