"""What real and published lists gain and break, on recordings that no default was tuned on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import common

import asrdecode
from asrdecode.metrics.alignment import GAP, align
from asrdecode.metrics.normalize import basic

TUNED_CHAPTERS, TUNED_READERS = 2, 120


def sets(data: Path) -> dict[str, list[asrdecode.Utterance]]:
    """On the chapters, the words that count as rare are the listed ones."""
    chapters = common.read(data, "chapters")[TUNED_CHAPTERS:]
    return {
        "chapters": [replace(each, rare_words=each.hotwords) for each in chapters],
        "readers": common.read(data, "readers")[TUNED_READERS:],
    }


def broken(clips: Sequence[asrdecode.Utterance], plain: list[str], listed: list[str]) -> list[str]:
    """The words that were right without the list and are wrong with it."""

    def right(clip: asrdecode.Utterance, text: str) -> list[bool]:
        pairs = align(basic(clip.text).split(), basic(text).split())
        return [said == written for said, written in pairs if said != GAP]

    return [
        word
        for clip, old, new in zip(clips, plain, listed, strict=True)
        for word, was, stays in zip(
            basic(clip.text).split(), right(clip, old), right(clip, new), strict=True
        )
        if was and not stays
    ]


def main() -> None:
    given = common.arguments(__doc__, ["parakeet", "wav2vec2", "whisper"])
    common.print_head("Model", "Set", "Decoding", "B-WER", "U-WER", "Broken")
    for name in given.models:
        model = asrdecode.cached(common.load(name))
        twice = asrdecode.HotwordGraph(weight=2 * model.calibrated["hotwords"][1])
        many = asrdecode.HotwordGraph(
            common.long_list(given.data, name="readers"), per_utterance=False
        )
        for title, clips in sets(given.data).items():
            beam, greedy, graph = asrdecode.Beam(), asrdecode.Greedy(), asrdecode.HotwordGraph()
            ways = [("no list", beam, None), ("its list", beam, graph)]
            if title == "chapters":
                ways += [("twice the weight", beam, twice), ("greedy", greedy, None)]
                ways += [("greedy, its list", greedy, graph)]
            else:
                ways += [("20,000", beam, many)]
            found, plain = common.EncodedSet(model, clips, []), []
            for label, search, scorer in ways:
                parts = {
                    "scorers": {"x": scorer} if scorer else {},
                    "guard": asrdecode.AudioGuard(),
                }
                results = asrdecode.Recognizer(model, search, **parts).transcribe_all(clips)
                texts = [result.text for result in results]
                plain = plain if scorer else texts
                counts = (found.count(texts, side).sum(0) for side in ("b_", "u_"))
                rates = (f"{100 * x / y:.2f} ({x} of {y:,})" for x, y in counts)
                common.print_row(name, title, label, *rates, " ".join(broken(clips, plain, texts)))


if __name__ == "__main__":
    main()
