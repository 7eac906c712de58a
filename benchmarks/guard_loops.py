"""Provoke loops, and compare the guards on loops left, words lost and time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import common

import asrdecode

SEARCH = asrdecode.Greedy(max_tokens=224)  # openai-whisper's limit
GUARDS = {
    "none": None,
    "tail": asrdecode.TailGuard(),
    "no_repeat_ngram": asrdecode.NoRepeatNgram(),
    "repetition_penalty": asrdecode.RepetitionPenalty(),
    "default, cut only": asrdecode.AudioGuard(decode_on=False),
    "default": asrdecode.AudioGuard(),
}
WRONG_LANGUAGES = ("pt", "pl", "ko", "tr", "sv")


def provocations(data: Path, models: list[str]) -> Iterator[tuple[str, common.EncodedSet, Any]]:
    fleurs = [clip for clip in common.read(data, "fleurs") if clip.duration < 30]
    if "whisper-tiny" in models:
        noisy = [common.with_noise(clip, 1, 2000 + at) for at, clip in enumerate(fleurs)]
        yield "Whisper tiny, noise", common.encode_clips("whisper-tiny", noisy), {}
        wrong = [replace(x, lang=WRONG_LANGUAGES[at % 5]) for at, x in enumerate(fleurs)]
        yield "Whisper tiny, wrong language", common.encode_clips("whisper-tiny", wrong), {}
    if "canary" in models:
        encoded = common.encode("canary", data, "librispeech", 6)
        for weight in 5, 8:
            yield (
                f"Canary, boost {weight}",
                encoded,
                {"boost": asrdecode.CanaryBoost(weight=weight)},
            )


def main() -> None:
    options = common.arguments(__doc__, ["whisper-tiny", "canary"])
    common.print_head(
        "Set", "Guard", "Loops left", "At the limit", "Right words", "Inserted", "WER", "Search s"
    )
    for name, encoded, scorers in provocations(options.data, options.models):
        for label, guard in GUARDS.items():
            recognizer = asrdecode.Recognizer(encoded.model, SEARCH, scorers=scorers, guard=guard)
            results, seconds = common.timed(common.results, recognizer, encoded.batches)
            texts = [result.text for result in results]
            total = sum(map(Counter, encoded.rows(texts)), Counter())
            right = total["reference_words"] - total["deletions"] - total["substitutions"]
            common.print_row(
                f"{name} ({len(texts)} clips, {total['reference_words']} words)",
                label,
                total["loops"],
                sum("token_limit" in result.flags for result in results),
                right,
                total["insertions"],
                f"{common.wer(encoded.count(texts)):.1f}",
                f"{seconds:.0f}",
            )


if __name__ == "__main__":
    main()
