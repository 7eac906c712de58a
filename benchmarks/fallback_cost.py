"""The slowest 4-second clip against a healthy one, end to end, one clip at a time."""

import logging
from dataclasses import replace

import common
import numpy as np

import asrdecode

SAMPLES = 4 * 16_000
SETTINGS = {
    "guard=default": {},
    "guard=default fallback=whisper": {"fallback": asrdecode.WhisperFallback()},
    "guard=default fallback=escalate": {"fallback": asrdecode.Escalate()},
    "guard=none fallback=whisper": {"guard": None, "fallback": asrdecode.WhisperFallback()},
    "guard=none": {"guard": None},
}


def four_seconds(clips: "list[asrdecode.Utterance]") -> "list[asrdecode.Utterance]":
    long = [clip for clip in clips if clip.duration >= 4]
    return [replace(clip, audio=common.samples(clip)[:SAMPLES]) for clip in long]


def main() -> None:
    options = common.arguments(__doc__, ["whisper"])
    logging.getLogger("asrdecode").setLevel(logging.ERROR)  # not a warning for each loop
    healthy = four_seconds(common.read(options.data, "librispeech"))[::14]
    hard = [
        *four_seconds(common.read(options.data, "repeats")),
        *four_seconds(common.read(options.data, "nonspeech"))[::4],
        *(common.with_noise(clip, -5, seed) for seed, clip in enumerate(healthy)),
    ]
    print(f"{len(healthy)} healthy clips and {len(hard)} hard ones")
    common.print_head("Model", "Settings", "Healthy s, median", "Slowest s", "Ratio")
    for model in options.models:
        for name, settings in SETTINGS.items():
            recognizer = asrdecode.Recognizer(common.load(model), **settings)

            def seconds(clip: "asrdecode.Utterance", recognizer: object = recognizer) -> float:
                return common.timed(recognizer.transcribe, clip)[1]

            seconds(hard[-1])
            # The slowest get two more turns among the healthy ones, so a stall does not count.
            slowest = sorted(hard, key=seconds)[-2:]
            turns = [[seconds(clip) for clip in (*healthy[half::2], *slowest)] for half in (0, 1)]
            usual = np.median([time for turn in turns for time in turn[:-2]])
            worst = np.min([turn[-2:] for turn in turns], 0).max()
            common.print_row(model, name, usual, worst, worst / usual)


if __name__ == "__main__":
    main()
