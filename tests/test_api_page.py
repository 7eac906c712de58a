"""The public names' docstrings, the page that lists them, and their types."""

import doctest
import inspect
import re
import shutil
import subprocess
import sys

import pytest
from test_manual import ROOT, reader  # noqa: F401
from tiny_lms import lms  # noqa: F401

import asrdecode

PUBLIC = {name: getattr(asrdecode, name) for name in asrdecode.__all__}
PAGE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


def test_each_public_name_is_on_the_page_once():
    assert sorted(re.findall(r"^::: asrdecode\.(\w+)$", PAGE, re.MULTILINE)) == sorted(PUBLIC)


def test_each_public_name_has_an_example_and_each_method_a_docstring():
    for name, item in PUBLIC.items():
        assert re.search(r"\w.*\n\s+Examples?:\n\s+>>> ", item.__doc__, re.DOTALL), name
        for key, member in vars(item).items():
            if not key.startswith("_") and (callable(member) or isinstance(member, property)):
                assert inspect.getdoc(getattr(item, key)), f"{name}.{key}"


def test_documented_arguments_exist():
    for name, item in PUBLIC.items():
        section = re.search(r"^Args:\n((?: .*\n)+)", inspect.getdoc(item), re.MULTILINE)
        if section:
            arguments = set(re.findall(r"^    \**(\w+):", section[1], re.MULTILINE))
            assert arguments and arguments <= inspect.signature(item).parameters.keys(), name


@pytest.mark.usefixtures("reader")
def test_the_examples_run(cli, lms, tmp_path, tmp_path_factory, monkeypatch):  # noqa: F811
    """Each has its own names, and its own copy of the user's files."""
    shutil.copytree(lms["whisper"][0], "distilbert/distilgpt2")
    shards = "shards=2", "shard=0,1", "data.path=set.jsonl", "output_dir=parts"
    cli("run", "-m", "model=wav2vec2", *shards)
    runner, names, failures = doctest.DocTestRunner(verbose=False), {"__name__": "example"}, []

    def follow(name, text, names):
        examples = doctest.DocTestParser().get_doctest(text, names, name, None, None)
        runner.run(examples, out=failures.append, clear_globs=False)
        return examples.globs

    names = follow("the opening lines", re.search(r"```pycon\n(.*?)```", PAGE, re.DOTALL)[1], names)
    for name, item in PUBLIC.items():
        folder = tmp_path_factory.mktemp("example")
        monkeypatch.chdir(shutil.copytree(tmp_path, folder, dirs_exist_ok=True))
        follow(name, item.__doc__, names)
    assert not failures, "".join(failures)
    assert runner.tries > len(PUBLIC)


@pytest.mark.slow
def test_mypy_sees_the_real_signatures(tmp_path):
    """Without the cache that `make lint` leaves, it reads all of torch, which takes long."""
    lines = [f"reveal_type(asrdecode.{name})" for name in PUBLIC]
    program = tmp_path / "program.py"
    program.write_text("\n".join(["import asrdecode", *lines, "asrdecode.Beam(beam_width=8)"]))
    command = [sys.executable, "-m", "mypy", program]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    types = dict(zip(PUBLIC, re.findall(r'Revealed type is "(.*)"', output), strict=True))
    assert [name for name, found in types.items() if not found.startswith("def ")] == []
    assert "model: asrdecode.models.base.Model" in types["Recognizer"]
    [error] = re.findall(r":\d+: error: (.*)", output)
    assert 'Unexpected keyword argument "beam_width" for "Beam"' in error
