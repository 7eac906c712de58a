"""The examples for Ray, Slurm and Optuna, on a small checkpoint."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from omegaconf import OmegaConf
from runs import noise_set, results

import asrdecode
from asrdecode.commands import workers

PROGRAM = Path(sys.executable).with_name("asrdecode")
# It runs an array's jobs one after another, on this machine.
SBATCH = """#!/bin/bash
last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
for task in $(seq 0 "$last"); do
  SLURM_JOB_ID=7$task SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash "$1"
done &>sbatch.log &
echo "Submitted batch job 7"
"""
SRUN = (
    '#!/bin/bash\nwhile [[ $1 == -* ]]; do [[ $1 == --unbuffered ]] || shift; shift; done\n"$@"\n'
)


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"needs {module}")


@pytest.fixture
def settings(wav2vec2, tmp_path):
    return [*wav2vec2, f"data.path={noise_set(tmp_path)}", "data.batch_size=2"]


def program(*arguments, **environment):
    options = {"capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run([PROGRAM, *arguments], env=os.environ | environment, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs("ray")
def test_ray_with_two_workers_on_loopback_equals_serial(cli, settings, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    (tmp_path / "where.py").write_text(
        "import os, sys, asrdecode\n"
        "class Where(asrdecode.LengthBonus):\n"
        "    def prepare(self, setup):\n"
        "        if os.environ.get('ON_RAY'):\n"
        "            address = sys.modules['ray'].util.get_node_ip_address()\n"
        "            open(f'{os.getpid()}.worker', 'w').write(address)\n"
        "        return self\n"
    )
    settings += ["+scorers.own._target_=where.Where", "+scorers.own.weight=0.5"]
    cli("run", "-m", *settings, "hotwords=graph", "hotwords.weight=0,1,2,3", "output_dir=serial")
    out = program("run", "experiment=ray", *settings, "output_dir=ray", ON_RAY="1")
    assert all(results(f"ray/{x}") == results(f"serial/{x}") for x in "0123")
    assert [path.read_text() for path in tmp_path.glob("*.worker")] == ["127.0.0.1"] * 2
    assert "hotwords.weight" in out


@pytest.mark.slow
@needs("ray")
def test_ray_joins_a_cluster_that_was_started_elsewhere(settings, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    head = (
        "from asrdecode.commands.workers import start_ray; start_ray({'num_cpus': 1}); "
        "import ray; print(ray.get_runtime_context().gcs_address, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    elsewhere, folder = tmp_path_factory.mktemp("head"), tmp_path_factory.mktemp("joined")
    with subprocess.Popen([sys.executable, "-c", head], cwd=elsewhere, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        monkeypatch.chdir(folder)
        joining = f"hydra.launcher.ray.init.address={address}"
        program("run", "experiment=ray", joining, *settings, "hotwords.weight=1", "output_dir=out")
        cluster.communicate("\n")
    assert asrdecode.load_run(folder / "out/0").metrics["utterances"] == 9


@needs("submitit")
def test_a_slurm_array_of_shards_merges_to_the_whole_run(cli, settings, tmp_path):
    for name, script in {"sbatch": SBATCH, "srun": SRUN, "sacct": "#!/bin/sh\n"}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    two = ["shards=2", "shard=0,1"]
    assert "merge" in program("run", "experiment=slurm", *settings, *two, "output_dir=a", PATH=path)
    cli("merge", "runs=a", "output_dir=merged")
    cli("run", *settings, "output_dir=whole")
    assert results("merged") == results("whole")


@needs("optuna")
def test_optuna_reports_the_best_trial_and_resumes(cli, settings):
    search = ["run", "experiment=optuna", *settings, "hydra.sweeper.n_trials=4", "output_dir=a, b"]
    out = cli(*search, "objective=cer").out
    runs = asrdecode.load_sweep("a, b").runs
    assert runs["hotwords.weight"].nunique() == 4
    assert f"Best: hotwords.weight={runs['hotwords.weight'][runs['cer'].idxmin()]}" in out
    assert cli(*search, "objective=cer").err.count("finished already") == 4
    two = ["objective=[cer,insertions]", "hydra.sweeper.direction=[minimize,minimize]"]
    assert "Best: hotwords.weight=" in cli(*search, *two).out
    assert "no such number" in cli(*search, "objective=speed", fails=True).err


@pytest.mark.parametrize(
    ("device", "gpus", "said"),
    [("cpu", 1, None), ("auto", None, "gpus_per_node=1 asks"), ("auto", 1, "found no GPU")],
)
def test_a_submitit_job_does_not_fall_to_the_cpu_without_a_word(caplog, device, gpus, said):
    launcher = {"_target_": "hydra_submitit_launcher.SlurmLauncher", "gpus_per_node": gpus}
    config = OmegaConf.create({"device": device, "hydra": {"launcher": launcher}})
    workers.warn_of_cpu(config, {"cpu", "cuda"})
    assert said in caplog.text if said else not caplog.text


@pytest.mark.parametrize(
    ("device", "gpus", "given", "each"),
    [("auto", 4, None, 1), ("auto", 0, None, None), ("cpu", 4, None, None), ("cuda", 4, 0.5, 0.5)],
)
def test_each_ray_worker_gets_a_gpu_of_its_own(monkeypatch, device, gpus, given, each):
    monkeypatch.setitem(
        sys.modules, "ray", SimpleNamespace(cluster_resources=lambda: {"GPU": gpus})
    )
    remote = {"num_gpus": given} if given else {}
    config = OmegaConf.create(
        {"device": device, "hydra": {"launcher": {"ray": {"remote": remote}}}}
    )
    OmegaConf.set_struct(config, True)
    workers.share_gpus(config)
    assert config.hydra.launcher.ray.remote.get("num_gpus") == each
