"""From files to text on a CPU, against onnx-asr, faster-whisper and transformers.

Each side has its own process and the same threads, and they take turns. asrdecode has its guard and
word times on, which no peer has. Needs the `peers` extra, and converts the checkpoints once.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import soundfile

CLIPS, ALONE, RECORDING_SECONDS = 16, 8, 90
Makers = dict[str, Callable[[], peers.Transcriber]]  # by the name of the side
_worker: dict[str, peers.Transcriber] = {}


def ours(
    checkpoint: str, threads: int, lm: Path | None, tree: str | None, **options: str
) -> peers.Transcriber:
    """Our recogniser, or that of the checkout `tree`. Whisper gets the beam that its peer has."""
    if tree:
        sys.path.insert(0, tree)
    import torch

    import asrdecode

    torch.set_num_threads(threads)
    model = asrdecode.load_model(checkpoint, device="cpu", **options)
    recognizer = asrdecode.Recognizer(
        model,
        asrdecode.Beam(beam_size=peers.BEAM) if "whisper" in checkpoint else asrdecode.Beam(),
        scorers={"lm": asrdecode.NgramLM(lm)} if lm else {},
        guard=asrdecode.AudioGuard(),
        language="en",
    )
    return lambda files: [result.text for result in recognizer.transcribe_all(files)]


def own_sides(name: str, options: argparse.Namespace) -> Makers:
    """Give what makes each of our transcribers."""
    import common

    lm = options.converted / name / "books.arpa" if name == "wav2vec2" else None
    if lm and not lm.exists():
        common.asrdecode.build_lm(options.data / "text" / "books.txt", lm)
    own = partial(ours, common.MODELS[name], options.threads, lm)
    makers = {"asrdecode": partial(own, None), "speed=fast": partial(own, None, speed="fast")}
    if options.also:
        makers[f"asrdecode in {options.also.name}"] = partial(own, str(options.also))
    return makers


def peer_sides(name: str, options: argparse.Namespace) -> Makers:
    """Give what makes each peer's transcriber, and convert the checkpoint if that is due."""
    import common

    checkpoint, threads, folder = common.MODELS[name], options.threads, options.converted / name
    if name == "wav2vec2":
        return {"transformers": partial(peers.transformers_ctc, checkpoint, threads)}
    is_parakeet = name == "parakeet"
    if not (folder / "config.json").exists():
        common.apart(
            peers.convert_parakeet if is_parakeet else peers.convert_whisper, checkpoint, folder
        )
    makers: Makers = {}
    for precision in "float32", "int8":
        if is_parakeet:
            rounded = precision if precision == "int8" else None
            makers[f"onnx-asr, {precision}"] = partial(peers.onnx_asr, folder, threads, rounded)
        else:
            make = partial(peers.faster_whisper, folder, threads, precision)
            makers[f"faster-whisper, {precision}"] = make
    return makers


def start(make: Callable[[], peers.Transcriber], file: str) -> None:
    _worker["transcribe"] = make()
    _worker["transcribe"]([file])


def work(calls: Sequence[Sequence[str]]) -> tuple[list[str], float]:
    began = time.perf_counter()
    texts = [text for files in calls for text in _worker["transcribe"](files)]
    return texts, time.perf_counter() - began


def peak_gib() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20


def least_seconds(checkpoint: str, files: Sequence[str], threads: int) -> float:
    """Give the encoder's arithmetic for these files over a float32 product's peak."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    import asrdecode
    from asrdecode.models.layers.linear import product

    torch.set_num_threads(threads)
    rows, weight, best = torch.randn(2048, 1024), torch.randn(4096, 1024), np.inf
    for multiply in [product, torch.nn.functional.linear] * 5:
        began = time.perf_counter()
        multiply(rows, weight)
        best = min(best, time.perf_counter() - began)
    model, lengths = asrdecode.load_model(checkpoint), [soundfile.info(x).frames for x in files]
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.encode([torch.randn(sum(lengths) // len(lengths))])
    return len(files) * counter.get_total_flops() / (2 * rows.numel() * len(weight) / best)


def parser(description: str | None, models: Sequence[str]) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("data", type=Path, help="the folder of sets in docs/reproducing.md")
    options.add_argument("--models", nargs="+", choices=models, default=models)
    options.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options.add_argument("--turns", type=int, default=3)
    options.add_argument("--converted", type=Path, default=Path("outputs", "peers"))
    options.add_argument("--also", type=Path, help="another checkout of asrdecode to time")
    return options


def main() -> None:
    import common

    arguments = parser(__doc__, ["parakeet", "wav2vec2", "whisper", "whisper-small"])
    workloads = ["batch", "alone", "long"]
    arguments.add_argument("--work", nargs="+", choices=workloads, default=workloads)
    options = arguments.parse_args()

    clips = common.read(options.data, "librispeech")[::12][:CLIPS]
    files, chapter = [str(clip.audio) for clip in clips], common.read(options.data, "chapters")[0]
    with tempfile.TemporaryDirectory() as folder:
        recording = str(Path(folder, "recording.flac"))
        soundfile.write(
            recording, common.samples(chapter)[: RECORDING_SECONDS * peers.RATE], peers.RATE
        )
        calls = {
            "batch": [files],
            "alone": [[file] for file in files[:ALONE]],
            "long": [[recording]],
        }
        for name in options.models:
            compare(name, {key: calls[key] for key in options.work}, clips, options)


def compare(name: str, calls: dict[str, Any], clips: Sequence[Any], options: Any) -> None:
    """Print each side's median seconds, and its time over that of our two in the same turn."""
    import common

    checkpoint, files = common.MODELS[name], [str(clip.audio) for clip in clips]
    makers = own_sides(name, options) | peer_sides(name, options)
    limit = common.apart(least_seconds, checkpoint, files, options.threads)
    print(f"\n{name}: at this CPU's float32 peak, the encoder takes {limit:.1f} s for the batch")
    with ExitStack() as stack:
        pools = [stack.enter_context(multiprocessing.get_context("spawn").Pool(1)) for _ in makers]
        for pool, make in zip(pools, makers.values(), strict=True):
            pool.apply(start, (make, files[0]))
        common.print_head(
            "Work", "Side", "Seconds", "To ours", "To speed=fast", "WER", "Peak GiB so far"
        )
        for label, load in calls.items():
            turns = [[pool.apply(work, (load,)) for pool in pools] for _ in range(options.turns)]
            seconds = np.array([[time for _, time in turn] for turn in turns])
            for index, (side, pool) in enumerate(zip(makers, pools, strict=True)):
                counts = common.EncodedSet(None, clips, []).count(turns[0][index][0])
                ratios = (common.ratio(seconds[:, index], seconds[:, own]) for own in (0, 1))
                wer = "" if label == "long" else common.wer(counts)
                median = np.median(seconds[:, index])
                common.print_row(label, side, median, *ratios, wer, pool.apply(peak_gib))


if __name__ == "__main__":
    main()
