"""Combining finished runs into one, by voting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_number, first_few
from asrdecode.core.hypothesis import Word
from asrdecode.data.manifest import parse_row
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.folder import Row, Run, check_writable, load_run, write_run
from asrdecode.harness.provenance import software
from asrdecode.harness.status import find_runs
from asrdecode.harness.totals import Totals
from asrdecode.metrics.alignment import GAP, align
from asrdecode.metrics.voting import vote, word_network
from asrdecode.text.normalizers import Normalizer, get_normalizer
from asrdecode.text.scripts import join_words, units


def combine(
    runs: str | Path | Sequence[str | Path],
    output_dir: str | Path,
    *,
    alpha: float = 0.7,
    null_confidence: float = 0.6,
    normalizer: str | None = None,
    label: str | None = None,
) -> Run:
    """Combine runs of the same clips by word-level voting with confidences, and write a run folder.

    This is ROVER (Fiscus, 1997). The texts are normalised first, so the result has no case or
    punctuation. A clip that failed in a run has no vote from it.

    Args:
        runs: The runs' folders, best first, or a sweep's.
        output_dir: The combined run's folder.
        alpha: The weight of a word's share of the votes. Its highest confidence has the rest.
        null_confidence: The confidence of a vote for no word.
        normalizer: How texts are normalised. None takes the first run's.
        label: The method's name in reports.

    Examples:
        >>> for name in "ab":
        ...     _ = asrdecode.score("set.jsonl", "other.tsv", name)
        >>> asrdecode.combine(["a", "b"], "voted").metrics["wer"]
        50.0
    """
    check_number("alpha", alpha, 0, 1)
    check_number("null_confidence", null_confidence, 0, 1)
    folder = Path(str(output_dir))
    folders = [path for path in find_runs(runs).values() if path.resolve() != folder.resolve()]
    if len(folders) < 2:
        raise InputError("combine takes at least two runs, as in runs=[a,b,c], besides output_dir")
    check_writable(folder)
    systems = list(map(load_run, folders))
    best_run = systems[0]
    normalizer = normalizer or best_run.metrics["normalizer"]
    evaluator, normalize = Evaluator(normalizer), get_normalizer(normalizer)
    tables = [{row["id"]: row for row in run.rows()} for run in systems]
    for source, table in zip(folders, tables, strict=True):
        if odd := sorted(table.keys() ^ tables[0].keys()):
            raise InputError(f"{source} and {folders[0]} differ in their clips: {first_few(odd)}")

    def rows() -> Iterator[Row]:
        for name, first in tables[0].items():
            voters = [table[name] for table in tables if not table[name]["error"]]
            slots = word_network([normalised_words(voter, normalize) for voter in voters])
            words = vote(slots, alpha, null_confidence)
            text = join_words(word.text for word in words)
            error = None if voters else first["error"]
            row = evaluator.row(parse_row(name, first, folder), text, first["duration"], error)
            timed = all("words" in voter and "untimed" not in voter["flags"] for voter in voters)
            yield row | ({"words": list(map(asdict, words))} if timed else {})

    config = {
        "runs": list(map(str, folders)),
        "alpha": alpha,
        "null_confidence": null_confidence,
        "normalizer": normalizer,
        "label": label or "ROVER",
        **{key: best_run.config[key] for key in ("data", "ref") if key in best_run.config},
    }
    provenance = {**software(), "data_hash": best_run.provenance.get("data_hash")}
    totals = Totals(normalizer)
    return write_run(
        folder, map(totals.add_row, rows()), totals.scores, config, provenance, "combine"
    )


def normalised_words(row: Mapping[str, Any], normalize: Normalizer) -> list[Word]:
    """Give the words of a row's normalised text, with times and confidences.

    A normaliser may join and split words, so each takes those of the one that it aligns with.
    """
    parts, sources = [], []
    for source in row.get("words", ()):
        for part in units(normalize(source["text"])):
            parts.append(part)
            sources.append(source)
    source = sources[0] if sources else {"start": 0, "end": 0, "confidence": 1}
    remaining, words = iter(sources), []
    for part, text in align(parts, units(normalize(row["pred_text"]))):
        if part != GAP:
            source = next(remaining)
        if text != GAP:
            words.append(Word(text, source["start"], source["end"], source["confidence"]))
    return words
