"""Combining finished runs into one, by voting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from asrdecode.core.errors import InputError, check_number, first_few
from asrdecode.data.manifest import parse_row
from asrdecode.harness.ballots import clip_normalizer, voted_text
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.folder import Row, Run, check_writable, load_run, write_run
from asrdecode.harness.provenance import software
from asrdecode.harness.status import find_runs
from asrdecode.harness.totals import Totals
from asrdecode.text.scripts import units

_ROUNDING_SECONDS = 0.5  # by which a manifest's duration, or a codec's padding, may be out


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

    This is ROVER (Fiscus, 1997). The vote is on normalised words. A text that comes out as one
    run's stays as that run wrote it. A clip that failed in a run has no vote from it.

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
    evaluator = Evaluator(normalizer)
    for one, other in combinations(systems, 2):
        _check_same_clips(one, other, normalizer)
    has_old_confidence = _have_old_confidence(systems)
    tables = [{row["id"]: row for row in run.rows()} for run in systems]

    def rows() -> Iterator[Row]:
        for name, first in tables[0].items():
            clip_rows = [table[name] for table in tables]
            voters = [row for row in clip_rows if not row["error"]]
            normalize = clip_normalizer(normalizer, clip_rows)
            text, words = voted_text(voters, normalize, alpha, null_confidence)
            error = None if voters else first["error"]
            row = evaluator.row(parse_row(name, first, folder), text, first["duration"], error)
            timed = all("words" in voter and "untimed" not in voter["flags"] for voter in voters)
            yield row | ({"words": words} if timed else {})

    config = {
        "runs": list(map(str, folders)),
        "alpha": alpha,
        "null_confidence": null_confidence,
        "normalizer": normalizer,
        "label": label or "ROVER",
        **{key: best_run.config[key] for key in ("data", "ref") if key in best_run.config},
    }
    provenance = {**software(), "data_hash": best_run.provenance.get("data_hash")}
    totals = Totals(normalizer, has_old_confidence)
    return write_run(
        folder, map(totals.add_row, rows()), totals.scores, config, provenance, "combine"
    )


def _have_old_confidence(runs: Sequence[Run]) -> bool:
    """Say whether the runs' confidences have the meaning of earlier releases. A mix is refused."""
    timed = [run for run in runs if any(row.get("words") for row in run.rows())]
    old = [str(run.folder) for run in timed if run.has_old_confidence()]
    if 0 < len(old) < len(timed):
        raise InputError(
            f"the confidences of {first_few(old)} are from an earlier release, and are not "
            "probabilities as the other runs' are; `asrdecode rerun` makes such a run again"
        )
    return bool(old)


def _check_same_clips(one: Run, other: Run, normalizer: str) -> None:
    """Refuse runs of other clips. Equal ids do not show much, as they are often row numbers."""
    rows, other_rows = ({row["id"]: row for row in run.rows()} for run in (one, other))
    mistake = f"{other.folder} and {one.folder} differ in"
    if odd := sorted(rows.keys() ^ other_rows.keys()):
        raise InputError(f"{mistake} their clips: {first_few(odd)}")
    added_seconds = _silence_added(one) - _silence_added(other)
    ids_by_difference = defaultdict(list)
    for name, row in rows.items():
        if difference := _difference(row, other_rows[name], normalizer, added_seconds):
            ids_by_difference[difference].append(name)
    for difference, ids in ids_by_difference.items():
        raise InputError(
            f"{mistake} the {difference} of {first_few(ids)}; combine takes runs of the same clips"
        )


def _difference(row: Row, other: Row, normalizer: str, added_seconds: float) -> str | None:
    """Name what shows that two rows are of different clips.

    Another file may be the same speech from another microphone or codec, if the reference and the
    length agree.
    """
    if row["text"] is not None and other["text"] is not None:
        rules = (clip_normalizer(name, [row, other]) for name in (normalizer, "basic"))
        if all(units(rule(row["text"])) != units(rule(other["text"])) for rule in rules):
            return "references"
    keys = ("audio_hash", "audio_filepath")
    if key := next((key for key in keys if row.get(key) and other.get(key)), None):
        if _sound(row, key) == _sound(other, key):
            return None
        if not (row["text"] and other["text"]):
            return "audio"
    if all(clip["duration"] and not clip["error"] for clip in (row, other)):
        seconds = abs(row["duration"] - other["duration"] - added_seconds)
        return "lengths" if seconds > _ROUNDING_SECONDS else None
    return None


def _sound(row: Row, key: str) -> tuple[str, float, int | None]:
    return row[key], row.get("offset") or 0, row.get("channel")


def _silence_added(run: Run) -> float:
    stress = run.provenance.get("stress", {})
    return stress.get("silence_before_s", 0) + stress.get("silence_after_s", 0)
