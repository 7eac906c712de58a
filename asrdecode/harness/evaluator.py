"""Comparing transcripts with references, hotword lists and a baseline."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, first_few
from asrdecode.data.transcripts import read_hypotheses
from asrdecode.data.utterance import Utterance
from asrdecode.harness.folder import HYPOTHESES, Row
from asrdecode.metrics.accuracy import Accuracy
from asrdecode.scorers.hotwords.lists import HotwordLists, written_forms

_ROW_COUNTS = ("substitutions", "deletions", "insertions", "reference_words")
_IMPLIED = {"utterances", "scored", *_ROW_COUNTS}


def hypothesis_file(path: str | Path) -> Path:
    """A run's folder stands for its hypotheses."""
    return Path(path) / HYPOTHESES if Path(path).is_dir() else Path(path)


def read_texts(path: str | Path) -> dict[str, str]:
    return {row.id: row.text or "" for row in read_hypotheses(hypothesis_file(path))}


class Evaluator:
    def __init__(
        self,
        normalizer: str,
        hotwords: HotwordLists | None = None,
        baseline: str | Path | None = None,
    ) -> None:
        self.hotwords = hotwords or HotwordLists()
        self.accuracy = Accuracy(normalizer, (phrase.written for phrase in self.hotwords.shared))
        self.baseline_path, self.baseline = baseline, read_texts(baseline) if baseline else {}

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
    ) -> dict[str, Any]:
        """An utterance's row of hypotheses.jsonl. `others` are the rest of its n-best list."""
        counts = self.accuracy.count(
            utterance.text,
            text,
            seconds=None if error else seconds,
            rare_words=utterance.rare_words,
            phrases=written_forms("hotwords", utterance.hotwords * self.hotwords.per_utterance),
            baseline=self.baseline.get(utterance.id),
            others=others,
            lang=utterance.target_lang or utterance.lang,
        )
        audio = utterance.audio
        known = {
            key: getattr(utterance, key)
            for key in ("offset", "channel", "lang", "target_lang", "speaker", "rare_words")
        }
        return {
            "id": utterance.id,
            "audio_filepath": str(Path(audio).absolute()) if isinstance(audio, Path) else None,
            "duration": seconds,
            **{key: value for key, value in known.items() if value is not None},
            **({"fields": fields} if (fields := plain_fields(utterance)) else {}),
            "text": utterance.text,
            "pred_text": text,
            "time": None,
            "flags": [],
            "error": error,
            **{name: counts.get(name) for name in _ROW_COUNTS},
            "counts": {name: x for name, x in counts.items() if name not in _IMPLIED},
        }


def plain_fields(utterance: Utterance) -> dict[str, Any]:
    """Those of a row's other keys that a set can be sliced by."""
    given = utterance.fields.get("fields") if "pred_text" in utterance.fields else None
    own = (
        given
        if isinstance(given, dict)
        else {}
        if "counts" in utterance.fields
        else utterance.fields
    )
    return {
        key: x for key, x in own.items() if isinstance(x, str | int | float) and len(str(x)) <= 100
    }


def row_counts(row: Row) -> dict[str, int]:
    """All that `Evaluator.row` counted."""
    words = {name: row[name] for name in _ROW_COUNTS if row[name] is not None}
    return {"utterances": 1, "scored": int(bool(words)), **words, **row["counts"]}
