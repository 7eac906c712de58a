"""Word times against TIMIT's, on the four speakers that no bias was measured on."""

import argparse
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

import asrdecode
from asrdecode.text.normalizers import basic

TUNED = 40
MODELS = "facebook/wav2vec2-base-960h", "openai/whisper-base", "nvidia/parakeet-tdt-0.6b-v3"


def errors(clip: asrdecode.Utterance, result: asrdecode.Result) -> list[tuple[float, float]]:
    """The milliseconds by which the start and the end of each word that is right come late."""
    said, written = clip.fields["words"], result.words
    steps = Levenshtein.opcodes(
        [basic(word["word"]) for word in said], [basic(word.text) for word in written]
    )
    return [
        (1000 * (ours.start - true["start"]), 1000 * (ours.end - true["end"]))
        for block in steps.as_matching_blocks()
        for true, ours in zip(said[block.a :], written[block.b :][: block.size], strict=False)
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.word_times", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder as in docs/reproducing.md")
    clips = [*asrdecode.read_manifest(parser.parse_args().data / "timit/manifest.jsonl")][TUNED:]
    print("Model", "Times of", "Starts, mean", "Median, signed", "Ends, mean", "Median", sep=" | ")
    for name in MODELS:
        recognizer = asrdecode.Recognizer(asrdecode.cached(asrdecode.load_model(name)))
        aligned = [asrdecode.align_transcript(recognizer, clip, str(clip.text)) for clip in clips]
        for label, results in ("decoding", recognizer.transcribe_all(clips)), ("align", aligned):
            late = np.concatenate(list(filter(None, map(errors, clips, results)))).T
            cells = (f"{ms:.0f}" for side in late for ms in (np.abs(side).mean(), np.median(side)))
            print(name, label, *cells, sep=" | ")


if __name__ == "__main__":
    main()
