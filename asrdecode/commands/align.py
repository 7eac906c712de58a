"""`asrdecode align`."""

from pathlib import Path

from asrdecode.alignment.transcript import align_transcript
from asrdecode.commands.transcribe import SUFFIXES, hand_out, targets_for
from asrdecode.core.errors import InputError, check_choice, log
from asrdecode.core.textfile import read_lines
from asrdecode.harness import configured

_NAMED = 10


def command(config: configured.Config, *files: str) -> None:
    check_choice("format", form := config["format"], SUFFIXES.keys() - {"text"})
    if len(files) != 1:
        raise InputError("name one recording: asrdecode align talk.mp3 text=talk.txt")
    text = " ".join(line for _, line in read_lines(Path(str(config["text"]))))
    targets = targets_for(files, form, config["output_dir"])
    result = align_transcript(configured.build_recognizer(config, bare_audio=True), files[0], text)
    if unsaid := [f"{x.text!r} at {x.start:.1f} s" for x in result.words if not x.said]:  # type: ignore
        more = f" and {len(unsaid) - _NAMED} more" * (len(unsaid) > _NAMED)
        log.warning(
            f"{config['text']}: these seem not to be said: {', '.join(unsaid[:_NAMED])}{more}"
        )
    hand_out(result, form, targets.get(result.id), "align")
