"""What the graph costs at beam 4: latency with 100 phrases; building and searching long lists."""

import random
from functools import partial

import common
import numpy as np

import asrdecode


def recognizer(model: object, phrases: list[str]) -> "asrdecode.Recognizer":
    graph = asrdecode.HotwordGraph(phrases, per_utterance=False)
    return asrdecode.Recognizer(model, scorers={"hotwords": graph})


def full_names(words: list[str], count: int) -> list[str]:
    """Of two words, with a tenth as many first names as there are phrases."""
    draw = random.Random(0)
    first = draw.sample(words, min(count // 10, 5000))
    return list({f"{draw.choice(first)} {draw.choice(words)}".title() for _ in range(count)})


def build_cost(name: str, phrases: list[str]) -> str:
    model = common.load(name)
    recognizer(model, phrases[:1])  # which loads the word frequencies
    peak, seconds = common.rise_during(partial(recognizer, model, phrases))
    return f"{seconds:.1f} s, {peak >> 20:,} MB"


def main() -> None:
    options = common.arguments(__doc__, ["parakeet", "wav2vec2", "whisper"])
    many = common.long_list(options.data)
    pool = (options.data / "text" / "rare_words.txt").read_text(encoding="utf-8").split()
    sizes = "20,000 names", "500,000 names"
    common.print_head("Model", "Median latency, 100", "Mean", "Search, 20,000 to 100", *sizes)
    for name in options.models:
        model = common.load(name)
        utterances = common.read(options.data, "librispeech")[::8]
        said = dict.fromkeys(word for clip in utterances for word in clip.rare_words)
        plain, short = asrdecode.Recognizer(model), recognizer(model, [*said, *many[::-1]][:100])
        seconds = common.latencies(plain, short, utterances)
        medians, means = np.median(seconds, 0), seconds.mean(0)
        added = (f"{after / before - 1:+.1%}" for before, after in (medians, means))

        search = partial(common.decode, batches=list(plain.encode(utterances)))
        lists = short, recognizer(model, many)
        few_s, many_s = np.min([[common.timed(search, x)[1] for x in lists] for _ in range(3)], 0)
        costs = (common.apart(build_cost, name, full_names(pool, x)) for x in (20_000, 500_000))
        common.print_row(name, *added, many_s / few_s, *costs)


if __name__ == "__main__":
    main()
