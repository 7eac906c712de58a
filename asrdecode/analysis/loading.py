"""Run folders as rows of tables."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from asrdecode.analysis.rates import RATES
from asrdecode.core.errors import InputError, blamed_on, first_few, log
from asrdecode.harness.fingerprint import IDLE_KEYS
from asrdecode.harness.folder import FAILURE, HYPOTHESES, UNFINISHED, Run, read_json, typed_settings
from asrdecode.metrics.accuracy import ERRORS, Accuracy
from asrdecode.metrics.confidence import Confidences
from asrdecode.metrics.scored_words import judged_confidences
from asrdecode.text.normalizers import rules_of

_TEXTS = ["id", "speaker", "lang", "text", "pred_text", "flags", "error", "fault", "audio_filepath"]
_TEXTS += ["sclite"]  # the reference in its syntax, and how it is aligned
_COUNTS = [*dict.fromkeys(name for parts, whole in RATES.values() for name in (*parts, whole))]
_COUNTS += ["hotword_false_insertions"]
_NUMBERS = ["duration", "offset", "channel", "time", "score", "reference_score", *_COUNTS]


def utterance_table(run: Run, afresh: bool = False) -> pd.DataFrame:
    """Give a row for each utterance. `afresh` counts its errors again, by today's rules."""
    accuracy, columns = Accuracy(run.metrics["normalizer"]), [*_TEXTS, *_NUMBERS]
    fields: list[Mapping[str, Any]] = []

    def rows() -> Iterator[list[Any]]:
        for row in run.rows():
            row |= accuracy.count_row(row) if afresh else row["counts"]
            fields.append(row.get("fields", {}))
            yield [row.get(name) for name in columns]

    with blamed_on(str(run.folder / HYPOTHESES)):
        table = pd.DataFrame(rows(), columns=columns, dtype=object)
        table = table.astype(dict.fromkeys(_NUMBERS, float))
    if any(fields):
        taken = [*columns, "errors", "wer", "run"]
        table = table.join(pd.DataFrame(fields).drop(columns=taken, errors="ignore"))
    errors = table[list(ERRORS)].sum(axis=1, min_count=1)
    table.insert(5, "errors", errors)
    table.insert(6, "wer", 100 * errors / table["reference_words"].where(lambda words: words > 0))
    return table


def manifest_fields(table: pd.DataFrame) -> list[str]:
    """Give the columns that came from other keys of the manifest."""
    return [name for name in table if name not in (*_TEXTS, *_NUMBERS, "errors", "wer")]


def by_common_rules(runs: Mapping[str, Run]) -> dict[str, Run]:
    """Score again the runs whose rules differ from the others', and give those runs."""
    rules: dict[str, set[str | None]] = defaultdict(set)
    for run in runs.values():
        rules[run.metrics["normalizer"]].add(run.metrics.get("scoring_rules"))
    rescored = {}
    for name, run in runs.items():
        normalizer = run.metrics["normalizer"]
        if len(rules[normalizer]) > 1 and run.metrics.get("scoring_rules") != rules_of(normalizer):
            accuracy, confidences = Accuracy(normalizer), Confidences()
            for row in run.rows():
                accuracy.include(accuracy.count_row(row), row["duration"])
                confidences.include(judged_confidences(row, accuracy))
            measured = {} if run.has_old_confidence() else confidences.metrics()
            rescored[name] = replace(run, metrics={**run.metrics, **accuracy.metrics(), **measured})
    if rescored:
        log.warning(
            f"{first_few([*rescored])} had other scoring rules, and are scored again from their "
            "texts; `asrdecode score` with their lists gives their hotword counts too"
        )
    return rescored


def varied_settings(runs: Mapping[str, Run | Mapping[str, Any]]) -> pd.DataFrame:
    """Give the settings that tell the runs apart. An unfinished run is the notes that it left."""
    notes = [run.provenance if isinstance(run, Run) else run for run in runs.values()]
    typed = [{key: _parsed(text) for key, text in typed_settings(note).items()} for note in notes]
    stored = [_stored(run) if isinstance(run, Run) else {} for run in runs.values()]
    choices = [note.get("choices", {}) for note in notes]
    keys = [key for settings in typed for key in settings]
    if all(choices):
        keys += [group for groups in choices for group in groups]
    for note, config in zip(notes, stored, strict=True):
        if "overrides" not in note:  # a run from Python
            keys += config
    lookups = list(map(ChainMap, stored, choices, typed))
    columns = {
        key: [lookup.get(key, None if "." in key else "default") for lookup in lookups]
        for key in dict.fromkeys(keys)
        if re.split("[./]", key)[0] not in (*IDLE_KEYS, "hydra")
    }
    varied = {name: values for name, values in columns.items() if len({*map(repr, values)}) > 1}
    return pd.DataFrame(varied, index=pd.Index(list(runs), name="run"))


def _parsed(text: str) -> Any:
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return {"null": None, "true": True, "false": False}.get(text, text)


def _stored(run: Run) -> dict[str, Any]:
    """Give the config by dotted keys, with the weights that were left to the model's defaults."""
    flat = dict(_flatten(run.config, ""))
    for name, weight in run.provenance.get("weights", {}).items():
        if flat.get(f"{name}.weight", "") is None:
            flat[f"{name}.weight"] = weight
    return flat


def _flatten(node: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value) if isinstance(value, list) else value


def left_notes(folder: Path) -> Mapping[str, Any]:
    """Give what a run that did not finish has recorded of its command."""
    for name in FAILURE, UNFINISHED:
        with suppress(InputError):
            return read_json(folder / name)
    return {"overrides": []}
