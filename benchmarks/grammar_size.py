"""Time and peak memory to make a recogniser whose grammar has a list of contacts."""

import random
import resource
import tempfile
from pathlib import Path

import common

import asrdecode


def main() -> None:
    options = common.arguments(__doc__, ["whisper-tiny"])
    words = (options.data / "text" / "rare_words.txt").read_text(encoding="utf-8").split()
    draw = random.Random(0)
    first_names, [clip] = draw.sample(words, 5000), common.read(options.data, "an4")[:1]
    common.print_head("Model", "Contacts", "Seconds to build", "To decode a clip", "Peak GiB")
    for name in options.models:
        model = common.load(name)
        for count in 10_000, 100_000:
            names = (f"{draw.choice(first_names)} {draw.choice(words)}" for _ in range(count))
            with tempfile.TemporaryDirectory() as folder:
                rules = f"public <call> = (call | text) <who>;\n<who> = {' | '.join(names)};"
                (path := Path(folder, "contacts.jsgf")).write_text(rules, encoding="utf-8")
                grammar, to_read = common.timed(lambda file: asrdecode.Grammar(file=file), path)
            recognizer, to_prepare = common.timed(
                lambda *parts: asrdecode.Recognizer(parts[0], grammar=parts[1]), model, grammar
            )
            _, to_decode = common.timed(recognizer.transcribe, clip)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            common.print_row(name, count, to_read + to_prepare, to_decode, peak)


if __name__ == "__main__":
    main()
