"""`asrdecode transcribe`."""

import json

from asrdecode.data.audio import audio_seconds
from asrdecode.data.utterance import Utterance
from asrdecode.errors import InputError, check_choice
from asrdecode.harness import configured
from asrdecode.harness.evaluate import result_fields
from asrdecode.models.base import Model


def command(config: configured.Config, *files: str) -> None:
    """One file gives its text alone; several give a line each, of the name, a tab and the text."""
    check_choice("format", config["format"], ("text", "json"))
    if not files:
        raise InputError("name an audio file: asrdecode transcribe call.wav")
    if len(files) == 1:  # no need to load a model to say that it is unreadable
        audio_seconds(Utterance(files[0], files[0]), Model.sample_rate)
    configured.warn_of_idle_keys(config)
    recognizer = configured.build_recognizer(config)
    if recognizer._hotwords:
        recognizer._hotwords.warn_if_empty(utterances_have_lists=False)
    results = recognizer.transcribe_all(files)
    for result in results:
        if config["format"] == "json":
            row = {"id": result.id, "duration": result.duration, "pred_text": result.text}
            row = {**row, "error": result.error, **result_fields(result)}
            print(json.dumps(row, ensure_ascii=False))
        elif not result.error:
            print(result.text if len(files) == 1 else f"{result.id}\t{result.text}")
    if errors := [result.error for result in results if result.error]:
        raise InputError("\n".join(errors))
