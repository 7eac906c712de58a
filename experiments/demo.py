"""A trial of the whole study in a minute or two, on the demo clips. Its figures mean nothing."""

import itertools
import string
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import soundfile

from asrdecode import Utterance, build_lm, read_manifest

from .questions import Grid
from .sets import UNFAMILIAR, write_manifest

_SMALLER = {
    "canary": "whisper_tiny",
    "whisper_base": "whisper_tiny",
    "whisper_small": "whisper_tiny",
    "parakeet_tdt": "wav2vec2",
    "parakeet_ctc": "wav2vec2",
}


def write_data(folder: Path) -> Path:
    clips = list(read_manifest(str(files("asrdecode.demo") / "manifest.jsonl")))
    (folder / "text").mkdir(parents=True, exist_ok=True)
    hiss = np.random.default_rng(0).normal(0, 0.01, 16_000)
    soundfile.write(folder / "hiss.wav", hiss, 16_000)
    for name, rows in {
        "readers": clips[1:3],
        "librispeech": clips[1:3],
        "earnings": clips[:2],
        "calls": clips[:1],
        "chapters": clips[1:3],
        "orders": clips[:1],
        "an4": [replace(clips[0], text="one two")],
        "fleurs": clips[3:4],
        "repeats": [replace(clips[9], hotwords=())],
        "nonspeech": [Utterance("hiss", folder / "hiss.wav", text="", lang="en")],
        **dict.fromkeys(UNFAMILIAR, clips[:2]),
    }.items():
        write_manifest(folder / name / "manifest.jsonl", rows)
    words = itertools.islice(itertools.permutations(string.ascii_lowercase, 5), 0, 2_000_000, 100)
    (folder / "text/rare_words.txt").write_text("\n".join(map("".join, words)))
    (folder / "text/earnings.txt").write_text("\n".join(str(clip.text) for clip in clips[2:]))
    build_lm(folder / "text/earnings.txt", folder / "lm/earnings.3gram.arpa.gz")
    return folder


def shrink(grid: Grid) -> None:
    """To small models, and the last value of each other key but the set."""
    for key in grid.keys() - {"model", "set"}:
        grid[key] = grid[key][-1:]
    for key in grid.keys() & {"model", "second_pass.model"}:
        grid[key] = [_SMALLER.get(name, name) for name in grid[key]]
    if grid.keys() & {"joint", "ensemble.models"}:  # whose second model is wav2vec2
        grid["model"] = ["whisper_tiny"]
