"""`asrdecode transcribe` and `align`, which write the words of recordings in several formats."""

import json
from collections.abc import Sequence
from pathlib import Path

import asrdecode
from asrdecode.core.errors import InputError, check_choice, log, os_errors
from asrdecode.core.result import Result, Span
from asrdecode.core.textfile import numbered_lines, write_whole
from asrdecode.data.audio import audio_seconds
from asrdecode.data.utterance import Utterance
from asrdecode.harness import configured
from asrdecode.harness.folder import check_writable, writing
from asrdecode.harness.steps import result_fields
from asrdecode.models.base import Model
from asrdecode.reporting.captions import subtitles
from asrdecode.reporting.word_times import as_ctm, as_textgrid

_SUFFIXES = {
    "text": ".txt",
    "json": ".json",
    "srt": ".srt",
    "vtt": ".vtt",
    "ctm": ".ctm",
    "textgrid": ".TextGrid",
}
_UNSAID_NAMED = 10
_WORTH_KERNELS = 30  # seconds. Loading the compiled search takes longer than searching less
_WARNINGS = {
    "token_limit": "the token limit cut the transcript short",
    "no_text": "some speech produced no text",
    "outside_grammar": "the speech is outside the grammar, and is written as it was heard",
    "not_rescored": "the second model could not score it, so the first model's text stands",
    "no_speech": "no speech was found; guard.no_speech=false turns that check off",
}


def transcribe(config: configured.Config, *files: str) -> None:
    """Print one file's text alone, or for several a line each: the name, a tab and the text."""
    form = config["format"]
    check_choice("format", form, _SUFFIXES)
    if not files:
        raise InputError("name an audio file: asrdecode transcribe call.wav")
    targets = _targets(files, form, config["output_dir"])
    if len(files) == 1 and "_target_" not in (config.get("model") or {}):
        # no need to load a model to say that it is unreadable
        seconds = audio_seconds(Utterance(files[0], files[0]), Model.sample_rate)
        if seconds < _WORTH_KERNELS and config["search"].get("compiled", False) is None:
            config = {**config, "search": {**config["search"], "compiled": False}}
    results = configured.build_recognizer(config, bare_audio=True).transcribe_all(files)
    for result in results:
        for flag in _WARNINGS.keys() & result.flags:
            where = _stretches(result.gaps) if flag == "no_text" else ""
            log.warning(f"{result.id}: {_WARNINGS[flag]}{where}")
        if result.error and (targets or form != "json"):
            continue
        if form == "text" and len(files) > 1 and not targets:
            print(result.id, end="\t")
        _write(result, form, targets.get(result.id), "transcribe")
    if errors := [result.error for result in results if result.error]:
        raise InputError("\n".join(errors))


def align(config: configured.Config, *files: str) -> None:
    form = config["format"]
    check_choice("format", form, _SUFFIXES.keys() - {"text"})
    if len(files) != 1:
        raise InputError("name one recording: asrdecode align talk.mp3 text=talk.txt")
    with os_errors(config["text"]):
        lines = numbered_lines(Path(str(config["text"])))  # whose blank ones end a subtitle's cue
        text = "".join(line.removeprefix("\ufeff") for _, line in lines)
    targets = _targets(files, form, config["output_dir"])
    recognizer = configured.build_recognizer(config, bare_audio=True)
    result = asrdecode.align_transcript(recognizer, files[0], text)
    if unsaid := [word for word in result.words if not word.said]:  # type: ignore[attr-defined]
        named = ", ".join(f"{word.text!r} at {word.start:.1f} s" for word in unsaid[:_UNSAID_NAMED])
        if len(unsaid) > _UNSAID_NAMED:
            named += f" and {len(unsaid) - _UNSAID_NAMED} more"
        log.warning(f"{config['text']}: these seem not to be said: {named}")
    if result.gaps:
        log.warning(f"{config['text']} lacks what is said{_stretches(result.gaps)}")
    _write(result, form, targets.get(result.id), "align")


def _stretches(spans: Sequence[Span]) -> str:
    return "".join(f", from {start:.1f} to {end:.1f} s" for start, end in spans)


def _targets(files: Sequence[str], form: str, output_dir: str | None) -> dict[str, Path]:
    """Say where each file's transcript goes, if not to stdout."""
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
        target = folder / (Path(file).stem + _SUFFIXES[form])
        if sources.setdefault(target, file) != file:
            raise InputError(f"{sources[target]} and {file} would both be written to {target}")
    return {file: target for target, file in sources.items()}


def _write(result: Result, form: str, target: Path | None, command: str) -> None:
    if target:
        with writing(target.parent), write_whole(target, command) as file:
            file.write(_render(result, form))
    else:
        print(_render(result, form), end="")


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
