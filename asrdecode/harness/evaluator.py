"""Comparing transcripts with references, hotword lists and a baseline."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, first_few
from asrdecode.data.transcripts import read_hypotheses
from asrdecode.data.utterance import Utterance
from asrdecode.harness.folder import HYPOTHESES
from asrdecode.metrics.accuracy import ROW_COUNTS, Accuracy, other_counts
from asrdecode.metrics.meetings import speaker_turns
from asrdecode.scorers.hotwords.lists import HotwordLists, written_forms

_KEPT_DETAILS = ("marked_pred_text", "pred_segments")


def hypothesis_file(path: str | Path) -> Path:
    """Give a file's path, or for a run's folder that of its hypotheses."""
    return Path(path) / HYPOTHESES if Path(path).is_dir() else Path(path)


class Evaluator:
    """Scores each utterance's text, and makes its row.

    `references` is the file that the utterances come from, if that decides how a baseline is read.
    """

    def __init__(
        self,
        normalizer: str,
        hotwords: HotwordLists | None = None,
        baseline: str | Path | None = None,
        references: Path | None = None,
    ) -> None:
        self.hotwords = hotwords or HotwordLists()
        self.accuracy = Accuracy(normalizer, (phrase.written for phrase in self.hotwords.shared))
        rows = read_hypotheses(hypothesis_file(baseline), None, references) if baseline else ()
        self.baseline_path = baseline
        self.baseline = {row.id: None if stored_error(row) else row.text or "" for row in rows}

    def check_baseline(self, ids: Iterable[str]) -> None:
        if self.baseline and (missing := [name for name in ids if name not in self.baseline]):
            raise InputError(
                f"the baseline {self.baseline_path} has no row for {first_few(missing)}"
            )

    def row(
        self,
        utterance: Utterance,
        text: str,
        seconds: float | None,
        error: str | None,
        others: Sequence[str] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Give an utterance's row of hypotheses.jsonl.

        `others` are the rest of its n-best list. `details` are what a file of hypotheses has
        beside the text: `marked_pred_text`, `timed_tokens`, `words` or `pred_segments`.
        """
        audio, details = utterance.audio, details or {}
        known = {
            key: getattr(utterance, key)
            for key in ("offset", "channel", "lang", "target_lang", "speaker", "rare_words")
        }
        sclite = utterance.fields.get("sclite")
        known["sclite"] = sclite if isinstance(sclite, dict) else None
        known["segments"] = speaker_turns(utterance.fields.get("segments"))
        row = {
            "id": utterance.id,
            "audio_filepath": str(Path(audio).absolute()) if isinstance(audio, Path) else None,
            "duration": seconds,
            **{key: value for key, value in known.items() if value is not None},
            **({"fields": fields} if (fields := _plain_fields(utterance)) else {}),
            "text": utterance.text,
            "pred_text": text,
            **{key: details[key] for key in _KEPT_DETAILS if details.get(key)},
            "time": None,
            "flags": [],
            "error": error,
        }
        alignment = self.accuracy.as_sclite(row)
        words = details.get("timed_tokens", ())
        if alignment and "marked_pred_text" in row:
            row["pred_text"] = " ".join(token.text for token in alignment.tokens)
            words = words and [words[token.place] for token in alignment.tokens]
        if words and all(word["confidence"] is not None for word in words):
            row["words"] = words
        elif details.get("words") and row["pred_text"] == text:
            row["words"] = details["words"]
        phrases = utterance.hotwords if self.hotwords.per_utterance else ()
        counts = self.accuracy.count(
            utterance.text,
            row["pred_text"],
            seconds=None if error else seconds,
            rare_words=utterance.rare_words,
            phrases=written_forms("hotwords", phrases),
            # Nothing is gained or lost on a clip that only one of the two has decoded.
            baseline=None if error else self.baseline.get(utterance.id),
            others=others,
            lang=utterance.target_lang or utterance.lang,
            pairs=alignment.pairs if alignment else None,
        )
        row |= {name: counts.get(name) for name in ROW_COUNTS}
        row["counts"] = {**other_counts(counts), **self.accuracy.count_turns(row)}
        return row


def stored_error(output: Utterance) -> str | None:
    """Say why a clip failed, if this is a run's row and it did."""
    return output.fields.get("error") if "counts" in output.fields else None


def _plain_fields(utterance: Utterance) -> dict[str, Any]:
    """Give those of a row's other keys that a set can be sliced by."""
    fields = utterance.fields
    if "pred_text" in fields and isinstance(fields.get("fields"), dict):  # a run's row has them so
        fields = fields["fields"]
    elif "counts" in fields:  # a run's row without any
        return {}
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, str | int | float) and len(str(value)) <= 100
    }
