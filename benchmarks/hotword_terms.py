"""Four terms in 8 kHz turns: no list, the prompt, Canary's rule and the graph.

The same list is then given for speech that has none of the terms, and for clips without speech.
"""

import common

import asrdecode

SETS = [("terms", 1), ("librispeech", 6), ("nonspeech", 1)]  # with the step between rows


def main() -> None:
    given = common.arguments(__doc__, ["canary"])
    file = given.data / "terms" / "hotwords.txt"
    listed = {"file": file, "per_utterance": False}
    terms = [phrase.written for phrase in asrdecode.HotwordLists(file=file).shared]
    greedy, beam = asrdecode.Greedy(), asrdecode.Beam()
    methods = {
        "no list, greedy": (greedy, {}, None),
        "no list, beam 4": (beam, {}, None),
        "prompt, greedy": (greedy, {}, asrdecode.HotwordPrompt(**listed)),
        "Canary's rule, greedy": (greedy, {"hotwords": asrdecode.CanaryBoost(**listed)}, None),
        "graph, greedy": (greedy, {"hotwords": asrdecode.HotwordGraph(**listed)}, None),
        "graph, beam 4": (beam, {"hotwords": asrdecode.HotwordGraph(**listed)}, None),
    }
    for name in given.models:
        sets = [common.encode(name, given.data, *each) for each in SETS]
        common.print_head(
            name, "Terms read", "Inserted: terms", "other speech", "non-speech", "Loops", "Empty"
        )
        for label, (search, scorers, context) in methods.items():
            rows, empty = [], 0
            for found in sets:
                recognizer = asrdecode.Recognizer(
                    found.model, search, scorers=scorers, context=context
                )
                texts = common.decode(recognizer, found.batches)
                rows.append(found.rows(texts, terms))
                pairs = zip(found.utterances, texts, strict=True)
                empty += sum(bool(each.text) and not text for each, text in pairs)
            common.print_row(
                label,
                sum(row["hotwords_found"] for row in rows[0]),
                *(sum(row["hotword_false_insertions"] for row in each) for each in rows),
                sum(row["loops"] for each in rows for row in each),
                empty,
            )


if __name__ == "__main__":
    main()
