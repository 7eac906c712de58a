"""What the graph costs at beam 4: latency with 100 phrases; building and searching 20,000."""

import tracemalloc
from functools import partial

import common
import numpy as np

import asrdecode


def recognizer(model: object, phrases: list[str]) -> "asrdecode.Recognizer":
    graph = asrdecode.HotwordGraph(phrases, per_utterance=False)
    return asrdecode.Recognizer(model, scorers={"hotwords": graph})


def main() -> None:
    given = common.arguments(__doc__, ["parakeet", "wav2vec2", "whisper"])
    many = common.long_list(given.data)
    common.print_head(
        "Model", "Latency, 100", "Build s, 20,000", "Peak MB, 20,000", "Search, 20,000 to 100"
    )
    for name in given.models:
        model = common.load(name)
        utterances = common.read(given.data, "librispeech")[::8]
        said = dict.fromkeys(word for each in utterances for word in each.rare_words)
        plain, short = asrdecode.Recognizer(model), recognizer(model, [*said, *many[::-1]][:100])
        before, after = np.median(common.latencies(plain, short, utterances), 0)

        long, build_s = common.timed(recognizer, model, many)
        tracemalloc.start()  # it sees NumPy's arrays, and the tensors are views of those
        recognizer(model, many)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

        search = partial(common.decode, batches=list(plain.encode(utterances)))
        turns = [[common.timed(search, each)[1] for each in (short, long)] for _ in range(3)]
        few_s, many_s = np.min(turns, 0)
        common.print_row(name, f"{after / before - 1:+.1%}", build_s, peak >> 20, many_s / few_s)


if __name__ == "__main__":
    main()
