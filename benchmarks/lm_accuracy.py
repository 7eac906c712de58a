"""Each kind of LM at its default weights, which are tuned on the earnings call's first half."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import common

import asrdecode


def written_style(texts: Sequence[str]) -> str:
    """Counts of capitals and of punctuation marks."""
    joined = "".join(texts)
    return f"{sum(map(str.isupper, joined))}, {sum(map(joined.count, '.,?!'))}"


def main() -> None:
    given = common.arguments(__doc__, ["wav2vec2", "parakeet", "whisper"])
    common.print_head(
        "Model", "LM", "WER", "Change", "WER, held out", "Change, held out", "Capitals, marks"
    )
    for name in given.models:
        found = common.encode(name, given.data, "earnings")
        words = asrdecode.NgramLM(given.data / "lm" / "earnings.3gram.arpa.gz")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "tokens.arpa"
            asrdecode.build_lm(given.data / "text/earnings.txt", path, order=6, model=found.model)
            tokens = asrdecode.NgramLM(path)
        fast = {"none": None, "word 3-gram": words, "token 6-gram": tokens}
        neural = {"distilgpt2": asrdecode.NeuralLM("distilbert/distilgpt2")}
        held = slice(len(found.utterances) // 2, None)
        for search, lms in (asrdecode.Beam(), fast | neural), (asrdecode.Greedy(), fast):
            for label, lm in lms.items():
                texts = found.decode(search, **({"lm": lm} if lm else {}))
                counts = found.count(texts)
                if lm is None:
                    plain = counts
                common.print_row(
                    f"{name}, {type(search).__name__.lower()}",
                    label,
                    common.wer(counts),
                    common.change(counts, plain) if lm else "",
                    common.wer(counts[held]),
                    common.change(counts[held], plain[held]) if lm else "",
                    written_style(texts),
                )


if __name__ == "__main__":
    main()
