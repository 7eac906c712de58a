"""Another system's transcripts, and the checks that they are what they seem."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from rapidfuzz.distance import Levenshtein

from asrdecode.core.errors import InputError, first_few, log
from asrdecode.data.transcripts import NIST_READERS, file_form, read_hypotheses
from asrdecode.data.utterance import Utterance
from asrdecode.harness.evaluator import stored_error
from asrdecode.metrics.meetings import speaker_turns
from asrdecode.text.normalizers import basic
from asrdecode.text.scripts import units

_SAMPLE = 200  # rows by which columns are judged


class Output(NamedTuple):
    text: str
    error: str | None
    flags: list[str]
    details: Mapping[str, Any]  # for `Evaluator.row`


_MISSING = Output("", "no hypothesis", [], {})


class Outputs:
    """The hypotheses in a file, by the ids of their references."""

    def __init__(self, hyp: Path, column: str | None, ref: Path) -> None:
        self.hyp, self.ref = hyp, ref
        self.by_id: dict[str, Output] = {}
        self.other_columns: dict[str, dict[str, str]] = defaultdict(dict)  # texts, by id
        is_nist = file_form(hyp) in NIST_READERS
        for output in read_hypotheses(hyp, column, ref):
            fields = output.fields
            flags = fields.get("flags", []) if "counts" in fields else []
            details = {} if column else _details(output)
            self.by_id[output.id] = Output(output.text or "", stored_error(output), flags, details)
            if not (column or is_nist or "pred_text" in fields or "timed_tokens" in fields):
                for key, value in fields.items():
                    if key and isinstance(value, str):
                        self.other_columns[key][output.id] = value

    def match_case(self, ids: Sequence[str]) -> None:
        """Give each hypothesis the id of the only reference that differs from it just in case."""
        known, forms = set(ids), Counter(map(str.lower, ids))
        by_form = {name.lower(): name for name in ids if forms[name.lower()] == 1}
        for name in [name for name in self.by_id if name not in known]:
            if (other := by_form.get(name.lower())) and other not in self.by_id:
                self.by_id[other] = self.by_id.pop(name)

    def get(self, name: str) -> Output:
        return self.by_id.get(name, _MISSING)

    def check(self, references: Mapping[str, str | None]) -> None:
        """Refuse hypotheses that cannot be these references', and warn of unmatched rows."""
        hyp, ref, ids = self.hyp, self.ref, self.by_id
        if references.keys().isdisjoint(ids):
            raise InputError(
                f"no id is in both {ref} ({first_few([*references])}) and {hyp} "
                f"({first_few([*ids])})"
            )
        if columns := self._likelier_columns(references):
            raise InputError(
                f"{hyp}: the texts that were read seem to be a copy of the references. Which "
                f"column is the hypothesis? Name it, as in hyp_column={columns[0]} or "
                "hyp_column=text"
            )
        if missing := [name for name in references if name not in ids]:
            log.warning(f"{hyp} has no row for {first_few(missing)}; counted as deletions")
        if extra := [name for name in ids if name not in references]:
            log.warning(f"{ref} has no row for {first_few(extra)}; not scored")

    def _likelier_columns(self, references: Mapping[str, str | None]) -> list[str]:
        """Give the columns that may be the hypotheses, if the one that was read may be a copy.

        A copy may differ in case, numerals or a few corrections. So the sign of one is that no
        column is nearer to the references, and that either it has their words, or another column
        holds transcripts too: it varies, and has about as many words.
        """
        if not self.other_columns:
            return []
        ids = [name for name, text in references.items() if text and name in self.by_id]
        ids = ids[:: len(ids) // _SAMPLE + 1]
        said = [units(basic(references[name] or "")) for name in ids]
        read = [units(basic(self.by_id[name].text)) for name in ids]

        def errors(column: list[list[str]]) -> int:
            return sum(map(Levenshtein.distance, said, column))

        transcripts, others = [], []
        for key, texts in self.other_columns.items():
            column = [units(basic(texts.get(name, ""))) for name in ids]
            if column == read:
                continue
            if errors(column) < errors(read):
                return []
            length = sum(map(len, column)) / max(sum(map(len, said)), 1)
            varies = len(set(map(tuple, column))) > 1 or len(ids) == 1
            has_spaces = any(" " in text or not text.isascii() for text in texts.values())
            if varies and has_spaces and 0.5 <= length <= 2:
                transcripts.append(key)
            else:
                others.append(key)
        return transcripts or (others if read == said else [])


def _details(output: Utterance) -> dict[str, Any]:
    fields = output.fields
    details = {key: fields[key] for key in ("marked_pred_text", "timed_tokens") if key in fields}
    turns = speaker_turns(fields.get("pred_segments" if "pred_text" in fields else "segments"))
    # Turns or words that are not the text's are the reference's, in a copy of its manifest.
    written = _words(output.text or "")
    if turns and _words(" ".join(turn["text"] for turn in turns)) == written:
        details["pred_segments"] = turns
    words = fields.get("words")
    if _are_timed_words(words) and _words(" ".join(word["text"] for word in words)) == written:
        details["words"] = words
    return details


def _are_timed_words(words: Any) -> TypeGuard[list[dict[str, Any]]]:
    """Say whether a row's `words` are as a run stores them."""
    return isinstance(words, list) and all(
        isinstance(word, dict)
        and isinstance(word.get("text"), str)
        and all(isinstance(word.get(key), int | float) for key in ("start", "end", "confidence"))
        for word in words
    )


def _words(text: str) -> Counter[str]:
    return Counter(units(basic(text)))
