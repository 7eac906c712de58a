"""What programs and stored files rely on.

A line of public_api.txt may gain optional arguments or keys, and must lose nothing. After such an
addition, `python tests/test_public_api.py` writes the file again.
"""

import inspect
import json
import re
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

import asrdecode
from asrdecode.commands.main import COMMANDS

PINNED, STORED = Path(__file__).with_name("public_api.txt"), Path(__file__).with_name("stored")
FIRST = "THE TRAIN LEADS EARLY SO PLEASE PACK YOUR BAGS TO NIGHT"  # of the stored runs
ERRORS, WORDS = 6, 55


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([x.replace(annotation=x.empty) for x in parameters])


def members(kind):
    """Not the fields, which its signature has, nor what a public base class has."""
    bases = [x for x in kind.__mro__[1:] if x.__name__ in asrdecode.__all__]
    ours = (x for x in kind.__mro__ if x.__module__.startswith("asrdecode"))
    names = {name for x in ours for name in vars(x) if not name.startswith("_")}
    names -= {*getattr(kind, "__dataclass_fields__", ()), *(x for base in bases for x in dir(base))}
    yield from (f" is a {base.__name__}" for base in bases)
    for name in sorted(names):
        value = getattr(kind, name)
        yield f".{name}{signature(value) if callable(value) else ''}"


def python_names():
    for name in asrdecode.__all__:
        item = getattr(asrdecode, name)
        if item is asrdecode.InputError:
            yield f"{name} is a {item.__base__.__name__}"
        else:
            yield f"{name}{signature(item)}"
            yield from (name + each for each in (members(item) if inspect.isclass(item) else ()))


def dotted(node, prefix=""):
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def config_keys():
    conf = Path(str(files("asrdecode.conf")))
    for path in sorted([*conf.glob("*.yaml"), *conf.glob("*/*.yaml")]):
        if path.parent.name != "experiment" and path.stem != "program":
            keys = {*dotted(yaml.safe_load(path.read_text()) or {})} - {"defaults"}
            yield " ".join([f"{path.relative_to(conf).as_posix()}:", *sorted(keys)])


def public_api():
    return [*python_names(), *(f"asrdecode {name}" for name in COMMANDS), *config_keys()]


def test_the_public_names_signatures_commands_and_keys_are_as_pinned():
    assert public_api() == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_manual_names_every_public_member():
    """What only the reference shows should be private. A field is described with its class."""
    pages = [x for x in (PINNED.parents[1] / "docs").glob("*.md") if x.name != "api.md"]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    unnamed = [
        f"{kind}.{member}"
        for kind, member in re.findall(r"^(\w+)\.(\w+)", "\n".join(python_names()), re.MULTILINE)
        if member not in shown and member not in getattr(getattr(asrdecode, kind), "_fields", ())
    ]
    assert unnamed == []


def configured_parts():
    """Each part that a packaged config builds, with the values that the config gives it."""
    conf = Path(str(files("asrdecode.conf")))
    for path in sorted(conf.glob("*/*.yaml")):
        node = yaml.safe_load(path.read_text()) or {}
        if node.get("_target_", "").startswith("asrdecode.") and path.parent.name != "model":
            yield f"{path.parent.name}={path.stem}", node.pop("_target_").split(".")[1], node
    for name, key, target in [
        ("decoding", "grammar", "Grammar"),
        ("streaming", "stream", "Streaming"),
        ("run", "stress", "Stress"),
    ]:
        yield key, target, yaml.safe_load((conf / f"{name}.yaml").read_text())[key]
    yield "data", "Recognizer", yaml.safe_load((conf / "data/demo.yaml").read_text())
    for target in "Recognizer", "load_model":
        yield "decoding", target, yaml.safe_load((conf / "decoding.yaml").read_text())


def test_a_config_repeats_the_defaults_of_its_class():
    """Hydra needs each key in a file. Only a choice that is a preset may give it another value."""
    different = {
        f"{choice} {key}"
        for choice, target, node in configured_parts()
        for key, parameter in inspect.signature(getattr(asrdecode, target)).parameters.items()
        if key in node
        and parameter.default is not parameter.empty
        and not isinstance(node[key], dict)
        and node[key] != "${seed}"
        and node[key] != (list(x) if isinstance(x := parameter.default, tuple) else x)
    }
    assert different == {"lm=llm mode"}


def test_python_and_the_commands_have_the_same_default_parts(cli, wav2vec2, manifest, models):
    cli("run", *wav2vec2, f"data.path={manifest}", "output_dir=command")
    python = asrdecode.run(asrdecode.Recognizer(models["wav2vec2"]), manifest, "python")
    command = asrdecode.load_run("command")
    for part in "search", "guard", "fallback", "long_audio":
        assert python.provenance[part] == command.provenance[part]
    assert python.provenance["guard"]["name"] == "AudioGuard"
    assert [row["words"] for row in python.rows()] == [row["words"] for row in command.rows()]


@pytest.mark.parametrize("name", ["run-1", "run-1-without-counts"])
def test_a_stored_run_opens_whole(name, tmp_path):
    """wav2vec2 on six demo clips, with their hotwords. Never write these folders again."""
    folder = shutil.copytree(STORED / name, tmp_path / name)
    run = asrdecode.load_run(folder)
    rows = list(run.rows())
    assert (run.metrics["utterances"], run.metrics["reference_words"]) == (6, WORDS)
    assert run.config["search"]["beam_size"] == 4
    assert run.provenance["checkpoint"] == "facebook/wav2vec2-base-960h"
    assert rows[0]["pred_text"] == FIRST
    assert [word["text"] for word in rows[0]["words"]] == FIRST.split()

    assert asrdecode.load_sweep(folder).utterances["errors"].sum() == ERRORS
    again = asrdecode.score(folder, folder, tmp_path / "again", baseline=folder)
    assert again.metrics["wer"] == run.metrics["wer"] == pytest.approx(100 * ERRORS / WORDS)
    asrdecode.report(folder, tmp_path / "report")
    assert f"{100 * ERRORS / WORDS:.2f}" in (tmp_path / "report/report.md").read_text()
    asrdecode.export(folder, tmp_path / "nist")
    assert FIRST.lower() in (tmp_path / "nist/hyp.trn").read_text()


def test_a_stored_lm_scores_as_its_source(tmp_path):
    (text := tmp_path / "text.txt").write_text("the cat sat on a dog\n")
    compiled, source = (
        asrdecode.perplexity(STORED / x, text) for x in ("lm-1.safetensors", "lm.arpa")
    )
    assert compiled == source and source.unknown == 1


def test_a_stored_confidence_map_keeps_its_weights(models):
    stored = asrdecode.ConfidenceMap(STORED / "confidence-1.json")
    weights = asrdecode.Recognizer(models["wav2vec2"], confidence=stored).confidence.weights
    assert list(weights) == list(json.loads(Path(stored.path).read_text())["weights"].values())


if __name__ == "__main__":
    PINNED.write_text("\n".join(public_api()) + "\n", encoding="utf-8")
