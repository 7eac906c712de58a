"""What a token n-gram adds to end-to-end time at beam 4, and what a large LM takes to compile."""

import tempfile
from functools import partial
from pathlib import Path

import common
import numpy as np

import asrdecode
from asrdecode.scorers.ngram.loading import load_table


def large_lm(folder: Path) -> None:
    """A 4-gram of random sentences, whose words have Zipf's distribution."""
    text, arpa, size = folder / "random.txt", folder / "large.arpa", 200_000
    shares, path = 1 / np.arange(1, size + 1), arpa.with_suffix(".safetensors")
    words = np.random.default_rng(0).choice(size, (210_000, 20), p=shares / shares.sum())
    np.savetxt(text, words, "w%d")
    count = sum(asrdecode.build_lm(text, arpa, order=4))
    peak, compile_s = common.peak_bytes(partial(asrdecode.compile_lm, arpa, path))
    _, load_s = common.timed(load_table, path)
    common.print_head("N-grams", "Compile s", "Peak bytes each", "Load s", "Bytes each, stored")
    common.print_row(f"{count:,}", compile_s, peak / count, load_s, path.stat().st_size / count)


def main() -> None:
    options = common.arguments(__doc__, ["parakeet", "wav2vec2", "whisper"])
    utterances = common.read(options.data, "earnings")[::5]
    common.print_head("Model", "A clip at a time", "In batches")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            model, path = common.load(name), Path(folder) / f"{name}.arpa"
            asrdecode.build_lm(options.data / "text" / "earnings.txt", path, order=6, model=model)
            plain = asrdecode.Recognizer(model)
            fused = asrdecode.Recognizer(model, scorers={"lm": asrdecode.NgramLM(path)})
            alone = common.latencies(plain, fused, utterances).sum(0)
            batches, encode_s = common.timed(list, plain.encode(utterances))
            work = [partial(common.decode, recognizer, batches) for recognizer in (plain, fused)]
            together = encode_s + common.interleaved(work)[1].min(0)
            common.print_row(name, *(f"{new / old - 1:+.1%}" for old, new in (alone, together)))
        large_lm(Path(folder))


if __name__ == "__main__":
    main()
