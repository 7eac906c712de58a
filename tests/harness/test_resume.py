"""Sweeps that are stopped, and sets that are split."""

import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys

import pytest
import soundfile
import tiny
from runs import files, noise_set, results

import asrdecode
from asrdecode import InputError, load_run
from asrdecode.commands.main import main
from asrdecode.harness import evaluate
from asrdecode.harness.steps import Steps


@pytest.fixture
def command(checkpoints, tmp_path):
    model = ["model=parakeet_tdt", f"model.checkpoint={checkpoints['parakeet_tdt']}"]
    data = [f"data.path={noise_set(tmp_path)}", "data.batch_size=2"]
    return ["run", *model, *data, "hotwords=graph"]


@pytest.fixture
def steps(monkeypatch):
    """The steps that were taken. The one whose number is `stop_at` is interrupted."""

    class Taken(list):
        stop_at = None

    def take(self, clips):
        if len(taken) == taken.stop_at:
            taken.stop_at = None
            raise KeyboardInterrupt
        taken.append(list(clips))
        return real(self, clips)

    taken, real = Taken(), Steps.take
    monkeypatch.setattr(Steps, "take", take)
    return taken


def _child(arguments, folder, environment, kill_at, largest_file):
    os.environ.update(environment)
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    left = [kill_at]

    def kill_at_a_file_operation(event, details):
        if event in ("open", "os.rename", "os.remove") and "site-packages" not in str(details[0]):
            left[0] -= not str(details[0]).endswith((".py", ".pyc", ".yaml"))
            if left[0] == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_at_a_file_operation)
    sys.exit(main(arguments))


def in_a_process(arguments, folder, kill_at=-1, largest_file=resource.RLIM_INFINITY):
    context = multiprocessing.get_context("forkserver")  # which imports torch only once
    context.set_forkserver_preload(
        ["asrdecode.commands.run", "asrdecode.models.fastconformer.parakeet"]
    )
    settings = arguments, folder, dict(os.environ), kill_at, largest_file
    child = context.Process(target=_child, args=settings)
    child.start()
    child.join()
    return child.exitcode


def assert_alike(folder, other):
    """A kill can leave part of a batch in the cache. The rest is then encoded in a smaller batch,
    which rounds differently."""
    own, expected = (json.dumps(results(x)) for x in (folder, other))
    near = json.loads(expected, parse_float=lambda x: pytest.approx(float(x), abs=1e-4))
    assert json.loads(own) == near


@pytest.mark.slow
def test_a_sweep_that_is_killed_at_random_points_gives_the_same_files(cli, command, tmp_path):
    sweep = [*command, "-m", "hotwords.weight=0,1,2,3"]
    cli(*sweep, "output_dir=whole", "cache=false")
    draws, finished, kills = random.Random(0), {}, 0
    while status := in_a_process(
        [*sweep, "output_dir=out"], tmp_path, draws.randint(20, 120 + 12 * kills)
    ):
        assert status == -signal.SIGKILL
        kills += 1
        for path in tmp_path.glob("out/*/metrics.json"):
            assert_alike(path.parent, tmp_path / "whole" / path.parent.name)
            assert finished.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns
    assert kills >= 5 and finished and files(tmp_path / "out") == files(tmp_path / "whole")
    for point in "0123":
        assert_alike(tmp_path / "out" / point, tmp_path / "whole" / point)


def test_a_full_disk_is_a_message_and_the_same_command_finishes(cli, command, tmp_path, steps):
    cli(*command, "output_dir=whole")
    every, size = len(steps), (tmp_path / "whole/hypotheses.jsonl").stat().st_size
    assert in_a_process([*command, "output_dir=out"], tmp_path, largest_file=size * 2 // 3) == 1
    assert not (tmp_path / "out/metrics.json").exists()
    cli(*command, "output_dir=out")
    assert 0 < len(steps) - every < every
    assert results(tmp_path / "out") == results(tmp_path / "whole")
    assert files(tmp_path / "out") == files(tmp_path / "whole")


@pytest.mark.parametrize("mode", [[], ["stream.chunk_ms=400", "data.batch_size=1"]], ids=str)
def test_without_an_output_dir_the_same_command_finds_its_folder(
    cli, command, tmp_path, steps, monkeypatch, mode
):
    monkeypatch.setattr(evaluate, "WINDOW", 5)
    cli(*command, *mode, "output_dir=whole")
    expected, steps.stop_at = steps[:], len(steps) + 2
    assert main([*command, *mode]) == 130
    [stopped] = (tmp_path / "outputs").iterdir()
    folder = stopped.rename(stopped.with_name("2020-01-01_00-00-00"))
    assert "going on" in cli(*command, *mode).err
    assert steps == expected * 2 and results(folder) == results(tmp_path / "whole")


@pytest.mark.parametrize("change", ["nothing", "setting", "audio", "list", "scorer", "resume"])
def test_nothing_is_kept_across_a_change(cli, command, tmp_path, steps, change):
    (tmp_path / "names.txt").write_text("tree\n")
    source = tmp_path / f"scorer_{change}.py"
    source.write_text("import asrdecode\nclass Mine(asrdecode.LengthBonus): pass\n")
    sweep = [*command, "-m", "search=greedy,beam", "hotwords.file=names.txt", "output_dir=out"]
    sweep += [f"+scorers.mine._target_={source.stem}.Mine", "+scorers.mine.weight=0"]
    steps.stop_at = 7  # the first point has five
    assert main(sweep) == 130
    if change == "audio":
        soundfile.write(tmp_path / "0.wav", tiny.noise(0.3, 99), 16_000, "FLOAT")
    if path := {"list": tmp_path / "names.txt", "scorer": source}.get(change):
        path.write_text(path.read_text() + "pass\n")
    del sys.modules[source.stem]  # as a new process would lack it
    more = {"setting": ["hotwords.weight=9"], "resume": ["resume=false"]}.get(change, [])
    out = cli(*sweep, *more).out
    assert len(steps) - 7 == (3 if change == "nothing" else 10)
    assert "greedy" in out and "beam" in out and not list(tmp_path.glob("out/**/.*"))


def test_one_failed_job_is_a_row_and_only_it_runs_again(cli, command, tmp_path, steps):
    (tmp_path / "flaky.py").write_text(
        "import os, asrdecode\n"
        "class Flaky(asrdecode.LengthBonus):\n"
        "    def start(self, batch):\n"
        "        assert self.weight != 2 or os.path.exists('mended'), 'broken'\n"
        "        return super().start(batch)\n"
    )
    sweep = [*command, "-m", "+scorers.x._target_=flaky.Flaky", "+scorers.x.weight=1,2,3"]
    assert "broken" in cli(*sweep, "output_dir=out", fails=True).err
    table = asrdecode.load_sweep("out").runs
    assert list(table["scorers.x.weight"]) == [1, 2, 3]
    assert list(table["error"].notna()) == list(table["wer"].isna()) == [False, True, False]
    (tmp_path / "mended").touch()
    steps.clear()
    cli(*sweep, "output_dir=out")
    assert 0 < len(steps) <= 5 and asrdecode.load_sweep("out").runs["error"].isna().all()


@pytest.mark.parametrize(
    ("shards", "mode"),
    [(3, ["search.nbest=2", "diagnose=true"]), (7, []), (2, ["stream.chunk_ms=400"])],
    ids=str,
)
def test_shards_merge_to_the_whole_run(cli, command, tmp_path, monkeypatch, shards, mode):
    monkeypatch.setattr(evaluate, "WINDOW", 5)
    cli(*command, *mode, "output_dir=whole")
    cli(*command, *mode, "-m", f"shards={shards}", f"shard=range({shards})", "output_dir=parts")
    assert load_run("parts/0").metrics["utterances"] < 9
    cli("merge", "runs=parts", "output_dir=merged")
    assert results("merged") == results("whole")
    assert files(tmp_path / "merged") == files(tmp_path / "whole")
    assert load_run("merged").provenance["data_hash"] == load_run("whole").provenance["data_hash"]


def test_a_sharded_sweep_merges_to_a_sweep_and_a_missing_shard_is_named(cli, command, tmp_path):
    cli(*command, "-m", "shards=2", "shard=0,1", "search=greedy,beam", "output_dir=parts")
    assert len(asrdecode.merge("parts", "merged")) == 2
    for _ in range(2):
        assert len(asrdecode.merge("parts", "parts/all")) == 2
    shutil.rmtree("parts/all")
    sweep = asrdecode.load_sweep("merged")
    assert sweep.settings == ["search"] and list(sweep.runs["utterances"]) == [9, 9]
    assert "no shard=1" in cli("merge", "runs=[parts/0,parts/3]", "output_dir=x", fails=True).err
    with pytest.raises(InputError, match="is not a shard"):
        asrdecode.merge("merged", "x")
    (tmp_path / "parts/1/failure.json").write_text(json.dumps({"error": "out of memory"}))
    with pytest.raises(InputError, match="has not finished: out of memory"):
        asrdecode.merge("parts", "x")


def test_shards_that_never_counted_attempts_merge_without_a_count(cli, command, tmp_path):
    cli(*command, "-m", "shards=2", "shard=0,1", "output_dir=parts")
    [whole] = asrdecode.merge("parts", "merged")
    assert (
        whole.metrics["attempts"] == sum(len(row.get("attempts", ())) for row in whole.rows()) >= 7
    )
    for path in tmp_path.glob("parts/*/metrics.json"):
        metrics = json.loads(path.read_text())
        path.write_text(json.dumps({key: metrics[key] for key in metrics if "attempts" not in key}))
    [older] = asrdecode.merge("parts", "older")
    assert older.metrics == {key: x for key, x in whole.metrics.items() if "attempts" not in key}
