"""The graph at its default weights on LibriSpeech: each utterance's own list, and one of 20,000."""

from collections import Counter
from collections.abc import Sequence

import common
import numpy as np

import asrdecode


def report(label: str, found: common.EncodedSet, plain: Sequence[str], new: Sequence[str]) -> None:
    speakers = [each.speaker for each in found.utterances]
    [(held_out, _)] = Counter(speakers).most_common(1)  # the defaults are tuned on the others
    for part, rows in ("all", slice(None)), ("held out", np.array(speakers) == held_out):
        cells = []
        for side in "u_", "b_":
            before, after = (found.count(texts, side)[rows] for texts in (plain, new))
            cells.append(f"{common.wer(before):.2f} → {common.wer(after):.2f}")
            cells.append(common.change(after, before, relative=side == "b_"))
        common.print_row(label, part, *cells)


def main() -> None:
    given = common.arguments(__doc__, ["parakeet", "wav2vec2", "whisper"])
    common.print_head("Decoding", "Speakers", "U-WER", "Change", "B-WER", "Change")
    for name in given.models:
        found = common.encode(name, given.data, "librispeech")
        plain, greedy = found.decode(), asrdecode.Greedy()
        report(f"{name}, beam 4", found, plain, found.decode(hotwords=asrdecode.HotwordGraph()))
        graph = asrdecode.HotwordGraph(common.long_list(given.data), per_utterance=False)
        report(f"{name}, beam 4, 20,000", found, plain, found.decode(hotwords=graph))
        biased = found.decode(greedy, hotwords=asrdecode.HotwordGraph())
        report(f"{name}, greedy", found, found.decode(greedy), biased)


if __name__ == "__main__":
    main()
