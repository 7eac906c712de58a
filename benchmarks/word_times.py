"""Word times against TIMIT's, on the four speakers that no bias was measured on."""

import common
import numpy as np
from rapidfuzz.distance import Levenshtein

import asrdecode
from asrdecode.metrics.normalize import basic

TUNED = 40


def errors(clip: asrdecode.Utterance, result: asrdecode.Result) -> list[tuple[float, float]]:
    """The milliseconds by which the start and the end of each word that is right come late."""
    said, written = clip.fields["words"], result.words
    steps = Levenshtein.opcodes([basic(x["word"]) for x in said], [basic(x.text) for x in written])
    return [
        (1000 * (ours.start - true["start"]), 1000 * (ours.end - true["end"]))
        for kind, first, end, own_first, own_end in steps
        if kind == "equal"
        for true, ours in zip(said[first:end], written[own_first:own_end], strict=True)
    ]


def main() -> None:
    given = common.arguments(__doc__, ["wav2vec2", "whisper", "parakeet"])
    clips = common.read(given.data, "timit")[TUNED:]
    common.print_head("Model", "Times of", "Starts, mean", "Median, signed", "Ends, mean", "Median")
    for name in given.models:
        recognizer = asrdecode.Recognizer(asrdecode.cached(common.load(name)))
        aligned = [asrdecode.align_transcript(recognizer, x, x.text) for x in clips]
        for label, results in ("decoding", recognizer.transcribe_all(clips)), ("align", aligned):
            late = np.concatenate([x for x in map(errors, clips, results) if x]).T
            cells = (f"{x:.0f}" for own in late for x in (np.abs(own).mean(), np.median(own)))
            common.print_row(name, label, *cells)


if __name__ == "__main__":
    main()
