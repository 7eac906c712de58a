"""Comparing transcripts with references, hotword lists and a baseline."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, first_few
from asrdecode.data.transcripts import read_hypotheses
from asrdecode.data.utterance import Utterance
from asrdecode.harness.folder import HYPOTHESES
from asrdecode.metrics.accuracy import ROW_COUNTS, Accuracy, other_counts
from asrdecode.scorers.hotwords.lists import HotwordLists, written_forms


def hypothesis_file(path: str | Path) -> Path:
    """Give a file's path, or for a run's folder that of its hypotheses."""
    return Path(path) / HYPOTHESES if Path(path).is_dir() else Path(path)


class Evaluator:
    """Scores each utterance's text, and makes its row."""

    def __init__(
        self,
        normalizer: str,
        hotwords: HotwordLists | None = None,
        baseline: str | Path | None = None,
    ) -> None:
        self.hotwords = hotwords or HotwordLists()
        self.accuracy = Accuracy(normalizer, (phrase.written for phrase in self.hotwords.shared))
        rows = read_hypotheses(hypothesis_file(baseline)) if baseline else ()
        self.baseline_path, self.baseline = baseline, {row.id: row.text or "" for row in rows}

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
        """Give an utterance's row of hypotheses.jsonl. `others` are the rest of its n-best list."""
        phrases = utterance.hotwords if self.hotwords.per_utterance else ()
        counts = self.accuracy.count(
            utterance.text,
            text,
            seconds=None if error else seconds,
            rare_words=utterance.rare_words,
            phrases=written_forms("hotwords", phrases),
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
            **({"fields": fields} if (fields := _plain_fields(utterance)) else {}),
            "text": utterance.text,
            "pred_text": text,
            "time": None,
            "flags": [],
            "error": error,
            **{name: counts.get(name) for name in ROW_COUNTS},
            "counts": other_counts(counts),
        }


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
