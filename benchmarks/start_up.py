"""A second `asrdecode transcribe` of a 5 s clip from the shell, beside the peers' own processes.

It has the sides and the converted checkpoints of `end_to_end.py`, but no LM.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import common
import end_to_end
import numpy as np
import peers
import soundfile

CHOICES, SECONDS = {"parakeet": "parakeet_tdt", "whisper": "whisper_base"}, 5
_RUN_PEER = "import pickle, sys; print(pickle.load(sys.stdin.buffer)()(sys.argv[1:]))"


def process(*arguments: object, path: Path, stdin: bytes = b"") -> Callable[[], object]:
    """Give what runs Python on these arguments, with `path` first on its import path."""
    environment = os.environ | {"PYTHONPATH": str(path)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # a second run has its bytecode
    command = [sys.executable, *map(str, arguments)]
    return partial(
        subprocess.run, command, input=stdin, env=environment, capture_output=True, check=True
    )


def main() -> None:
    options = end_to_end.parser(__doc__, list(CHOICES)).parse_args()
    here, program = Path(__file__).parent, Path(sys.executable).with_name("asrdecode")
    chapter = common.samples(common.read(options.data, "chapters")[0])
    common.print_head("Model", "Side", "Seconds", "To ours")
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(
            clip := Path(folder, "clip.wav"), chapter[: SECONDS * peers.RATE], peers.RATE
        )
        for name in options.models:
            ours = partial(process, program, "transcribe", clip, f"model={CHOICES[name]}")
            sides = {"asrdecode": ours(path=here.parent)}
            if options.also:
                sides[f"asrdecode in {options.also.name}"] = ours(path=options.also)
            for side, make in end_to_end.peer_sides(name, options).items():
                sides[side] = process("-c", _RUN_PEER, clip, path=here, stdin=pickle.dumps(make))
            seconds = common.interleaved(list(sides.values()), 1 + options.turns)[1][1:]
            for side, times in zip(sides, seconds.T, strict=True):
                common.print_row(name, side, np.median(times), common.ratio(times, seconds[:, 0]))


if __name__ == "__main__":
    main()
