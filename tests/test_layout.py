"""Rules of the source's layout that import-linter cannot state. `make lint` runs them too."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = "asrdecode", "benchmarks", "examples", "experiments"
TREES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
}
KINDS = {"ctc", "transducer", "attention"}
TYPES = r"\b(\w+Head|Decoder|Greedy|Beam|Sample)\b"
TOLD_APART_IN = {Path("asrdecode/core/heads.py"), Path("asrdecode/search/strategies.py")}


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "attr", None) or getattr(node, "id", "")


def private_uses(trees):
    """Of a private name that only other packages of ours define. A package is one folder."""
    homes = defaultdict(set)
    for path, tree in trees.items():
        for name in filter(is_private, defined(tree)):
            homes[name].add(path.parent)
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("asrdecode"):
                foreign = Path(*node.module.split(".")).parent != path.parent
                names = [x.name for x in node.names if is_private(x.name) and foreign]
            elif isinstance(node, ast.Attribute) and homes.get(node.attr):
                names = [node.attr] * (path.parent not in homes[node.attr])
            else:
                continue
            yield from (f"{path}:{node.lineno} {name}" for name in names)


def kind_tests(trees):
    """Comparisons with the name of a kind, and tests of a head's or a strategy's class."""
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare):
                found = any(getattr(x, "value", None) in KINDS for x in ast.walk(node))
            elif isinstance(node, ast.Call) and ast.unparse(node.func).startswith("is"):
                found = len(node.args) == 2 and re.search(TYPES, ast.unparse(node.args[1]))
            else:
                continue
            if found and path.parts[0] == "asrdecode" and path not in TOLD_APART_IN:
                yield f"{path}:{node.lineno}"


def test_no_package_uses_anothers_private_names():
    assert list(private_uses(TREES)) == []


def test_kinds_and_strategies_are_told_apart_only_where_they_are_defined():
    assert list(kind_tests(TREES)) == []


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        (private_uses, "x._secret()"),
        (private_uses, "from asrdecode.one.a import _secret"),
        (kind_tests, "setup.kind == 'ctc'"),
        (kind_tests, "isinstance(search, Beam | Sample)"),
    ],
)
def test_a_breach_is_found(rule, line):
    sources = {"asrdecode/one/a.py": "def _secret(): ...", "asrdecode/two/b.py": line}
    [found] = rule({Path(name): ast.parse(text) for name, text in sources.items()})
    assert found.startswith(f"{Path('asrdecode/two/b.py')}:1")
