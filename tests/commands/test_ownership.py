"""No command loses what another command, or a person, has written."""

import json
import threading

import pytest
import runs
import soundfile
import tiny

import asrdecode
from asrdecode.core.ownership import locked

REFERENCES = [{"id": "1", "text": "ask ann"}]


def backups(folder):
    return sorted(path.name for path in folder.rglob("*.bak"))


def test_a_folder_that_is_being_written_refuses_another_command(tmp_path):
    (folder := tmp_path / "out").mkdir()
    with open(folder / ".lock", "w") as held:
        fcntl = pytest.importorskip("fcntl")
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(asrdecode.InputError, match="another command is writing"):
            runs.scored(folder, REFERENCES, ["ask"])
    assert runs.scored(folder, REFERENCES, ["ask"]).metrics["wer"] == 50


def test_another_thread_is_refused_too(tmp_path):
    errors = []

    def other():
        try:
            with locked(tmp_path):
                pass
        except asrdecode.InputError as error:
            errors.append(error)

    with locked(tmp_path):
        (thread := threading.Thread(target=other)).start()
        thread.join()
    assert len(errors) == 1


def test_default_folders_differ_within_a_second(cli, tmp_path):
    runs.write_lines(tmp_path / "ref.jsonl", REFERENCES)
    for _ in range(3):
        cli("score", "ref=ref.jsonl", "hyp=ref.jsonl")
    assert len([*(tmp_path / "outputs").iterdir()]) == 3


def test_a_report_keeps_a_users_file_and_replaces_its_own(cli, tmp_path):
    runs.scored(tmp_path / "run", REFERENCES, ["ask"])
    (paper := tmp_path / "paper").mkdir()
    (paper / "report.tex").write_text("my paper")
    assert "report.tex.1.bak" in cli("report", "runs=run", "output_dir=paper").err
    cli("report", "runs=run", "output_dir=paper")
    assert backups(paper) == ["report.tex.1.bak"]
    assert (paper / "report.tex.1.bak").read_text() == "my paper"


def test_corrected_subtitles_are_kept(cli, wav2vec2, tmp_path):
    soundfile.write(tmp_path / "a.wav", tiny.noise(1), 16_000)
    command = "transcribe", "a.wav", *wav2vec2, "format=srt", "output_dir=subs"
    cli(*command), cli(*command)
    assert not backups(tmp_path / "subs")
    (tmp_path / "subs" / "a.srt").write_text("corrected")
    cli(*command)
    assert (tmp_path / "subs" / "a.srt.1.bak").read_text() == "corrected"


def test_score_keeps_a_decoded_run(cli, wav2vec2, manifest, tmp_path):
    cli("run", *wav2vec2, f"data.path={manifest}", "output_dir=out")
    decoded = (tmp_path / "out" / "hypotheses.jsonl").read_text()
    cli("score", f"ref={manifest}", f"hyp={manifest}", "output_dir=out")
    assert (tmp_path / "out" / "hypotheses.jsonl.1.bak").read_text() == decoded


def test_a_sweep_shows_no_point_from_before_its_list_changed(cli, wav2vec2, manifest, tmp_path):
    sweep = "run", "-m", *wav2vec2, f"data.path={manifest}", "hotwords=graph", "output_dir=sweep"
    for phrase, weights in ("tall", "1,2,3"), ("tree", "1,2"):
        (tmp_path / "names.txt").write_text(phrase)
        cli(*sweep, "hotwords.file=names.txt", f"hotwords.weight={weights}")
    shown = asrdecode.load_sweep(tmp_path / "sweep").finished.values()
    assert len({json.dumps(run.provenance["inputs"]) for run in shown}) == 1
    assert len(shown) == 2
