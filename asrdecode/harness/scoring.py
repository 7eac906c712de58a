"""Scoring any system's output."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, first_few, log
from asrdecode.core.hashing import file_hash
from asrdecode.data.transcripts import read_hypotheses, read_references
from asrdecode.harness.evaluator import Evaluator, hypothesis_file
from asrdecode.harness.folder import Row, Run, check_writable, write_run
from asrdecode.harness.provenance import software
from asrdecode.harness.totals import Totals
from asrdecode.scorers.hotwords.lists import HotwordLists


def score(
    ref: str | Path,
    hyp: str | Path,
    output_dir: str | Path,
    *,
    normalizer: str = "basic",
    hotwords: HotwordLists | None = None,
    baseline: str | Path | None = None,
    notes: Mapping[str, Any] | None = None,
    hyp_column: str | None = None,
    label: str | None = None,
) -> Run:
    """Score any system's transcripts against references, and write a run folder.

    Rows are matched by id. A reference without a hypothesis counts as failed, and as all deletions.

    Args:
        ref: The references: a manifest, a table of ids and texts, or a run's folder.
        hyp: The transcripts, in the same forms.
        output_dir: The run's folder.
        normalizer: How texts are normalised before they are compared: basic, english or none.
        hotwords: The phrases that hotword measures count.
        baseline: Another run's folder, against which phrases gained and lost are counted.
        notes: More entries for provenance.json.
        hyp_column: The column or key of `hyp` with the transcripts, if its name is unusual.
        label: The method's name in reports.

    Examples:
        >>> asrdecode.score("set.jsonl", "other.tsv", "out").metrics["wer"]
        50.0
    """
    ref, hyp, folder = hypothesis_file(ref), hypothesis_file(hyp), Path(output_dir)
    check_writable(folder, ref, hyp, Path(baseline) if baseline else None)
    evaluator, texts, earlier = Evaluator(normalizer, hotwords, baseline), {}, {}
    other_columns: set[str] = set()  # that might be the hypotheses
    for output in read_hypotheses(hyp, hyp_column and str(hyp_column)):
        texts[output.id], fields = output.text or "", output.fields
        if "counts" in fields and (fields.get("error") or fields.get("flags")):  # a run's row
            earlier[output.id] = {"error": fields.get("error"), "flags": fields.get("flags", [])}
        if not hyp_column and "pred_text" not in fields:
            other_columns.update(
                key
                for key, value in fields.items()
                if key and isinstance(value, str) and value != output.text
            )

    def rows() -> Iterator[Row]:
        ids: dict[str, None] = {}
        identical = True
        for row in read_references(ref):
            ids[row.id], known = None, earlier.get(row.id, {})
            identical &= texts.get(row.id, row.text) == row.text
            error = known.get("error") if row.id in texts else "no hypothesis"
            yield evaluator.row(row, texts.get(row.id, ""), row.duration, error) | known
        evaluator.check_baseline(ids)
        if ids.keys().isdisjoint(texts):
            raise InputError(
                f"no id is in both {ref} ({first_few([*ids])}) and {hyp} ({first_few([*texts])})"
            )
        if identical and other_columns:
            raise InputError(
                f"{hyp}: the texts that were read are the references themselves. Which column is "
                f"the hypothesis? Name it, as in hyp_column={min(other_columns)}"
            )
        if missing := [name for name in ids if name not in texts]:
            log.warning(f"{hyp} has no row for {first_few(missing)}; counted as deletions")
        if extra := [name for name in texts if name not in ids]:
            log.warning(f"{ref} has no row for {first_few(extra)}; not scored")

    config = {
        "ref": str(ref),
        "hyp": str(hyp),
        "normalizer": normalizer,
        "hotwords": {"file": str(hotwords.file) if hotwords and hotwords.file else None},
        "baseline": str(baseline) if baseline else None,
        **{key: text for key, text in (("hyp_column", hyp_column), ("label", label)) if text},
    }
    next(read_references(ref))  # says so if it cannot be read
    hashes = {"data_hash": file_hash(ref), "hypotheses_hash": file_hash(hyp)}
    provenance = {**software(), **hashes, **(notes or {})}
    totals = Totals(normalizer)
    return write_run(
        folder, map(totals.add_row, rows()), totals.scores, config, provenance, "score"
    )
