"""Errors on long talk, on recordings that no default was tuned on."""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import common
import numpy as np
import soundfile

import asrdecode
from asrdecode import Beam, Greedy, Utterance
from asrdecode.metrics.accuracy import ERRORS, Accuracy

Decode = Callable[[Sequence[Utterance]], list[str]]
TUNED_TURNS, TUNED_SECONDS, TUNED_CHAPTERS = 56, 457.16, 2
UNCUT = asrdecode.VadSegments(recuts=0)


def held_out(data: Path, folder: Path) -> dict[str, list[Utterance]]:
    clips, turns = common.read(data, "earnings")[TUNED_TURNS:], []
    for first in range(0, len(clips), 8):
        own, path = clips[first : first + 8], folder / f"{first}.flac"
        soundfile.write(path, np.concatenate([common.samples(x) for x in own]), 16_000)
        turns.append(Utterance(path.stem, path, text=" ".join(x.text for x in own), lang="en"))
    [call] = common.read(data, "calls")
    row = json.loads((data / "calls" / "manifest.jsonl").read_text(encoding="utf-8"))
    late = [each for each in row["segments"] if each["end"] > TUNED_SECONDS]
    text, seconds = " ".join(each["text"] for each in late), late[-1]["end"] - TUNED_SECONDS
    return {
        "turns": turns,
        "call": [replace(call, offset=TUNED_SECONDS, duration=round(seconds, 3), text=text)],
        "chapters": common.read(data, "chapters")[TUNED_CHAPTERS:],
        "nonspeech": common.read(data, "nonspeech"),
    }


def offline(model: Any, search: Any = None, **settings: Any) -> Decode:
    recognizer = asrdecode.Recognizer(model, search, guard=asrdecode.AudioGuard(), **settings)
    return lambda clips: [result.text for result in recognizer.transcribe_all(clips)]


def streamed(model: Any, search: Any, **settings: Any) -> Decode:
    def decode(clips: Sequence[Utterance]) -> list[str]:
        recognizer = asrdecode.Recognizer(model, search)
        streamer = asrdecode.Streamer(recognizer, asrdecode.Streaming(**settings))
        audio = {streamer.open(clip.id): common.samples(clip) for clip in clips}
        updates = streamer.feed(audio, finish=list(audio))
        return [" ".join(x.final.text for x in updates if x.id == clip.id) for clip in clips]

    return decode


def openai_whisper(name: str) -> Decode:
    from openai_reference import as_reference

    network = as_reference(asrdecode.load_model(common.MODELS[name], device="cpu"))
    settings = {"language": "en", "fp16": False}
    return lambda clips: [network.transcribe(common.samples(x), **settings)["text"] for x in clips]


def pieces(name: str, model: Any, data: Path) -> Iterator[tuple[str, Decode]]:
    yield "default", offline(model)
    if model.frame_synchronous:
        yield "greedy", offline(model, Greedy())
        yield "greedy, `recuts=0`", offline(model, Greedy(), long_audio=UNCUT)
        plain = Beam(merge="max", speech_bonus=0)
        yield "`merge=max speech_bonus=0 recuts=0`", offline(model, plain, long_audio=UNCUT)
        return
    yield "`recuts=0`", offline(model, long_audio=UNCUT)
    stamps = asrdecode.cached(asrdecode.load_model(common.MODELS[name], timestamps=True))
    yield "`recuts=0 timestamps=true`", offline(stamps, long_audio=UNCUT)
    yield "`sequential`", offline(model, long_audio=asrdecode.SequentialWindows())
    yield "openai-whisper", openai_whisper(name)


def widths(name: str, model: Any, data: Path) -> Iterator[tuple[str, Decode]]:
    names = asrdecode.HotwordGraph(common.read(data, "chapters")[0].hotwords)
    lm = asrdecode.NgramLM(data / "lm" / "earnings.3gram.arpa.gz")
    for search in Greedy(), Beam(), Beam(beam_size=16), Beam(beam_size=64):
        for label, scorers in ("", {}), (", hotwords", {"x": names}), (", LM", {"x": lm}):
            yield f"beam {search.beam_size}{label}", offline(model, search, scorers=scorers)


def streams(name: str, model: Any, data: Path) -> Iterator[tuple[str, Decode]]:
    yield "streamed", streamed(model, Beam())
    yield "streamed, greedy", streamed(model, Greedy())
    plain = Beam(merge="max", speech_bonus=0)
    yield "streamed, flat bonus", streamed(model, plain, token_bonus=0.5)


def errors(clips: Sequence[Utterance], texts: Sequence[str]) -> str:
    """The WER with its substitutions, deletions and insertions, or the words on non-speech."""
    accuracy = Accuracy("english")
    for clip, text in zip(clips, texts, strict=True):
        accuracy.include(accuracy.count(clip.text, text), None)
    found = accuracy.metrics()
    if found["wer"] is None:
        return str(found["insertions"])
    loops = f", {found['loops']} looped" * bool(found["loops"])
    return f"{found['wer']:.1f} ({', '.join(str(found[name]) for name in ERRORS)}){loops}"


def main() -> None:
    tables = {table.__name__: table for table in (pieces, widths, streams)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sets that docs/reproducing.md lists")
    parser.add_argument("table", choices=tables)
    parser.add_argument("model", choices=common.MODELS)
    parser.add_argument("sets", nargs="+", choices=("turns", "call", "chapters", "nonspeech"))
    options = parser.parse_args()
    model = asrdecode.cached(common.load(options.model))
    with tempfile.TemporaryDirectory() as folder:
        sets = held_out(options.data, Path(folder))
        common.print_head("Decoding", *options.sets)
        for label, decode in tables[options.table](options.model, model, options.data):
            common.print_row(label, *(errors(sets[x], decode(sets[x])) for x in options.sets))


if __name__ == "__main__":
    main()
