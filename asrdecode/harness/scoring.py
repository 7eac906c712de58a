"""Scoring any system's output."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from asrdecode.core.errors import check_flag, log
from asrdecode.core.hashing import file_hash
from asrdecode.data.transcripts import NIST_READERS, check_has_ids, file_form, read_references
from asrdecode.data.utterance import Utterance
from asrdecode.harness.evaluator import Evaluator, hypothesis_file
from asrdecode.harness.folder import (
    HYPOTHESES,
    METRICS,
    Row,
    Run,
    check_writable,
    load_run,
    write_run,
)
from asrdecode.harness.outputs import Outputs
from asrdecode.harness.provenance import software
from asrdecode.harness.totals import Totals
from asrdecode.scorers.hotwords.lists import HotwordLists

_PUNCTUATED = re.compile(r"\b\w+[,?!](?!\S)|\b\w{4,}\.(?!\S)|\w?[，。？！]")


def score(
    ref: str | Path,
    hyp: str | Path,
    output_dir: str | Path,
    *,
    normalizer: str | None = None,
    hotwords: HotwordLists | None = None,
    baseline: str | Path | None = None,
    notes: Mapping[str, Any] | None = None,
    hyp_column: str | None = None,
    label: str | None = None,
    fragments: bool = False,
) -> Run:
    """Score any system's transcripts against references, and write a run folder.

    Rows are matched by id. A reference without a hypothesis counts as failed, and as all deletions.

    Args:
        ref: The references: a manifest, a table of ids and texts, a file in one of sclite's
            formats, or a run's folder.
        hyp: The transcripts, in the same forms.
        output_dir: The run's folder.
        normalizer: How texts are normalised before they are compared: basic, english or another.
            None is basic, or lowercase if both files are in sclite's formats.
        hotwords: The phrases that hotword measures count.
        baseline: Another run's folder, against which phrases gained and lost are counted.
        notes: More entries for provenance.json.
        hyp_column: The column or key of `hyp` with the transcripts, if its name is unusual.
        label: The method's name in reports.
        fragments: Whether a fragment such as `th-` matches a word that starts so, as in sclite -F.

    Examples:
        >>> asrdecode.score("set.jsonl", "other.tsv", "out").metrics["wer"]
        50.0
    """
    ref, hyp, folder = hypothesis_file(ref), hypothesis_file(hyp), Path(output_dir)
    check_writable(folder, ref, hyp, Path(baseline) if baseline else None)
    check_flag("fragments", fragments)
    forms = {file_form(ref), file_form(hyp)}
    if forms == {"kaldi"}:  # so neither file shows that the other's first words are ids
        check_has_ids(ref)
        check_has_ids(hyp)
    outputs = Outputs(hyp, hyp_column and str(hyp_column), ref)
    if not forms.isdisjoint(NIST_READERS):
        outputs.match_case([utterance.id for utterance in read_references(ref)])
    if normalizer is None:
        normalizer = _sclites_normalizer(ref, outputs) if forms <= {*NIST_READERS} else "basic"
    evaluator = Evaluator(normalizer, hotwords, baseline, ref)

    def rows() -> Iterator[Row]:
        references: dict[str, str | None] = {}
        for utterance in read_references(ref):
            # Only a file with other columns needs the texts to be checked.
            references[utterance.id] = utterance.text if outputs.other_columns else None
            if fragments:
                utterance = _with_fragments(utterance)
            text, error, flags, details = outputs.get(utterance.id)
            row = evaluator.row(utterance, text, utterance.duration, error, details=details)
            yield row | {"flags": flags}
        evaluator.check_baseline(references)
        outputs.check(references)

    config = {
        "ref": str(ref),
        "hyp": str(hyp),
        "normalizer": normalizer,
        **({"fragments": True} if fragments else {}),
        "hotwords": {"file": str(hotwords.file) if hotwords and hotwords.file else None},
        "baseline": str(baseline) if baseline else None,
        **{key: text for key, text in (("hyp_column", hyp_column), ("label", label)) if text},
    }
    next(read_references(ref))  # says so if it cannot be read
    hashes = {"data_hash": file_hash(ref), "hypotheses_hash": file_hash(hyp)}
    provenance = {**software(), **hashes, **(notes or {})}
    totals = Totals(normalizer, _has_old_confidence(hyp))
    return write_run(
        folder, map(totals.add_row, rows()), totals.scores, config, provenance, "score"
    )


def _has_old_confidence(hyp: Path) -> bool:
    is_of_a_run = hyp.name == HYPOTHESES and hyp.with_name(METRICS).exists()
    return is_of_a_run and load_run(hyp.parent).has_old_confidence()


def _sclites_normalizer(ref: Path, outputs: Outputs) -> str:
    """Name the normaliser that gives sclite's counts, and warn if the texts have punctuation."""
    references = (utterance.text or "" for utterance in read_references(ref))
    texts = chain(references, (output.text for output in outputs.by_id.values()))
    if match := next(filter(None, map(_PUNCTUATED.search, texts)), None):
        log.warning(
            f"as in sclite, punctuation is part of a word, such as {match[0]!r}; normalizer=basic "
            "leaves it out"
        )
    return "lowercase"


def _with_fragments(utterance: Utterance) -> Utterance:
    rules = utterance.fields.get("sclite")
    rules = {**(rules if isinstance(rules, dict) else {}), "fragments": True}
    return replace(utterance, fields={**utterance.fields, "sclite": rules})
