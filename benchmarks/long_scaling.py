"""Time and peak memory for six minutes of audio and for ten copies of them, each in a process."""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import common
import numpy as np
import soundfile

import asrdecode


def measure(model: str, path: Path, warm_up: np.ndarray) -> tuple[float, float, int]:
    recognizer = asrdecode.Recognizer(common.load(model), asrdecode.Greedy(), language="en")
    recognizer.transcribe(warm_up)
    result, seconds = common.timed(recognizer.transcribe, path)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, len(result.words)


def main() -> None:
    options = common.arguments(__doc__, ["whisper", "parakeet"])
    clips = common.read(options.data, "librispeech")
    six_minutes = np.concatenate([common.samples(clip) for clip in clips])[: 360 * 16_000]
    common.print_head("Model", "Minutes", "Seconds", "Peak GiB", "Words")
    with tempfile.TemporaryDirectory() as folder:
        for copies in 1, 10:
            with soundfile.SoundFile(Path(folder, f"{copies}.flac"), "w", 16_000, 1) as file:
                for _ in range(copies):
                    file.write(six_minutes)
        for model in options.models:
            for copies in 1, 10:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    path = Path(folder, f"{copies}.flac")
                    figures = pool.submit(measure, model, path, six_minutes[:32_000]).result()
                common.print_row(model, 6 * copies, *figures)


if __name__ == "__main__":
    main()
