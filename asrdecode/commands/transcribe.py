"""`asrdecode transcribe`."""

import json
from collections.abc import Sequence
from pathlib import Path

from asrdecode.core.errors import InputError, check_choice, log
from asrdecode.core.result import Result
from asrdecode.core.textfile import write_whole
from asrdecode.data.audio import audio_seconds
from asrdecode.data.utterance import Utterance
from asrdecode.harness import configured
from asrdecode.harness.folder import check_writable, writing
from asrdecode.harness.steps import result_fields
from asrdecode.models.base import Model
from asrdecode.reporting.captions import subtitles
from asrdecode.reporting.word_times import as_ctm, as_textgrid

SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}
SUFFIXES |= {"ctm": ".ctm", "textgrid": ".TextGrid"}
_WARNINGS = {
    "token_limit": "the token limit cut the transcript short",
    "no_text": "some speech produced no text",
    "outside_grammar": "the speech is outside the grammar, and is written as it was heard",
    "no_speech": "no speech was found; guard.no_speech=false turns that check off",
}


def command(config: configured.Config, *files: str) -> None:
    """One file gives its text alone; several give a line each, of the name, a tab and the text."""
    form = config["format"]
    check_choice("format", form, SUFFIXES)
    if not files:
        raise InputError("name an audio file: asrdecode transcribe call.wav")
    targets = targets_for(files, form, config["output_dir"])
    if len(files) == 1 and "_target_" not in (config.get("model") or {}):
        # no need to load a model to say that it is unreadable
        audio_seconds(Utterance(files[0], files[0]), Model.sample_rate)
    results = configured.build_recognizer(config, bare_audio=True).transcribe_all(files)
    for result in results:
        for flag in _WARNINGS.keys() & result.flags:
            gaps = result.gaps if flag == "no_text" else ()
            where = "".join(f", from {start:.1f} to {end:.1f} s" for start, end in gaps)
            log.warning(f"{result.id}: {_WARNINGS[flag]}{where}")
        if result.error and (targets or form != "json"):
            continue
        if form == "text" and len(files) > 1 and not targets:
            print(result.id, end="\t")
        hand_out(result, form, targets.get(result.id), "transcribe")
    if errors := [result.error for result in results if result.error]:
        raise InputError("\n".join(errors))


def targets_for(files: Sequence[str], form: str, output_dir: str | None) -> dict[str, Path]:
    """Where each file's transcript goes, if not to stdout."""
    if output_dir is None:
        if form in ("srt", "vtt", "textgrid") and len(files) > 1:
            raise InputError(
                f"format={form} makes a file for each recording; add output_dir=FOLDER"
            )
        return {}
    folder = Path(str(output_dir))
    check_writable(folder)
    sources: dict[Path, str] = {}
    for file in files:
        target = folder / (Path(file).stem + SUFFIXES[form])
        if sources.setdefault(target, file) != file:
            raise InputError(f"{sources[target]} and {file} would both be written to {target}")
    return {file: target for target, file in sources.items()}


def hand_out(result: Result, form: str, target: Path | None, command: str) -> None:
    if not target:
        return print(_render(result, form), end="")
    with writing(target.parent), write_whole(target, command) as file:
        file.write(_render(result, form))
    return None


def _render(result: Result, form: str) -> str:
    if form == "text":
        return f"{result.text}\n"
    if form == "json":
        row = {"id": result.id, "duration": result.duration, "pred_text": result.text}
        row = {**row, "error": result.error, **result_fields(result)}
        return json.dumps(row, ensure_ascii=False) + "\n"
    if form in ("ctm", "textgrid"):
        if "untimed" in result.flags:
            raise InputError(f"{result.id}: format={form} needs word times, which this model lacks")
        return as_ctm(result) if form == "ctm" else as_textgrid(result)
    return subtitles(result, form)
