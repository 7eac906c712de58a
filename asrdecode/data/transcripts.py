"""References and other systems' output, as JSON Lines or a table."""

from collections.abc import Collection, Iterator
from pathlib import Path

from asrdecode.core.errors import InputError
from asrdecode.data.manifest import ALIASES, Aliases, parse_row, read_rows, with_unique_ids
from asrdecode.data.tables import audio_folder, read_table
from asrdecode.data.utterance import Utterance

_COLUMNS = ("id", "text", "rare_words", "hotwords")  # of a table without a header
_IN_HYPOTHESES = ALIASES | {"text": tuple(x for x in ALIASES["text"] if x != "reference")}


def read_references(path: Path) -> Iterator[Utterance]:
    return _read(path, ("text",), ALIASES)


def read_hypotheses(path: Path) -> Iterator[Utterance]:
    """The `text` is "pred_text" in a file that has it, as a run's hypotheses.jsonl does."""
    return _read(path, ("pred_text", "text"), _IN_HYPOTHESES)


def _read(path: Path, text_keys: tuple[str, ...], aliases: Aliases) -> Iterator[Utterance]:
    def utterances() -> Iterator[tuple[str, Utterance]]:
        parent, is_json = path.parent, path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        first_key = None
        rows = (
            read_rows(path, aliases) if is_json else read_table(path, _is_header, _COLUMNS, aliases)
        )
        for place, row in rows:
            key = next((key for key in text_keys if key in row), "text")
            if key != (first_key := first_key or key):  # or a reference would pass for the output
                raise InputError(f'{place}: some rows have "pred_text", and some do not')
            if not isinstance(row.get(key), str):
                raise InputError(f'{place}: "{key}" is missing, or is not text')
            folder = parent if is_json else audio_folder(parent, row)
            yield place, parse_row(place, {**row, "text": row[key]}, folder)

    return with_unique_ids(path, utterances())


def _is_header(names: Collection[str]) -> bool:
    return bool(
        {"id", "audio_filepath"} & {*names} and {"text", "pred_text", "reference"} & {*names}
    )
