"""The package as a stranger gets it: installed, and used outside the checkout.

Each environment is new, but borrows its dependencies from this one, since they take gigabytes.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import asrdecode

ROOT = Path(__file__).parents[1]
SCORER = """import asrdecode

class Twice(asrdecode.LengthBonus):
    def gains(self, state, log_probs):
        return 2 * state
"""


def call(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed."""
    folder = tmp_path_factory.mktemp("clone") / "asrdecode"
    left_out = (ROOT / ".gitignore").read_text().replace("/", "").split()
    shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(".git", *left_out))
    author = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in ["init"], ["add", "."], [*author, "commit", "-m", "all"]:
        call("git", *arguments, cwd=folder)
    return folder


@pytest.mark.weights
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_install_decodes_the_demo_with_a_users_config_and_scorer(repository, tmp_path, source):
    pip, package = [sys.executable, "-m", "pip"], f"git+{repository.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ".", cwd=repository)
        [package] = tmp_path.glob("asrdecode-*.whl")
    venv.create(home := tmp_path / "env")
    call(*pip, "--python", home / "bin/python", "install", "--no-deps", package, cwd=tmp_path)
    [packages] = home.glob("lib/*/site-packages")
    borrowed = (folder for folder in sys.path if folder.endswith("site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(borrowed))

    (work := tmp_path / "work").mkdir()
    (work / "mine.py").write_text(SCORER)
    (work / "conf/search").mkdir(parents=True)
    (work / "conf/search/wide.yaml").write_text("defaults: [beam, _self_]\nbeam_size: 9\n")
    where = "import asrdecode.conf as conf; print(conf.__file__)"
    assert call(home / "bin/python", "-c", where, cwd=work).startswith(str(packages))
    assert not (packages / "conf").exists() and not (packages / "experiments").exists()
    tracked = call("git", "ls-files", "asrdecode", cwd=repository).split()
    assert [name for name in tracked if not (packages / name).exists()] == []
    assert list(packages.glob("asrdecode-*.dist-info/**/LICENSE"))

    own = "--config-dir conf search=wide +scorers.own._target_=mine.Twice +scorers.own.weight=0.01"
    # The packaged experiment makes it a sweep, which these choices cut down to one point.
    sweep = "experiment=demo model=wav2vec2 hotwords=none output_dir=out"
    call(home / "bin/asrdecode", "run", *own.split(), *sweep.split(), cwd=work)
    run = asrdecode.load_run(work / "out/0")
    assert run.metrics["utterances"] == 12 and run.metrics["wer"] < 25
    assert run.config["search"]["beam_size"] == 9
    assert all(row["score_parts"]["own"] > 0 for row in run.rows())
