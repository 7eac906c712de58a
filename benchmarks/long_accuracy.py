"""The WER of clips that are joined into one recording, against the same clips apart."""

import common
import numpy as np

import asrdecode
from asrdecode.metrics.accuracy import Accuracy


def main() -> None:
    options = common.arguments(__doc__, ["whisper", "parakeet"])
    common.print_head("Model", "Audio", "WER", "Deleted", "Inserted", "Flags")
    for model in options.models:
        encoded = common.encode(model, options.data, "librispeech")
        recording = np.concatenate([common.samples(clip) for clip in encoded.utterances])
        reference = " ".join(clip.text for clip in encoded.utterances)

        def report(
            name: str, results: list, model: str = model, reference: str = reference
        ) -> None:
            accuracy = Accuracy()
            counts = accuracy.count(reference, " ".join(result.text for result in results))
            accuracy.include(counts, None)
            flags = " ".join(sorted({flag for result in results for flag in result.flags}))
            wer = accuracy.metrics()["wer"]
            common.print_row(model, name, wer, counts["deletions"], counts["insertions"], flags)

        settings = {"guard": asrdecode.AudioGuard(), "language": "en"}
        report(
            "apart",
            common.results(asrdecode.Recognizer(encoded.model, **settings), encoded.batches),
        )
        methods = {"vad": asrdecode.VadSegments()}
        if encoded.model.writes_timestamps:
            methods["sequential"] = asrdecode.SequentialWindows()
        for name, method in methods.items():
            recognizer = asrdecode.Recognizer(encoded.model, long_audio=method, **settings)
            report(f"joined, {name}", [recognizer.transcribe(recording)])


if __name__ == "__main__":
    main()
