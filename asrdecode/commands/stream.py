"""`asrdecode stream`, which shows the text of a file or of stdin as the audio arrives."""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from asrdecode.core.errors import InputError, check_choice, check_flag, check_integer, log
from asrdecode.core.hypothesis import stored_fields
from asrdecode.data.audio import file_rate, mono, read_blocks
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.streaming.updates import Update
from asrdecode.harness import configured
from asrdecode.streamer import Streamer
from asrdecode.text.scripts import join_words

_BLOCK_SECONDS = 0.02
_HEADERS = (b"RIFF", b"fLaC", b"OggS", b"ID3")
_RAW = "give a file by its name, or pipe raw samples: ffmpeg -i FILE -f s16le -ar 16000 -ac 1 -"
_WARNINGS = {
    "no_text": "some speech produced no text",
    "outside_grammar": "a segment ended outside the grammar",
    "no_speech": "words with no speech were left out; guard.no_speech=false turns that check off",
}


def command(config: configured.Config, *files: str) -> None:
    """Write a line of text for each segment. A terminal also shows the partial text, dimmed."""
    check_choice("format", config["format"], ("text", "json"))
    check_flag("realtime", config["realtime"])
    if len(files) > 1:
        raise InputError("stream takes one file, or - for stdin")
    if files and files[0] != "-":
        if (config["pcm"]["rate"], config["pcm"]["channels"]) != (16_000, 1):
            raise InputError("pcm.rate and pcm.channels describe stdin; a file has its own")
        clip = Utterance(files[0], files[0])
        name, rate, blocks = clip.id, file_rate(clip), read_blocks(clip, _BLOCK_SECONDS)
    elif sys.stdin.isatty():
        raise InputError(f"there is no audio on stdin; {_RAW}")
    else:
        name, rate, channels = "stdin", config["pcm"]["rate"], config["pcm"]["channels"]
        check_integer("pcm.rate", rate, 1000, 1_000_000)
        check_integer("pcm.channels", channels, 1, 64)
        blocks = _pcm_blocks(round(rate * _BLOCK_SECONDS), channels)

    settings = configured.streaming_settings(config)
    recognizer = configured.build_recognizer(config, streams=True, bare_audio=True)
    stream = Streamer(recognizer, settings).open(name, sample_rate=rate)

    def updates() -> Iterator[Update]:
        for block in _paced(blocks, rate) if config["realtime"] else blocks:
            yield from _until_error(stream.feed(block))
        yield from _until_error(stream.finish())

    if config["format"] == "text":
        _show(updates())
    else:
        for update in updates():
            print(
                json.dumps(asdict(update, dict_factory=stored_fields), ensure_ascii=False),
                flush=True,
            )
            _warn(update)


def _until_error(updates: list[Update]) -> Iterator[Update]:
    """Pass the updates on, and then raise the error that has ended the stream, if any."""
    yield from updates
    if updates and updates[-1].error:
        raise InputError(updates[-1].error)


def _warn(update: Update) -> None:
    for flag in update.flags:
        if flag in _WARNINGS:
            gaps = update.gaps if flag == "no_text" else ()
            where = "".join(f", from {start:.1f} to {end:.1f} s" for start, end in gaps)
            log.warning(f"{update.id}: {_WARNINGS[flag]}{where}")


def _pcm_blocks(frames: int, channels: int) -> Iterator[np.ndarray]:
    """Read stdin's raw samples, in mono blocks of so many frames."""
    first = True
    while block := sys.stdin.buffer.read(2 * channels * frames):
        if first and block.startswith(_HEADERS):
            raise InputError(f"stdin holds an audio file with a header; {_RAW}")
        first = False
        whole = len(block) // (2 * channels) * channels  # the last block may end inside a frame
        yield mono(np.frombuffer(block, "<i2", whole).reshape(-1, channels), "stdin")
    if first:
        raise InputError(f"there is no audio on stdin; {_RAW}")


def _paced(blocks: Iterator[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Yield each block no sooner than it would have been played."""
    block_end = time.monotonic()
    for block in blocks:
        block_end += len(block) / rate
        time.sleep(max(block_end - time.monotonic(), 0))
        yield block


def _show(updates: Iterator[Update]) -> None:
    """Write the final words, into a pipe as they come. After an interrupt, write the partial."""
    console = Console(markup=False, emoji=False, highlight=False)
    live = Live(console=console, auto_refresh=False, transient=True)
    line = partial = ""

    def add(text: str, ends: bool) -> None:
        nonlocal line
        longer = join_words([line, text])
        if not live.is_started:
            print(longer[len(line) :], end="\n" if ends and longer else "", flush=True)
        elif ends and longer:
            console.print(longer, soft_wrap=True)
        line = "" if ends else longer

    if console.is_terminal:
        live.start()
    try:
        for update in updates:
            add(update.final.text, ends=bool(update.endpoint))
            partial = update.partial.text
            if update.flags and live.is_started:
                live.update("", refresh=True)  # or the warning would follow the line's text
            _warn(update)
            if live.is_started:
                rest = join_words([line, partial])[len(line) :]
                live.update(Text.assemble(line, (rest, "dim")), refresh=True)
    finally:
        live.update("")
        add(partial, ends=True)
        live.stop()
