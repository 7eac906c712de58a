"""A 20-point Parakeet hotword sweep from a cold cache, against one run. Both are whole commands."""

import subprocess
import sys
import tempfile
from pathlib import Path

import common

import asrdecode


def main() -> None:
    manifest = common.arguments(__doc__).data / "librispeech" / "manifest.jsonl"
    common.load("parakeet")  # so that no command pays for the download
    common.load.cache_clear()
    with tempfile.TemporaryDirectory() as folder:

        def seconds(name: str, *settings: str) -> float:
            command = [Path(sys.executable).with_name("asrdecode"), "run", *settings]
            command += [f"data.path={manifest}", f"output_dir={folder}/{name}"]
            return common.timed(subprocess.check_output, [*command, f"cache_dir={folder}/cache"])[1]

        single = seconds("single", "model=parakeet_tdt", "hotwords=graph", "hotwords.weight=1")
        swept = seconds("sweep", "experiment=hotword_tradeoff")
        runs = asrdecode.load_sweep(f"{folder}/sweep").runs
    common.print_head("Points", "One run s", "Sweep s", "Ratio")
    common.print_row(len(runs), single, swept, swept / single)


if __name__ == "__main__":
    main()
