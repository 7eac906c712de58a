"""`fallback=escalate` against greedy and beam search: WER and search time, batch by batch."""

import common

import asrdecode


def main() -> None:
    options = common.arguments(__doc__, ["whisper", "parakeet", "wav2vec2"])
    common.print_head("Model", "Search", "WER", "Against beam", "Retried", "Share of beam's time")
    for model in options.models:
        encoded = common.encode(model, options.data, "librispeech")
        recognizers = {
            "beam 4": asrdecode.Recognizer(encoded.model),
            "greedy": asrdecode.Recognizer(encoded.model, asrdecode.Greedy()),
            "escalate": asrdecode.Recognizer(encoded.model, fallback=asrdecode.Escalate()),
        }
        seconds, found = dict.fromkeys(recognizers, 0.0), {name: {} for name in recognizers}
        for batch in encoded.batches:
            for name, recognizer in recognizers.items():
                results, taken = common.timed(recognizer.decode, batch)
                seconds[name] += taken
                found[name].update((result.id, result) for result in results)
        counts = {
            name: encoded.count([results[clip.id].text for clip in encoded.utterances])
            for name, results in found.items()
        }
        for name, results in found.items():
            common.print_row(
                model,
                name,
                common.wer(counts[name]),
                common.change(counts[name], counts["beam 4"]),
                sum("fallback" in result.flags for result in results.values()),
                seconds[name] / seconds["beam 4"],
            )


if __name__ == "__main__":
    main()
