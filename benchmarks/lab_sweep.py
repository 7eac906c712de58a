"""A 20-point hotword sweep from a cold cache, against one run. Both are whole commands.

The run is the faster of one before the sweep and one after it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import common

import asrdecode

CHOICES = {"parakeet": "parakeet_tdt", "wav2vec2": "wav2vec2"}
UTTERANCES = 70


def measure(model: str, manifest: Path) -> None:
    common.load(model)  # so that no command pays for the download
    common.load.cache_clear()
    with tempfile.TemporaryDirectory() as folder:

        def seconds(name: str, *settings: str) -> float:
            command = [Path(sys.executable).with_name("asrdecode"), "run", *settings]
            command += [f"data.path={manifest}", f"output_dir={folder}/{name}"]
            return common.timed(subprocess.check_output, [*command, f"cache_dir={folder}/cache"])[1]

        settings = f"model={CHOICES[model]}", "hotwords=graph", f"data.limit={UTTERANCES}"
        single = seconds("single", *settings, "hotwords.weight=1")
        weights = ",".join(str(step / 5) for step in range(1, 21))
        swept = seconds("sweep", "-m", *settings, f"hotwords.weight={weights}")
        single = min(single, seconds("again", *settings, "hotwords.weight=1"))
        runs = asrdecode.load_sweep(f"{folder}/sweep").runs
        alone, point = (
            [(row["pred_text"], row["score"]) for row in asrdecode.load_run(run).rows()]
            for run in (f"{folder}/single", runs["folder"][runs["hotwords.weight"] == 1].item())
        )
    common.print_row(model, single, swept, swept / single, alone == point)


def main() -> None:
    options = common.arguments(__doc__, list(CHOICES))
    common.print_head("Model", "One run s", "Sweep s", "Ratio", "Same texts and scores")
    for model in options.models:
        measure(model, options.data / "librispeech" / "manifest.jsonl")


if __name__ == "__main__":
    main()
