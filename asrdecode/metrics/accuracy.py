"""Error counts summed over a set, and the rates that follow from them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from asrdecode.metrics.alignment import Pair, align
from asrdecode.metrics.meetings import MEETING_RATES, meeting_errors
from asrdecode.metrics.phrases import PhraseSet, phrase_counts
from asrdecode.metrics.sclite import Alignment, sclite_alignment
from asrdecode.metrics.words import (
    aligned_errors,
    aligned_texts,
    biased_errors,
    character_errors,
    has_loop,
    word_errors,
)
from asrdecode.text.folding import has_turkish_case, with_turkish_case
from asrdecode.text.normalizers import Normalizer, basic, get_normalizer, rules_of
from asrdecode.text.scripts import units

Metrics = dict[str, float | int | str | None]

ERRORS = ("substitutions", "deletions", "insertions")
ROW_COUNTS = (*ERRORS, "reference_words")  # keys of a stored row itself; others are in its `counts`
HIGHER_IS_BETTER = (
    "hotword_recall",
    "hotword_precision",
    "hotword_f1",
    "hotwords_found",
    "hotwords_gained",
    "rtfx",
    "confidence_auc",
    "confidence_nce",
)
_WORD_COUNTS = [side + name for side in ("", "u_", "b_") for name in ROW_COUNTS]
_HOTWORD_COUNTS = [
    "hotwords_said",
    "hotwords_found",
    "hotword_false_insertions",
    "hotwords_gained",
    "hotwords_lost",
]


class Accuracy:
    """Counts each utterance's errors, and sums them. `phrases` are listed for all utterances."""

    def __init__(self, normalizer: str = "basic", phrases: Iterable[str] = ()) -> None:
        self.normalizer, self.normalize = normalizer, get_normalizer(normalizer)
        # Utterances' lists are long, and are drawn from one pool.
        self.phrase = lru_cache(2**16)(lambda text: tuple(units(self.normalize(text))))
        self.listed = PhraseSet(map(self.phrase, phrases))
        self.counts: Counter[str] = Counter()
        self.nonspeech_minutes = 0.0

    def include(self, counts: Mapping[str, int], seconds: float | None) -> None:
        self.counts.update(counts)
        if "nonspeech_words" in counts and seconds:
            self.nonspeech_minutes += seconds / 60

    def count(
        self,
        reference: str | None,
        hypothesis: str,
        *,
        seconds: float | None = None,
        rare_words: Iterable[str] | None = None,
        phrases: Sequence[str] = (),
        baseline: str | None = None,
        others: Iterable[str] | None = None,
        lang: str | None = None,
        pairs: Sequence[Pair] | None = None,
    ) -> Mapping[str, int]:
        """Count one utterance's errors. Without a reference, only loops count.

        `others` are the rest of an n-best list, and `phrases` the utterance's own hotwords. `pairs`
        are an alignment to count, in place of the one with the fewest edits.
        """
        normalize = self._rules(reference, hypothesis, lang)
        compounds = self.normalizer == "leaderboard"
        if normalize is _turkish:
            phrases = [*map(with_turkish_case, phrases)]
        written = normalize(hypothesis)
        counts = {"utterances": 1, "loops": int(has_loop(units(written)))}
        if reference is not None:
            counts["scored"] = 1
            if pairs is None:
                said = normalize(reference)
                counts.update(word_errors(said, written, compounds))
            else:
                said, written = aligned_texts(pairs)
                counts.update(aligned_errors(pairs))
            counts.update(character_errors(said, written))
            if rare_words is not None:
                rare = {word for entry in rare_words for word in normalize(entry).split()}
                counts.update(biased_errors(said, written, rare))
            if phrases or self.listed.phrases:
                before = None if baseline is None else normalize(baseline)
                row_list = self._phrase_set(phrases, f"{said} {written}")
                counts.update(phrase_counts([self.listed, row_list], said, written, before))
            if not said and seconds:
                counts["nonspeech_words"] = len(units(written))
            if others is not None:
                errors = (
                    word_errors(said, normalize(text), compounds) for text in (hypothesis, *others)
                )
                counts["oracle_errors"] = min(
                    sum(kinds[name] for name in ERRORS) for kinds in errors
                )
        return counts

    def count_row(self, row: Mapping[str, Any]) -> Mapping[str, int]:
        """Count a stored row's errors again. It does not hold its hotwords, so those are left."""
        alignment = self.as_sclite(row)
        counts = self.count(
            row["text"],
            row["pred_text"],
            seconds=None if row["error"] else row["duration"],
            rare_words=row.get("rare_words"),
            others=[other["text"] for other in row["nbest"]] if "nbest" in row else None,
            lang=_language(row),
            pairs=alignment.pairs if alignment else None,
        )
        return {**counts, **self.count_turns(row)}

    def count_turns(self, row: Mapping[str, Any]) -> Mapping[str, int]:
        """Count a row's errors for ORC-WER and MIMO-WER, if it has speakers' `segments`."""
        if "segments" not in row or row["text"] is None:
            return {}
        return meeting_errors(row, self.row_rules(row))

    def as_sclite(self, row: Mapping[str, Any]) -> Alignment | None:
        """Align a row as sclite does, if it came from sclite's formats."""
        has_syntax = row.get("sclite") or "marked_pred_text" in row
        # The leaderboard has its own way to count, which can do without sclite's for plain texts.
        if has_syntax or "sclite" in row and self.normalizer != "leaderboard":
            return sclite_alignment(row, self.row_rules(row))
        return None

    def pairs(self, row: Mapping[str, Any]) -> list[Pair]:
        """Align a stored row's normalised words."""
        if alignment := self.as_sclite(row):
            return alignment.pairs
        normalize = self.row_rules(row)
        words = (units(normalize(row[key])) for key in ("text", "pred_text"))
        return [Pair(said, written, said == written) for said, written in align(*words)]

    def row_rules(self, row: Mapping[str, Any]) -> Normalizer:
        return self._rules(row["text"], row["pred_text"], _language(row))

    def _rules(self, reference: str | None, hypothesis: str, lang: str | None) -> Normalizer:
        """Give the normaliser, which for Turkish has that language's capitals."""
        turkish = has_turkish_case(lang, f"{reference}{hypothesis}")
        return _turkish if turkish and self.normalizer == "basic" else self.normalize

    def _phrase_set(self, phrases: Sequence[str], text: str) -> PhraseSet:
        """Normalise an utterance's list. One of single words, as published, takes one call."""
        if self.normalizer in ("basic", "none"):  # the others' rules join words
            words = units(self.normalize(" ".join(phrases)))
            if len(words) == len(phrases):
                return PhraseSet(zip(set(units(text)).intersection(words)))
        return PhraseSet(map(self.phrase, phrases))

    def metrics(self) -> Metrics:
        """Give the rates in percent. One that has nothing to be measured on is None."""
        counts = self.counts

        def error_rate(side: str) -> float | None:
            errors = sum(counts[side + name] for name in ERRORS)
            return _percent(errors, counts[f"{side}reference_words"])

        def meeting_rate(name: str) -> float | None:
            words = 0 if counts[f"{name}_skipped"] else counts["turn_words"]
            return _percent(counts[f"{name}_errors"], words)

        minutes, words = self.nonspeech_minutes, counts["reference_words"]
        oracle_words = words if "oracle_errors" in counts else 0
        return {
            "normalizer": self.normalizer,
            "scoring_rules": rules_of(self.normalizer),
            "wer": error_rate(""),
            "cer": _percent(counts["character_errors"], counts["reference_characters"]),
            "u_wer": error_rate("u_"),
            "b_wer": error_rate("b_"),
            "oracle_wer": _percent(counts["oracle_errors"], oracle_words),
            **{f"{name}_wer": meeting_rate(name) for name in MEETING_RATES},
            **{name: counts[name] for name in (*_WORD_COUNTS, "utterances", "scored", "loops")},
            "insertion_rate": _percent(counts["insertions"], words),
            "nonspeech_words_per_minute": counts["nonspeech_words"] / minutes if minutes else None,
            **self._hotword_metrics(),
        }

    def _hotword_metrics(self) -> Metrics:
        counts = self.counts
        written = counts["hotwords_written"]
        right = written - counts["hotword_false_insertions"]
        precision = _percent(right, written)
        recall = _percent(counts["hotwords_found"], counts["hotwords_said"])
        if precision and recall:
            f_score: float | None = 2 * precision * recall / (precision + recall)
        else:
            f_score = None if precision is None and recall is None else 0.0
        return {
            "hotword_precision": precision,
            "hotword_recall": recall,
            "hotword_f1": f_score,
            **{name: counts.get(name) for name in _HOTWORD_COUNTS},
        }


def other_counts(counts: Mapping[str, int]) -> dict[str, int]:
    """Give what a stored row keeps as its `counts`: all that its own keys do not tell."""
    implied = ("utterances", "scored", *ROW_COUNTS)
    return {name: count for name, count in counts.items() if name not in implied}


def row_counts(row: Mapping[str, Any]) -> dict[str, int]:
    """Give back all that was counted for a stored row."""
    words = {name: row[name] for name in ROW_COUNTS if row[name] is not None}
    return {"utterances": 1, "scored": int(bool(words)), **words, **row["counts"]}


def _language(row: Mapping[str, Any]) -> str | None:
    return row.get("target_lang", row.get("lang"))


def _turkish(text: str) -> str:
    return basic(with_turkish_case(text))


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
