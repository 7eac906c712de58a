"""A run's utterances as the model heard them, each beside its errors."""

import base64
import io
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from asrdecode.core import markup
from asrdecode.core.errors import InputError
from asrdecode.data.audio import load_audio
from asrdecode.data.inputs import read_manifest
from asrdecode.data.lazy import RATE
from asrdecode.data.stress import Stress
from asrdecode.data.utterance import Utterance
from asrdecode.harness.folder import Run
from asrdecode.metrics.accuracy import Accuracy


def diffs(run: Run, ids: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
    """Give some utterances' aligned words. Where there is no error, both sides have the same."""
    accuracy, wanted, by_id = Accuracy(run.metrics["normalizer"]), set(ids), {}
    for row in run.rows():
        if row["id"] in wanted:
            if row["text"] is None:
                row["text"] = row["pred_text"]
            by_id[row["id"]] = [pair.forgiven() for pair in accuracy.pairs(row)]
    return by_id


def players(run: Run, rows: pd.DataFrame) -> markup.Html:
    parts, pairs_by_id = [], diffs(run, rows["id"])
    for row in rows.itertuples():
        pairs = pairs_by_id[row.id]
        parts += [markup.paragraph(row.id), _player(run, row), f"<p>{markup.diff(pairs)}</p><hr>"]
    return markup.Html("".join(parts) or markup.paragraph("No utterance has an error."))


def _player(run: Run, row: Any) -> str:
    try:
        stress = Stress(**run.provenance.get("stress", {}))
        samples = load_audio(stress.apply(_source(run, row, stress)), RATE)
    except InputError as error:
        return markup.paragraph(f"No audio: {error}")
    sound = io.BytesIO()
    soundfile.write(sound, samples / np.abs(samples).max(initial=1), RATE, format="FLAC")
    encoded = base64.b64encode(sound.getvalue()).decode()
    return f'<audio controls src="data:audio/flac;base64,{encoded}"></audio>'


def _source(run: Run, row: Any, stress: Stress) -> Utterance:
    """Give the clip that a row was decoded from, before any stress."""
    if row.audio_filepath is None:  # it lies inside a dataset, or is made by lhotse
        path = run.config.get("data", {}).get("path")
        for clip in read_manifest(path) if path else ():
            if clip.id == row.id:
                return clip
        raise InputError("the run does not name it")
    channel = None if pd.isna(row.channel) else int(row.channel)
    whole = Utterance(row.id, Path(row.audio_filepath), channel=channel)
    if pd.isna(row.offset):
        return whole
    seconds = row.duration - stress.silence_before_s - stress.silence_after_s
    duration = None if row.error or pd.isna(seconds) else seconds
    return replace(whole, offset=row.offset, duration=duration)
