"""Runs and their folders, through the Python API."""

import gc
import json
import tracemalloc
import weakref

import pytest
import soundfile
import tiny

import asrdecode
from asrdecode import Beam, Greedy, InputError, LengthBonus, Recognizer
from asrdecode.harness import evaluate


def test_a_run_folder_holds_rows_in_order_and_reads_back(models, manifest, tmp_path):
    recognizer = Recognizer(models["parakeet_tdt"], Beam(nbest=2), scorers={"n": LengthBonus(0.5)})
    run = asrdecode.run(recognizer, manifest, tmp_path / "out")
    names = ["config.yaml", "hypotheses.jsonl", "metrics.json", "provenance.json"]
    assert sorted(path.name for path in run.folder.iterdir()) == names
    assert asrdecode.load_run(run.folder) == run

    results = recognizer.transcribe_all(asrdecode.read_manifest(manifest))
    rows = list(run.rows())
    assert [(row["id"], row["pred_text"]) for row in rows] == [(x.id, x.text) for x in results]
    for row in rows:
        assert row["score"] == pytest.approx(sum(row["score_parts"].values()))
        assert " ".join(word["text"] for word in row["words"]) == row["pred_text"]
        assert len(row["nbest"]) == 2 and row["error"] is None
    metrics = run.metrics
    assert (metrics["utterances"], metrics["failed"], metrics["reference_words"]) == (3, 0, 9)
    assert metrics["audio_s"] == pytest.approx(3.57)
    assert sum(row["time"] for row in rows) == pytest.approx(metrics["audio_s"] / metrics["rtfx"])
    assert run.provenance["weights"] == {"n": 0.5}


def test_scoring_a_runs_output_gives_its_own_counts(models, manifest, tmp_path):
    run = asrdecode.run(Recognizer(models["wav2vec2"]), manifest, tmp_path / "run")
    again = asrdecode.score(manifest, run.folder, tmp_path / "score")
    assert again.metrics == {key: run.metrics[key] for key in again.metrics}


def test_bad_clips_cost_only_their_own_rows(models, manifest, tmp_path):
    recognizer = Recognizer(models["whisper"], Greedy())
    clean = list(asrdecode.run(recognizer, manifest, tmp_path / "clean").rows())
    soundfile.write(tmp_path / "long.wav", [*tiny.noise(61), float("nan")] * 2, 16_000, "FLOAT")
    (tmp_path / "text.wav").write_text("not audio")
    bad = {
        "long.wav": "some samples are NaN",
        "text.wav": "not readable as audio",
        "absent.wav": "No such file",
        "clip0.wav": "no language 'xx'",
    }
    with manifest.open("a") as file:
        for name in bad:
            row = {"audio_filepath": name, "text": "a b", "lang": "xx" if "0" in name else "en"}
            print(json.dumps(row), file=file)
    run = asrdecode.run(recognizer, manifest, tmp_path / "out")
    rows = list(run.rows())
    assert [row["pred_text"] for row in rows[:3]] == [row["pred_text"] for row in clean]
    for row, cause in zip(rows[3:], bad.values(), strict=True):
        assert cause in row["error"]
        assert (row["pred_text"], row["deletions"]) == ("", 2)
    assert run.metrics["failed"] == 4


def test_an_interrupted_run_leaves_the_earlier_one_whole(models, manifest, tmp_path):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    folder = asrdecode.run(Recognizer(models["wav2vec2"]), manifest, tmp_path / "out").folder
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        asrdecode.run(Recognizer(models["parakeet_ctc"]), manifest, folder, progress=interrupt)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_run_never_overwrites_its_input(models, manifest, tmp_path):
    recognizer = Recognizer(models["wav2vec2"])
    folder = asrdecode.run(recognizer, manifest, tmp_path / "out").folder
    with pytest.raises(InputError, match="would overwrite"):
        asrdecode.score(manifest, folder, folder)
    with pytest.raises(InputError, match="would overwrite"):
        asrdecode.run(recognizer, folder / "hypotheses.jsonl", folder)


def test_the_data_hash_follows_the_audio(models, manifest, tmp_path):
    def data_hash():
        recognizer = Recognizer(models["wav2vec2"], Greedy())
        return asrdecode.run(recognizer, manifest, tmp_path / "out").provenance["data_hash"]

    first = data_hash()
    assert data_hash() == first
    soundfile.write(tmp_path / "clip1.wav", tiny.noise(0.37, seed=9), 16_000)
    assert data_hash() != first


def test_a_reference_without_a_hypothesis_is_all_deletions(tmp_path, caplog):
    (tmp_path / "ref.tsv").write_text("1\ta b\n2\tc d\n")
    (tmp_path / "hyp.tsv").write_text("1\ta b\n3\te\n")
    metrics = asrdecode.score(tmp_path / "ref.tsv", tmp_path / "hyp.tsv", tmp_path / "out").metrics
    assert (metrics["wer"], metrics["deletions"], metrics["failed"]) == (50, 2, 1)
    assert "no row for '2'" in caplog.text and "no row for '3'" in caplog.text


def test_memory_does_not_grow_with_the_manifest(models, manifest, tmp_path, monkeypatch):
    """Only each row's id may stay, which is needed to refuse duplicates."""
    monkeypatch.setattr(evaluate, "WINDOW", 16)
    model, frames, alive = models["parakeet_ctc"], [], []
    encode = model.encode

    def watched(waves):
        encoded = encode(waves)
        frames.append(weakref.ref(encoded.frames))
        alive.append(sum(each() is not None for each in frames))
        return encoded

    def held(clips):
        row = {"audio_filepath": "clip2.wav", "text": "some words " * 50}
        manifest.write_text("\n".join(json.dumps({"id": n, **row}) for n in range(clips)))
        sizes = []

        def measure(done, total):
            if done == total:  # when all that is kept for the rows is there
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])

        tracemalloc.start()
        asrdecode.run(Recognizer(model, Greedy()), manifest, tmp_path / "out", progress=measure)
        tracemalloc.stop()
        return sizes[0]

    monkeypatch.setattr(model, "encode", watched)
    held(16)
    assert held(256) - held(48) < (256 - 48) * 500
    assert max(alive) <= 2
