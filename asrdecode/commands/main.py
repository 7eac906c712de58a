"""The `asrdecode` program. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import NamedTuple

from asrdecode.core.errors import InputError


class Command(NamedTuple):
    function: str  # in this package; it is given the config of conf/NAME.yaml
    summary: str
    example: str


COMMANDS = {
    "run": Command(
        "run:command",
        "decode and score a manifest; with -m, a sweep",
        "model=parakeet_tdt data.path=set/manifest.jsonl search.beam_size=8 output_dir=out",
    ),
    "transcribe": Command(
        "transcribe:transcribe", "print what is said in audio files", "call.wav model=parakeet_tdt"
    ),
    "align": Command(
        "transcribe:align",
        "find the word times of a known transcript",
        "talk.mp3 text=talk.txt format=ctm",
    ),
    "stream": Command(
        "stream:command",
        "show text as audio arrives, from a file or from PCM on stdin",
        "call.wav stream.chunk_ms=1000 hotwords=graph hotwords.file=names.txt",
    ),
    "score": Command(
        "scoring:score",
        "score any system's output",
        "ref=manifest.jsonl hyp=other.tsv output_dir=out",
    ),
    "report": Command(
        "report:command", "turn runs into tables and figures", "runs=sweep_folder output_dir=paper"
    ),
    "tune": Command(
        "tune:command",
        "choose values on a dev set, and report named methods on a test set",
        "methods=methods.yaml dev=dev.jsonl test=test.jsonl models=wav2vec2 output_dir=paper",
    ),
    "rerun": Command(
        "rerun:command",
        "make a run, a sweep or a tuning again, and say what differs",
        "sweep_folder output_dir=again",
    ),
    "merge": Command(
        "scoring:merge", "join the shards of a large set", "runs=sweep_folder output_dir=merged"
    ),
    "combine": Command(
        "scoring:combine", "vote word by word among runs (ROVER)", "runs=[a,b,c] output_dir=voted"
    ),
    "export": Command(
        "scoring:export", "write a run as TRN and CTM for sclite", "run=out output_dir=sclite"
    ),
    "calibrate": Command(
        "weights:calibrate",
        "find a scorer's best weight on a labelled set",
        "model=parakeet_tdt hotwords=graph hotwords.file=names.txt data.path=dev.jsonl budget=2",
    ),
    "confidence": Command(
        "scoring:confidence",
        "fit a map for words' confidences to labelled runs",
        "runs=out output=map.json",
    ),
    "explain": Command(
        "weights:explain",
        "show why a phrase or a reference was not written",
        "call.wav phrase=Melchizedek model=parakeet_tdt hotwords=graph hotwords.file=names.txt",
    ),
    "hotwords": Command(
        "corpus:hotwords",
        "draft a hotword list from a text",
        "from=slides.txt output=names.txt model=parakeet_tdt",
    ),
    "lm": Command(
        "corpus:lm",
        "build, compile or measure an n-gram LM",
        "text=corpus.txt output=lm.arpa.gz order=3",
    ),
}
_OBJECTS_AT_START, _OBJECTS_BETWEEN_COLLECTIONS = 1_000_000, 200_000
_GROUPS = (
    "model data search hotwords lm guard fallback long_audio second_pass "
    "joint ensemble memory adapt"
)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours
        # PyTorch and transformers make a million objects that live until the end. Looking through
        # them for garbage, during the imports and at the exit, is a quarter of a short command.
        gc.set_threshold(_OBJECTS_AT_START)
        gc.callbacks.append(lambda *_: gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS))
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for stream in sys.stdout, sys.stderr:  # into a file, Windows would write its own code page
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    name = arguments[0] if arguments else "--help"
    try:
        if name in ("-h", "--help"):
            print(_overview())
        elif name == "--version":
            print(version("asrdecode"))
        elif name not in COMMANDS:
            raise InputError(f"no command {name!r}; the commands are {', '.join(COMMANDS)}")
        elif {"-h", "--help"} & {*arguments}:
            print(_help(name))
        else:
            from asrdecode.commands.launch import launch

            return launch(name, COMMANDS[name].function, arguments[1:])
    except InputError as error:
        print(f"asrdecode: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `asrdecode stream call.wav | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit flushes again
        return 141
    return 0


def _overview() -> str:
    lines = ["usage: asrdecode COMMAND [key=value ...]", ""]
    lines += [f"  {name:<12}{command.summary}" for name, command in COMMANDS.items()]
    return "\n".join([*lines, "", "asrdecode COMMAND --help lists a command's settings."])


def _help(name: str) -> str:
    """Show a command's settings as its config files have them, after their lists of defaults."""
    conf = files("asrdecode.conf")
    _, summary, example = COMMANDS[name]
    config = (conf / f"{name}.yaml").read_text()
    shared = (part for part in ("decoding", "streaming") if f"- {part}" in config)
    texts = [config, *((conf / f"{part}.yaml").read_text() for part in shared)]
    lines = [f"asrdecode {name}: {summary}", "", f"  asrdecode {name} {example}", "", "Settings:"]
    for text in texts:
        lines += [f"  {line}" for line in text.split("\n\n", 1)[1].splitlines()]
    if len(texts) > 1:
        lines += ["", "Groups:"]
        for group in _GROUPS.split():
            choices = sorted(item.name.removesuffix(".yaml") for item in (conf / group).iterdir())
            lines.append(f"  {group}: {', '.join(choices)}")
    lines += ["", "--cfg job shows every key and its value. --config-dir DIR adds your own groups."]
    return "\n".join(lines)
