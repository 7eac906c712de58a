"""The counts of attempts, in today's runs and in those of earlier releases."""

import shutil
from pathlib import Path

from runs import write_lines

import asrdecode
from asrdecode.harness.totals import Totals

STORED = Path(__file__).parents[1] / "stored"


def test_attempts_are_counted_by_reason():
    totals, [row, *_] = Totals("basic"), asrdecode.load_run(STORED / "run-1").rows()
    for reasons in ["first"], ["first", "loop", "wider"], ["first", "wider"]:
        totals.add_row(row | {"attempts": [{"reason": reason} for reason in reasons]})
    metrics = totals.metrics(None, diagnosed=False)
    counts = [metrics[f"attempts{end}"] for end in ("", "_loop", "_wider", "_recut")]
    assert counts == [6, 1, 2, 0] and "attempts_first" not in metrics


def test_an_old_fallbacks_attempts_get_reasons_and_its_run_no_count(tmp_path):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "old")
    rows = list(asrdecode.load_run(folder).rows())
    rows[0]["attempts"] = [{"start": start} for start in (0.0, 0.0, 0.0, 28.0, 28.0)]
    write_lines(folder / "hypotheses.jsonl", rows)
    retried, plain, *_ = asrdecode.load_run(folder).rows()
    reasons = [attempt["reason"] for attempt in retried["attempts"]]
    assert reasons == ["first", "fallback", "fallback", "first", "fallback"]
    assert "attempts" not in plain and "attempts" not in asrdecode.load_sweep(folder).runs


def test_rows_without_counts_get_those_that_follow_from_their_texts():
    old, new = (asrdecode.load_run(STORED / name) for name in ("run-1-without-counts", "run-1"))
    for before, after in zip(old.rows(), new.rows(), strict=True):
        expected = {key: count for key, count in after["counts"].items() if "hotword" not in key}
        assert before["counts"] == expected
    assert old.provenance["command"][:3] == ["asrdecode", "run", "model=wav2vec2"]
