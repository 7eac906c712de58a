"""Time and peak memory for adapting to one speaker's clips and to ten copies, each in a process."""

import json
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import common

import asrdecode


def measure(model: str, manifest: Path) -> tuple[float, float, float]:
    policies = [asrdecode.EntropyMinimization()]
    recognizer = asrdecode.Recognizer(common.load(model), retries=policies, group_by="speaker")
    metrics = asrdecode.run(recognizer, manifest, manifest.with_suffix("") / model).metrics
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return metrics["audio_s"], metrics["encode_s"] + metrics["search_s"], peak


def main() -> None:
    options = common.arguments(__doc__, ["wav2vec2"])
    clips = common.read(options.data, "learners")[:4]
    common.print_head("Model", "Clips", "Audio, s", "Seconds", "Peak GiB")
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            for copies in 1, 10:
                rows = [
                    {"id": number, "audio_filepath": str(Path(clip.audio).resolve()), "speaker": 1}
                    for number, clip in enumerate(clips * copies)
                ]
                manifest = Path(folder, f"{copies}.jsonl")
                manifest.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    figures = pool.submit(measure, model, manifest).result()
                common.print_row(model, len(rows), *figures)


if __name__ == "__main__":
    main()
