"""The default guard against none: on non-speech, on true repeats and on ordinary speech."""

import re
from pathlib import Path

import common

import asrdecode

DIGITS = {"6": " six ", "9": " nine "}


def both(encoded: common.EncodedSet, search: object) -> "list[list[asrdecode.Result]]":
    guards = None, asrdecode.AudioGuard()
    recognizers = (asrdecode.Recognizer(encoded.model, search, guard=guard) for guard in guards)
    return [common.results(each, encoded.batches) for each in recognizers]


def spoken(text: str) -> list[str]:
    """Whisper writes these words as digits, often with no space between them."""
    return re.findall(r"\w+", text.lower().translate(str.maketrans(DIGITS)))


def repeats(model: str, data: Path) -> None:
    encoded = common.encode(model, data, "repeats")
    said = [clip.text.split() for clip in encoded.utterances]
    common.print_head("Search", "Guard", "Runaways", "Right", "Made wrong")
    for search in asrdecode.Greedy(), asrdecode.Beam():
        right_before = None
        guards = {"none": None, "tail": asrdecode.TailGuard(), "default": asrdecode.AudioGuard()}
        for name, guard in guards.items():
            recognizer = asrdecode.Recognizer(encoded.model, search, guard=guard)
            pairs = list(
                zip(map(spoken, common.decode(recognizer, encoded.batches)), said, strict=True)
            )
            right = {at for at, (written, words) in enumerate(pairs) if written == words}
            right_before = right if right_before is None else right_before
            common.print_row(
                type(search).__name__,
                name,
                sum(len(written) > 2 * len(words) for written, words in pairs),
                len(right),
                len(right_before - right),
            )


def main() -> None:
    options = common.arguments(__doc__, ["whisper"])
    for model in options.models:
        repeats(model, options.data)
        common.print_head("Set", "Clips", "With words, none", "With words, default", "Changed")
        for name in "nonspeech", "terms", "earnings", "librispeech", "fleurs":
            if name == "fleurs":
                short = [clip for clip in common.read(options.data, name) if clip.duration <= 30]
                encoded = common.encode_clips(model, short)
            else:
                encoded = common.encode(model, options.data, name)
            plain, guarded = both(encoded, asrdecode.Beam())
            changed = [(x, y) for x, y in zip(plain, guarded, strict=True) if x.nbest != y.nbest]
            worded = (sum(bool(spoken(x.text)) for x in each) for each in (plain, guarded))
            common.print_row(name, len(plain), *worded, len(changed))
            for before, after in changed if name != "nonspeech" else ():
                print(f"  {before.id} {after.flags}: {before.text[:200]!r} -> {after.text[:200]!r}")


if __name__ == "__main__":
    main()
