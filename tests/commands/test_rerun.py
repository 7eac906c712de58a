"""`rerun`, mostly on stored logits in which a name is misspelt."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tiny
import yaml
from runs import files, results, write_lines

import asrdecode
from asrdecode.harness.migration import released_data_hash
from asrdecode.harness.own_code import own_code
from asrdecode.models import registry

STORED = Path(__file__).parents[1] / "stored"
LABELS = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz"]
COMMON = "model.vocabulary=vocab.json search.compiled=false"
NAMES = "hotwords=graph hotwords.file=names.txt"
RUN = f"run model=logits {COMMON} {NAMES} data.path=test.jsonl output_dir=out".split()
SAME, FAILED, DIFFERENT, ONLY_INPUTS = range(4)


def save_logits(path, heard):
    frames = [label for letter in heard for label in (LABELS.index(letter), 0)]
    np.save(path, 8 * np.eye(len(LABELS), dtype="f")[frames])


@pytest.fixture(autouse=True)
def project(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    Path("vocab.json").write_text(json.dumps(LABELS))
    Path("names.txt").write_text("melchizedek\n")
    for name, verb in ("dev", "ask"), ("test", "call"):
        save_logits(f"{name}.npy", f"{verb}|melkizedek")
        row = {"id": name, "logits_filepath": f"{name}.npy", "text": f"{verb} melchizedek"}
        write_lines(Path(f"{name}.jsonl"), [row])
    return folder


@pytest.fixture
def rerun(cli, project, tmp_path, monkeypatch):
    """Reruns a folder into `again`, from a folder that has another list under the same name."""
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "names.txt").write_text("nahum\n")

    def run(status, *settings, folder=project / "out"):
        monkeypatch.chdir(elsewhere)
        shutil.rmtree("again", ignore_errors=True)
        printed = cli("rerun", folder, "output_dir=again", *settings, fails=status)
        return printed.out + printed.err

    return run


def test_a_run_is_made_again_and_an_edited_list_is_named(cli, rerun, project):
    cli(*RUN, "hotwords.weight=6")
    stored = {path: path.read_bytes() for path in (project / "out").iterdir()}
    printed = rerun(SAME)
    assert "No difference" in printed and "Not recorded" not in printed
    assert results("again") == results(project / "out")
    Path("again").rename("first")
    rerun(SAME, folder="first")

    (project / "names.txt").write_text("melchizedek\nzerubbabel\n")
    assert f"Changed: {project / 'names.txt'} has changed" in rerun(ONLY_INPUTS)
    (project / "names.txt").write_text("zerubbabel\n")
    assert "wer was 0.0 and is 50.0" in rerun(DIFFERENT)
    [differences] = json.loads(Path("again/rerun.json").read_text())["runs"].values()
    assert differences["texts"] == {"test": ["call melchizedek", "call melkizedek"]}
    (project / "names.txt").unlink()
    assert "names.txt is missing" in rerun(FAILED)
    assert stored == {path: path.read_bytes() for path in (project / "out").iterdir()}


def test_a_change_to_a_set_is_named_with_its_clips(cli, rerun, project):
    cli(*RUN)
    row = json.loads((manifest := project / "test.jsonl").read_text())
    write_lines(manifest, [row | {"logits_filepath": str(project / "test.npy")}])
    rerun(SAME)
    write_lines(manifest, [row | {"hotwords": ["nahum"]}])
    assert "keys such as hotwords" in rerun(ONLY_INPUTS)
    write_lines(manifest, [row | {"text": "call"}, row | {"id": "new"}])
    save_logits(project / "test.npy", "tall")
    printed = rerun(DIFFERENT)
    for change in "reference changed: 'test'", "logits changed: 'test'", "rows added: 'new'":
        assert change in printed


def test_a_run_finds_its_files_after_a_move(cli, rerun, project, tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.move("names.txt", data)
    cli(*RUN, f"data.path={project / 'test.jsonl'}", f"hotwords.file={data / 'names.txt'}")
    sent = shutil.copytree(project / "out", tmp_path / "sent/run")
    assert f"Working folder: {project}\n" in rerun(SAME, folder=sent)
    copy = shutil.copytree(project, tmp_path / "copy")
    save_logits(copy / "test.npy", "tall")
    assert f"Working folder: {copy}\n" in rerun(DIFFERENT, folder=copy / "out")

    project, _ = project.rename(tmp_path / "moved"), data.rename(tmp_path / "lists")
    assert "working_dir= and moved=" in rerun(FAILED, folder=sent)
    rerun(SAME, f"working_dir={project}", f"moved=[{data},../lists]", folder=sent)


def test_the_stored_runs_are_never_written_over(cli, project, monkeypatch):
    cli(*RUN)
    for target in "out", "out/inner", ".":
        assert "new or empty" in cli("rerun", "out", f"output_dir={target}", fails=True).err
    before = files(project / "out")
    monkeypatch.chdir("out")
    cli("rerun", ".")
    assert files(project / "out") == before


def test_shards_their_merge_a_vote_and_a_score_are_made_again(cli, rerun):
    cli(*RUN, "-m", "shards=2", "shard=0,1", "output_dir=out/parts")
    cli("merge", "runs=out/parts", "output_dir=out/whole")
    cli("score", "ref=test.jsonl", "hyp=out/whole", "output_dir=out/scored")
    cli("combine", "runs=[out/whole,out/scored]", "output_dir=out/voted")
    assert "Not recorded" not in rerun(SAME)
    assert len(json.loads(Path("again/rerun.json").read_text())["runs"]) == 5
    assert asrdecode.merge("again/parts", "whole")[0].metrics["utterances"] == 1


def test_a_tuning_chooses_again(cli, rerun, project):
    Path("methods.yaml").write_text(f"Beam:\nNames: {NAMES} hotwords.weight=0,6\n")
    sets = "methods=methods.yaml dev=dev.jsonl test=test.jsonl models=logits output_dir=out"
    cli("tune", *sets.split(), f"settings={COMMON}")
    rerun(SAME)
    for table in "comparison.tex", "tuned.tex":
        old, new = (Path(top, "report/tables", table) for top in (project / "out", "again"))
        assert old.read_text() == new.read_text()
    save_logits(project / "dev.npy", "ask|melchizedek")
    assert "now hotwords.weight=0" in rerun(DIFFERENT)
    assert list(asrdecode.load_sweep("again/test").runs["wer"]) == [50, 50]
    (project / "out/tuning.json").unlink()
    assert "Not recorded: the objective" in rerun(DIFFERENT)
    assert list(asrdecode.load_sweep("again/test").runs["wer"]) == [50, 0]


def test_a_sweep_is_encoded_afresh_with_its_seeds(cli, rerun, wav2vec2, manifest, own_cache):
    varied = "seed=3", "stress.snr_db=5", "search=sample,greedy"
    cli("run", "-m", *wav2vec2, f"data.path={manifest}", *varied, "output_dir=out")
    rerun(SAME)
    assert list(asrdecode.load_sweep("again").runs["cached"]) == [0, 3]
    assert files(own_cache) and not list(Path("again").glob(".*"))
    clip = next(asrdecode.read_manifest(manifest))
    soundfile.write(clip.audio, tiny.noise(1, seed=9), 16_000)
    assert f"audio changed: {clip.id!r}" in rerun(DIFFERENT)


def test_a_users_modules_are_found_and_checked(cli, rerun, project, monkeypatch):
    Path("code/parts").mkdir(parents=True)
    Path("code/parts/values.py").write_text("WEIGHT = 0\n")
    source = "import asrdecode, numpy\ndef bonus():\n    from .values import WEIGHT\n"
    Path("code/parts/mine.py").write_text(source + "    return asrdecode.LengthBonus(WEIGHT)\n")

    def forget_modules():
        for name in "parts", "parts.mine", "parts.values":
            sys.modules.pop(name, None)

    sys.path.append(str(project / "code"))
    assert list(own_code({"_target_": "parts.mine.bonus"})) == ["parts.mine", "parts.values"]
    cli(*RUN, "+scorers.mine._target_=parts.mine.bonus")
    sys.path.remove(str(project / "code"))
    forget_modules()
    rerun(SAME)
    forget_modules()
    (project / "code/parts/values.py").write_text("WEIGHT = 0.0\n")
    assert "code/parts/values.py has changed" in rerun(ONLY_INPUTS)
    forget_modules()


def test_a_released_run_is_pinned_and_checked_as_far_as_it_recorded(
    rerun, checkpoints, monkeypatch
):
    asked = set()

    def small(name, revision, *place):
        asked.add(revision)
        return registry._open_path(str(checkpoints["wav2vec2"]), *place)

    monkeypatch.setattr(registry, "_open_on_hub", small)
    old = shutil.copytree(STORED / "run-1-without-counts", Path("old").absolute())
    config = yaml.safe_load((old / "config.yaml").read_text())
    config["search"]["compiled"] = False
    (old / "config.yaml").write_text(yaml.safe_dump(config))
    printed = rerun(DIFFERENT, folder=old)
    assert asked == {asrdecode.load_run(old).provenance["checkpoint_revision"]}
    assert "Not recorded: the working folder" in printed and "Changed" not in printed


def test_a_released_runs_inputs_tell_its_working_folder(cli, rerun, project, tmp_path):
    cli(*RUN)
    path = Path(shutil.move("out", tmp_path), "provenance.json")
    provenance = json.loads(path.read_text())
    del provenance["origin"], provenance["revisions"]
    provenance["data_hash"] = released_data_hash(asrdecode.read_manifest("test.jsonl"))
    path.write_text(json.dumps(provenance))
    rerun(SAME, folder=path.parent)
    (project / "names.txt").write_text("melchizedek\nzerubbabel\n")
    assert "names.txt has changed" in rerun(ONLY_INPUTS, folder=path.parent)


def test_a_run_from_python_is_refused_with_the_reason(rerun):
    recognizer = asrdecode.Recognizer(asrdecode.StoredLogits("vocab.json"), asrdecode.Greedy())
    asrdecode.run(recognizer, "test.jsonl", "out")
    assert "put together in Python" in rerun(FAILED)
