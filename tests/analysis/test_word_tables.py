"""A run's table of words, what is made of its confidences, and fitting a map to it."""

import json
import shutil
from pathlib import Path

import numpy as np
import playback
import pytest
import soundfile
import torch
from bare import BareRecognizer
from pytest import approx
from runs import write_lines

import asrdecode
from asrdecode import InputError

OLD_RUN = Path(__file__).parents[1] / "stored" / "run-1"
PIECES, CLIPS, WORDS = (" cat", " dog", ""), 30, 12


def timed_run(folder, reference, confidences, **options):
    """A run of one clip whose words last a second each."""
    words = [
        {"text": text, "start": place, "end": place + 1, "confidence": confidence}
        for place, (text, confidence) in enumerate(confidences.items())
    ]
    folder.mkdir(exist_ok=True)
    ref = write_lines(folder / "ref.jsonl", [{"id": "a", "text": reference}])
    row = {"id": "a", "pred_text": " ".join(confidences), "words": words}
    return asrdecode.score(ref, write_lines(folder / "hyp.jsonl", [row]), folder / "run", **options)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A model that always writes "cat", with a set in which that is right only where it is sure."""
    folder, draw = tmp_path_factory.mktemp("labelled"), np.random.default_rng(0)
    chances = 1 - 10 ** -draw.uniform(1, 5, CLIPS * WORDS)
    table = torch.tensor([[x, 1 - x, 1e-9] for x in chances] + [[1e-9, 1e-9, 1]]).float().log()
    rows = []
    for clip, places in enumerate(np.arange(len(chances)).reshape(CLIPS, WORDS)):
        frames = np.stack([places, np.full(WORDS, len(chances))], 1).ravel()
        soundfile.write(folder / f"{clip}.wav", playback.audio(frames), 16_000, "FLOAT")
        text = " ".join("cat" if chances[place] > 0.999 else "dog" for place in places)
        rows.append({"id": clip, "audio_filepath": f"{clip}.wav", "text": text, "lang": "en"})
    model, manifest = playback.Ctc(table, PIECES), write_lines(folder / "set.jsonl", rows)
    return model, manifest, asrdecode.run(BareRecognizer(model), manifest, folder / "run")


def test_a_word_has_its_written_and_its_scored_text(tmp_path):
    written = {"Um,": 0.9, "twenty": 0.8, "five": 0.6, "cats": 0.3, "slept.": 0.7}
    run = timed_run(tmp_path, "25 dogs slept well", written, normalizer="english")
    columns = ["written", "output", "reference", "kind", "start", "end", "confidence"]
    assert run.words()[columns].fillna(-1).values.tolist() == [
        ["Um,", "", "", "unscored", 0, 1, 0.9],
        ["twenty five", "25", "25", "correct", 1, 3, 0.6],
        ["cats", "cats", "dogs", "substitution", 3, 4, 0.3],
        ["slept.", "slept", "slept", "correct", 4, 5, 0.7],
        ["", "", "well", "deletion", -1, -1, -1],
    ]
    assert run.metrics["confidence_auc"] == 1
    assert run.metrics["confidence_ece"] == approx((0.4 + 0.3 + 0.3) / 3)


def test_reliability_and_filtering(tmp_path):
    run = timed_run(tmp_path, "a b c d", {"a": 0.98, "x": 0.92, "c": 0.55, "y": 0.15})
    sweep = asrdecode.load_sweep(run.folder)
    bins = sweep.reliability("run")[["confidence", "right", "words"]].to_numpy()
    assert bins == approx(np.array([[0.15, 0, 1], [0.55, 1, 1], [0.95, 0.5, 2]]))
    kept = sweep.filtering("run")[["threshold", "kept", "wer"]].to_numpy()
    expected = [[0.98, 25, 0], [0.92, 50, 50], [0.55, 75, 100 / 3], [0.15, 100, 50]]
    assert kept == approx(np.array(expected))


def test_a_report_has_the_measures_their_figures_and_shaded_words(labelled, tmp_path):
    run = labelled[2]
    assert run.provenance["confidence"]["borrowed"]
    [[value, low, high, _]] = asrdecode.load_sweep(run.folder).intervals("confidence_nce").values
    assert low < value < high and value == approx(run.metrics["confidence_nce"])
    page = asrdecode.report(run.folder, tmp_path).read_text()
    assert f"{abs(value):.3f} " in page.replace("<", " ") and "borrow" in page
    assert "<u><span" in page
    assert {"reliability", "filtering"} <= {path.stem for path in tmp_path.glob("figures/*.pdf")}


def test_a_fitted_map_learns_what_the_built_in_one_does_not_know(labelled, cli):
    model, manifest, run = labelled
    assert (
        "confidence.path=map.json" in cli("confidence", f"runs={run.folder}", "output=map.json").out
    )
    recognizer = BareRecognizer(model, confidence=asrdecode.ConfidenceMap("map.json"))
    again = asrdecode.run(recognizer, manifest, "again")
    assert again.metrics["confidence_nce"] > max(0.5, run.metrics["confidence_nce"] + 0.3)
    assert again.metrics["wer"] == run.metrics["wer"]
    assert not again.provenance["confidence"]["borrowed"]
    measures = asrdecode.fit_confidence(run.folder, "map.json")
    assert measures["before"]["confidence_nce"] == approx(run.metrics["confidence_nce"])
    assert measures["after"]["confidence_nce"] == approx(again.metrics["confidence_nce"], abs=0.1)


def test_an_old_runs_products_are_not_taken_for_probabilities(tmp_path):
    old = asrdecode.load_run(OLD_RUN)
    words, first = old.words(), next(old.rows())["words"][0]
    assert old.has_old_confidence() and words["confidence"].isna().all()
    assert np.exp(words["log_prob"][0]) == approx(first["confidence"])
    assert asrdecode.load_sweep(OLD_RUN).intervals("confidence_nce")["value"].isna().all()
    assert asrdecode.score(OLD_RUN, OLD_RUN, tmp_path / "scored").has_old_confidence()
    with pytest.raises(InputError, match="no evidence"):
        asrdecode.fit_confidence(OLD_RUN, tmp_path / "map.json")


def test_old_and_new_confidences_do_not_vote_together(tmp_path):
    old, new = (shutil.copytree(OLD_RUN, tmp_path / name) for name in ("old", "new"))
    assert asrdecode.combine([old, new], tmp_path / "both_old").has_old_confidence()
    metrics = asrdecode.load_run(new).metrics | {"confidence_nce": 0.3}
    (new / "metrics.json").write_text(json.dumps(metrics))
    with pytest.raises(InputError, match="old.* from an earlier release"):
        asrdecode.combine([old, new], tmp_path / "mixed")


def test_a_streamed_run_stores_what_it_showed_and_when(labelled, tmp_path):
    model, manifest, _ = labelled
    for chunk_ms in 100, 1200:
        stream = asrdecode.Streaming(chunk_ms=chunk_ms, right_ms=0)
        run = asrdecode.run(
            BareRecognizer(model, asrdecode.Greedy()),
            manifest,
            tmp_path / f"s/{chunk_ms}",
            streaming=stream,
        )
    row, words = next(run.rows()), run.words().dropna(subset="start")
    assert " ".join(x["final"] for x in row["partials"] if x["final"]) == row["pred_text"]
    assert [x["seconds"] for x in row["partials"]][:2] == [1.2, 2.4]
    assert ((words["end"] <= words["shown"] + 1e-6) & (words["shown"] <= words["final"])).all()
    assert run.metrics["unstable_word_ratio"] == 0 and run.metrics["confidence_auc"] > 0.7
    asrdecode.report(tmp_path / "s", tmp_path / "paper")
    assert "chunk_ms=1200" in (tmp_path / "paper/figures/delay.svg").read_text()
