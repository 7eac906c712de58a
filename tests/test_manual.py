"""Every command and program in the README and docs/, with small checkpoints for the named models.

A page's examples run in order, in a folder that has the files which the manual speaks of.
"""

import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tiny
import yaml
from omegaconf import OmegaConf
from runs import write_lines
from tiny_lms import save_lm
from transformers import PreTrainedTokenizerFast

import asrdecode
from asrdecode.commands.main import COMMANDS
from asrdecode.models import registry
from experiments import __main__ as study
from experiments import demo
from experiments.questions import Question

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = "asrdecode|make|python|pip|sclite"
# These take long or start other processes. Each has a test of its own, which must hold these words.
ELSEWHERE = {
    "experiment=ray": ("commands/test_launchers.py", "experiment=ray"),
    "experiment=slurm": ("commands/test_launchers.py", "experiment=slurm"),
    "experiment=optuna": ("commands/test_launchers.py", "experiment=optuna"),
    "experiments demo": ("test_study.py", '"demo"]'),
    "pip install": ("test_install.py", '"install"'),
    "--noconftest": ("runtime/test_cuda.py", "--noconftest"),
}
NEED_THE_REAL_SETS = {f"experiments.{x}" for x in ("openai_reference", "word_times", "confidence")}
STAND_INS = {
    "arecord": "head -c 32000 call.wav | tail -c 30000",
    "curl": 'cat "public/$(basename "${@: -1}")"',
    "git": 'cp -r "public/$(basename "${@: -1}")" .',
}


def examples(page):
    """Each fenced block and each command in running text, with its language and the text before."""
    text = page.read_text(encoding="utf-8")
    for found in re.finditer(r"```(\w+)\n(.*?)```|`([^`]+)`", text, re.DOTALL):
        inline = " ".join((found[3] or "").split())
        if found[1]:
            yield found[1], found[2], text[: found.start()]
        elif re.match(rf"({PROGRAMS}) ", inline):
            yield "sh", inline, ""


class Reader:
    """Types a page's examples. asrdecode and Python run in this process, to save their imports."""

    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch = cli, monkeypatch
        model = asrdecode.load_model("nvidia/parakeet-tdt-0.6b-v3")
        self.names = {"asrdecode": asrdecode, "model": model}

    def follow(self, language, code, before):
        if language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                self.type(line)
        elif language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(code, self.names)
            assert printed.getvalue() or not re.search(r"^print\(", code, re.MULTILINE)
            with open("mine.py", "a") as file:
                file.write(code * ("\nclass " in code))
            sys.modules.pop("mine", None)
        elif language == "yaml":
            path = Path(re.findall(r"`(\S+\.yaml)`", before)[-1])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code)
        elif code.startswith("# A comment"):
            Path("names.txt").write_text(code)
            assert len(asrdecode.HotwordLists(file="names.txt").shared) == 3

    def type(self, line):
        line = re.sub(r"\s+#.*|\.venv/bin/(?!activate)|^PYTHONPATH=\S+ ", "", line)
        program, *arguments = shlex.split(re.sub(r"offset=\d+", "offset=1", line))
        if other := next(
            (x for key, x in ELSEWHERE.items() if key in " ".join([program, *arguments])), None
        ):
            assert other[1] in (ROOT / "tests" / other[0]).read_text()
            self.check_without_running(program, arguments)
        elif "| asrdecode" in line:
            source, _, rest = line.partition(" | ")
            self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(shell(source))))
            self.type(rest)
        elif program == "asrdecode":
            self.asrdecode(arguments)
        elif program == "python":
            self.python(arguments)
        elif program == "make":
            dry = ["make", "-s", "-n", "-C", ROOT, "-o", ".venv/installed", "DATA=demo", *arguments]
            dry += ["-o", ".venv/bin/asrdecode"]
            recipe = subprocess.check_output(dry, text=True).splitlines()
            for command in recipe if arguments[0] in ("demo", "results") else ():
                self.type(command)
        elif program == "source":
            assert f"BIN := {Path(arguments[0]).parent}" in (ROOT / "Makefile").read_text()
        else:
            shell(line)

    def check_without_running(self, program, arguments):
        """A command's config must compose, and the files and extras that it names must exist."""
        if program == "asrdecode":
            composed = self.cli(*(x for x in arguments if x != "-m"), "--cfg", "all").out
            assert re.search(r"_target_: hydra_plugins\.", composed)
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        for argument in arguments:
            assert not argument.endswith(".py") or (ROOT / argument).is_file()
            for names in re.findall(r"\[([a-z,]+)\]", argument) if program == "pip" else ():
                assert set(names.split(",")) <= extras["optional-dependencies"].keys()

    def asrdecode(self, arguments):
        if len(arguments) == 1:  # only named
            assert arguments[0] in COMMANDS
        elif ">" in arguments:
            assert "-->" in self.cli(*arguments[: arguments.index(">")]).out
        else:
            printed = self.cli(*arguments).out
            given = dict(x.lstrip("+").split("=", 1) for x in map(str, arguments) if "=" in x)
            assert printed or list(Path(given["output_dir"]).iterdir())
            if arguments[0] in ("run", "score") and "Saved in" in printed:
                check_runs(re.search("Saved in (.*)", printed)[1], given)

    def python(self, arguments):
        if arguments[0].startswith("examples/"):
            self.monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
            return
        if NEED_THE_REAL_SETS.intersection(arguments):
            self.monkeypatch.setattr(sys, "argv", [arguments[1], "--help"])
            with pytest.raises(SystemExit, match="0"):
                runpy.run_module(arguments[1], run_name="__main__")
            return
        if arguments[0] != "-m":
            self.monkeypatch.setattr(sys, "argv", [arguments[0], "--help"])
            with pytest.raises(SystemExit, match="0"):
                runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
            return
        self.monkeypatch.setattr(sys, "argv", arguments[1:])
        if arguments[1] == "experiments":
            study.main()
            assert sorted(os.listdir("results")) == ["beams", "hotwords"]
        else:
            runpy.run_module(arguments[1], run_name="__main__")


def check_runs(folder, given):
    """Every point has decoded or scored every clip, with the settings that the page gave."""
    sweep = asrdecode.load_sweep(folder)
    assert sweep.runs["error"].isna().all() and (sweep.runs["failed"] == 0).all()
    assert sweep.runs["utterances"].sum() == len(sweep.utterances) > 0
    for run in sweep.finished.values():
        stored = OmegaConf.create(dict(run.config))
        for key, value in given.items():
            if isinstance(found := OmegaConf.select(stored, key), int | float) and "(" not in value:
                assert found in [yaml.safe_load(x) for x in value.split(",")], key


def shell(line):
    if line.startswith("sclite") and not shutil.which("sclite"):
        line = f"sctk {line}" if shutil.which("sctk") else pytest.skip("needs NIST's sclite")
    functions = "".join(f"{name}() {{ {body}; }}; " for name, body in STAND_INS.items())
    return subprocess.check_output(["bash", "-eo", "pipefail", "-c", functions + line])


class SmallQuestion(Question):
    """With a point or two in each part."""

    def __init__(self, name):
        super().__init__(name)
        for grid in self.parts.values():
            demo.shrink(grid)


def write_users_files():
    for name in "call.wav", "talk.mp3", "monday.wav", "tuesday.wav":
        soundfile.write(name, tiny.noise(1.5), 16_000)
    Path("set").mkdir()
    row = {
        "audio_filepath": str(Path("call.wav").absolute()),
        "text": "ask melchizedek",
        "lang": "en",
    }
    for name in "set/manifest", "manifest", "set", "dev", "test", "large":
        write_lines(Path(f"{name}.jsonl"), [{"id": "row-17", **row}])
    Path("other.tsv").write_text("row-17\task ann\n")
    Path("names.txt").write_text("Melchizedek\n")
    Path("slides.txt").write_text("Agenda: Zerubbabel asks Melchizedek\n")
    for name in "corpus.txt", "test.txt", "talk.txt":
        Path(name).write_text("ask melchizedek\nask ann\n")
    asrdecode.build_lm("corpus.txt", "lm.arpa")


def write_public_sets():
    """In the layout of the real archives."""
    path = Path("public/LibriSpeech/test-other/3005/1/3005-1-0000.flac")
    path.parent.mkdir(parents=True)
    soundfile.write(path, tiny.noise(1), 16_000)
    with tarfile.open("public/test-other.tar.gz", "w:gz") as file:
        file.add("public/LibriSpeech", "LibriSpeech")
    lists, pool = Path("public/fbai-speech/is21_deep_bias"), demo.write_data(Path("public/demo"))
    for folder in "ref", "words":
        (lists / folder).mkdir(parents=True)
    row = '3005-1-0000\task melchizedek\t["melchizedek"]\t["melchizedek", "nahum"]\n'
    (lists / "ref/test-other.biasing_100.tsv").write_text(row)
    (pool / "text/rare_words.txt").rename(lists / "words/all_rare_words.txt")


@pytest.fixture
def reader(cli, checkpoints, monkeypatch):
    def small(name, revision, *place):
        families = {"citrinet": "parakeet_ctc", "tdt": "parakeet_tdt"} | {x: x for x in checkpoints}
        [family, *_] = (family for word, family in families.items() if word in name)
        return registry._open_path(str(checkpoints[family]), *place)

    monkeypatch.setattr(registry, "_open_on_hub", small)
    monkeypatch.setattr(study, "Question", SmallQuestion)
    write_users_files()
    return Reader(cli, monkeypatch)


@pytest.mark.parametrize("page", [x for x in PAGES if any(examples(x))], ids=lambda x: x.name)
def test_a_pages_examples_run(page, reader, cli, checkpoints, tmp_path):
    if page.name == "analysis.md":
        cli(
            "run",
            "-m",
            "data.path=set.jsonl",
            "hotwords=graph",
            "hotwords.weight=0,1",
            "output_dir=sweep",
        )
        cli("run", "data.path=set.jsonl", "output_dir=out")
    elif page.name in ("extending.md", "grammars.md"):
        shutil.copytree(ROOT / "examples", "examples")
    elif page.name == "methods.md":
        file = str(checkpoints["whisper"] / "tokenizer.json")
        tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, eos_token="<|endoftext|>")
        save_lm(Path("HuggingFaceTB/SmolLM2-135M"), tokenizer)
    elif page.name == "nemo.md":
        pytest.importorskip("nemo", reason="needs the nemo extra")
        import tiny_nemo

        tiny_nemo.save_checkpoint("hybrid", tmp_path).rename("tuned.nemo")
    elif page.name == "own-model.md":
        shutil.copytree(checkpoints["wav2vec2"], "my-hubert")
        shutil.copy("my-hubert/vocab.json", ".")
        np.save(
            "row-17.npy", np.eye(len(asrdecode.load_model("my-hubert").vocabulary))[[5, 0, 6]] * 9
        )
        write_lines(Path("logits.jsonl"), [{"logits_filepath": "row-17.npy", "text": "ask"}])
    elif page.name == "reproducing.md":
        write_public_sets()
    for example in examples(page):
        reader.follow(*example)


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], target
