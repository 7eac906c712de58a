"""A stored row word by word: each word as it was written and as it was scored."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from asrdecode.metrics.accuracy import Accuracy
from asrdecode.metrics.alignment import GAP, Pair
from asrdecode.metrics.spellings import sources
from asrdecode.text.normalizers import Normalizer
from asrdecode.text.scripts import join_words, units
from asrdecode.text.words import WORD

UNSCORED = "unscored"  # the kind of a word that the normaliser drops, or that has no reference
StoredWord = Mapping[str, Any]


class ScoredWord(NamedTuple):
    """One word of the reference, of the normalised output, or of both."""

    reference: str
    output: str  # as it was scored
    kind: str
    places: range  # of the row's written words that it comes from. A deletion has none


def written_words(row: Mapping[str, Any]) -> Sequence[StoredWord]:
    """Give a row's `words`, or if it has no times, just their texts."""
    return row.get("words") or [{"text": text} for text in WORD.findall(row["pred_text"])]


def scored_words(row: Mapping[str, Any], accuracy: Accuracy) -> Iterator[ScoredWord]:
    """Yield a row's aligned words in order, with the written ones that were not scored."""
    normalize, texts = accuracy.row_rules(row), [word["text"] for word in written_words(row)]
    if row["text"] is None:
        pairs = [Pair(GAP, word, False) for word in units(normalize(row["pred_text"]))]
    else:
        pairs = accuracy.pairs(row)
    outputs = [pair.written for pair in pairs if pair.written]
    remaining, reached = iter(sources(texts, outputs, normalize)), 0

    def dropped(end: int) -> list[ScoredWord]:
        places = range(reached, end)
        return [ScoredWord(GAP, GAP, UNSCORED, range(place, place + 1)) for place in places]

    for pair in pairs:
        places = next(remaining) if pair.written else range(0)
        yield from dropped(places.start)
        kind = UNSCORED if row["text"] is None else pair.kind
        yield ScoredWord(pair.said, pair.written, kind, places)
        reached = max(reached, places.stop)
    yield from dropped(len(texts))


def merged(words: Sequence[StoredWord]) -> StoredWord:
    """Give one word for some that are scored as one. It is as sure as the least sure of them."""
    if len(words) < 2:
        return words[0] if words else {}
    weakest = min(words, key=lambda word: word.get("confidence", 0))
    joined = {**weakest, "text": join_words(word["text"] for word in words)}
    joined.pop("alternatives", None)  # they stand for one of the words alone
    if "start" in weakest:
        joined |= {"start": words[0]["start"], "end": words[-1]["end"]}
    return joined


def normalised_words(row: Mapping[str, Any], normalize: Normalizer) -> list[StoredWord]:
    """Give the words of a row's normalised text, with what is stored of those they come from."""
    words, outputs = written_words(row), units(normalize(row["pred_text"]))
    places = sources([word["text"] for word in words], outputs, normalize)
    return [
        {**merged(words[source.start : source.stop]), "text": output}
        for output, source in zip(outputs, places, strict=True)
    ]


def judged_confidences(row: Mapping[str, Any], accuracy: Accuracy) -> list[tuple[float, bool]]:
    """Give the confidence of each scored word of the output, and whether that word is right.

    An optional word that was left out is right, and its confidence is NaN.
    """
    words = row.get("words", ())
    if row["text"] is None or row["pred_text"] and not words:
        return []
    return [
        (min((words[place]["confidence"] for place in word.places), default=math.nan), is_right)
        for word in scored_words(row, accuracy)
        if (is_right := word.kind == "correct") or word.output and word.places
    ]
