"""Write docs/api.md from the docstrings and signatures of the public names."""

import argparse
import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import asrdecode

PAGE = Path(__file__).with_name("api.md")
TOPICS = {
    "Decoding": (
        "Recognizer load_model StoredLogits cached Utterance read_manifest EncodedBatch InputError"
    ),
    "Results": "Result Hypothesis Word Token Attempt subtitles",
    "Strategies": "Greedy Beam Sample Speculative Strategy",
    "Grammars and alignment": "Grammar align_transcript AlignedWord",
    "Second passes": "MinimumBayesRisk ModelRescoring combine",
    "Hotwords": "HotwordGraph HotwordLists CanaryBoost HotwordPrompt",
    "Language models": "NgramLM NeuralLM LengthBonus build_lm compile_lm perplexity",
    "Guards and fallback": (
        "AudioGuard TailGuard NoRepeatNgram RepetitionPenalty WhisperFallback Escalate"
    ),
    "Long audio and streams": "VadSegments SequentialWindows Streamer Streaming Stream Update",
    "Runs": "run score merge load_run Run Stress calibrate Calibration explain Explanation",
    "Analysis": "load_sweep Sweep report export",
    "Your own scorer, guard or pass": "Scorer Rescorer Guard Pass Setup Batch Step",
    "Your own search": "Search BeamSearch SearchState Candidates Backpointers FinalBeam ScorerSet",
    "Your own model": (
        "Model ModelWrapper CtcHead TransducerHead AttentionHead Decoder Encoded Prompt Vocabulary"
    ),
}
SETUP = """\
>>> import torch
>>> import asrdecode
>>> model = asrdecode.load_model("nvidia/parakeet-tdt-0.6b-v3", device="cpu")
>>> whisper = asrdecode.load_model("openai/whisper-base", device="cpu")
"""
OPENING = f"""\
# API reference

This page is for looking up a Python name: what it is for, its arguments, and an example. Every name
is imported from `asrdecode`. [Models and searches](search.md#results) is a shorter start, and
[Extending](extending.md) teaches the classes that you subclass. `python docs/make_api.py` writes this
page from the docstrings, so edit those.

A few names differ from the field's. A scorer's `gains` are its scores, a hypothesis's `parts` are its
per-scorer scores, and `close` gives a scorer's final score. A row is one hypothesis of one utterance.
A class lists what it adds to or changes in its public base class.

The tests run every example, each after these lines:

```pycon
{SETUP}```

| The examples read | Which holds |
| --- | --- |
| `call.wav`, `monday.wav`, `tuesday.wav`, `talk.mp3` | Recordings |
| `set.jsonl`, `dev.jsonl` | A [manifest](inputs.md) of one clip, `row-17`, with the text "ask melchizedek" |
| `other.tsv` | Another system's transcript of it, "ask ann" |
| `corpus.txt`, `test.txt`, `lm.arpa` | Those two sentences, and an LM of them |
| `parts` | A run of that manifest in two [shards](sweeps.md#shards) |
"""  # noqa: E501
WIDTH = 100


def sections(doc: str) -> tuple[str, dict[str, str], str]:
    """Split a docstring into its prose, its arguments by name, and its example."""
    rest, _, example = doc.partition("\nExample:\n")
    prose, _, listed = rest.partition("\nArgs:\n")
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", listed, re.MULTILINE)
    arguments = {name: " ".join(text.split()) for name, text in entries}
    return prose.strip(), arguments, textwrap.dedent(example).strip()


@cache
def source(item: Any) -> Any:
    """The syntax tree of a class or a function."""
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def written(annotation: ast.expr) -> str:
    """An annotation as the source has it, since its value would spell every alias out."""
    return re.sub(r"^'(.*)'$", r"\1", ast.unparse(annotation))


def ancestry(kind: type) -> list[type]:
    return [x for x in kind.__mro__ if x.__module__.startswith("asrdecode")]


def public_bases(kind: type) -> list[type]:
    return [x for x in ancestry(kind)[1:] if x.__name__ in dir(asrdecode)]


def annotations(item: Any) -> dict[str, str]:
    """Those of a function's arguments and result, or those of a class's constructor."""
    if inspect.isclass(item):
        constructor = inspect.getattr_static(item, "__init__")
        if inspect.isfunction(constructor) and not hasattr(item, "__dataclass_fields__"):
            return annotations(constructor) | {"return": ""}
        lines = (x for kind in reversed(ancestry(item)) for x in source(kind).body)
        fields = (x for x in lines if isinstance(x, ast.AnnAssign))
        return {ast.unparse(x.target): written(x.annotation) for x in fields}
    node = source(item)
    arguments = (x for x in ast.walk(node.args) if isinstance(x, ast.arg))
    found = {x.arg: written(x.annotation) for x in arguments if x.annotation}
    return found | {"return": written(node.returns)}


def signature(name: str, item: Any) -> str:
    """The call with its annotations and defaults, on one line if it fits."""
    types, parts = annotations(item), list[str]()
    for each in inspect.signature(item).parameters.values() if types else ():
        if each.kind is each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if each.name != "self":
            stars = "**" * (each.kind is each.VAR_KEYWORD)
            default = "" if each.default is each.empty else f" = {each.default!r}"
            default = default.replace("'", '"').replace("<factory>", "...")
            parts.append(f"{stars}{each.name}: {types[each.name]}{default}")
    result = f" -> {types['return']}" if types.get("return") else ""
    if len(line := f"{name}({', '.join(parts)}){result}") <= WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {x}," for x in parts), f"){result}"])


def own_classes(kind: type) -> list[type]:
    """The class, and those of its bases that no other entry of the page covers."""
    covered = {x for base in public_bases(kind) for x in ancestry(base)}
    return [x for x in ancestry(kind) if x not in covered]


def attributes(kind: type) -> Iterator[tuple[str, str]]:
    """Each attribute that has a string under it, with that string."""
    for body in (source(x).body for x in own_classes(kind)):
        for line, below in zip(body, body[1:], strict=False):
            if isinstance(line, ast.Assign | ast.AnnAssign) and isinstance(below, ast.Expr):
                yield ast.unparse(line).replace("'", '"'), ast.literal_eval(below.value)


def members(kind: type) -> dict[str, Any]:
    """Its public methods and properties, each as its nearest class defines it."""
    names = (name for each in own_classes(kind) for name in vars(each) if name[0] != "_")
    found = {name: inspect.getattr_static(kind, name) for name in names}
    ours = property | cached_property
    return {name: x for name, x in found.items() if inspect.isfunction(x) or isinstance(x, ours)}


def bullet(label: str, text: str) -> str:
    return f"- `{label}`: {' '.join(text.split())}"


def described(doc: str) -> Iterator[str]:
    prose, arguments, example = sections(doc)
    yield prose
    if arguments:
        yield "\n".join(bullet(*each) for each in arguments.items())
    if example:
        yield f"```pycon\n{example}\n```"


def title(name: str) -> str:
    """`Run` and `run` need different anchors."""
    return f"class {name}" if inspect.isclass(getattr(asrdecode, name)) else name


def link(name: str) -> str:
    return f"[{name}](#{title(name).lower().replace(' ', '-')})"


def entry(name: str) -> Iterator[str]:
    """The blocks of Markdown for one public name."""
    item = getattr(asrdecode, name)
    yield f"### {title(name)}"
    if not (call := signature(name, item)).endswith("()"):
        yield f"```text\n{call}\n```"
    if inspect.isclass(item) and (bases := public_bases(item)):
        yield f"Subclass of {link(bases[0].__name__)}."
    yield from described(inspect.cleandoc(item.__doc__))
    if not inspect.isclass(item):
        return
    if listed := [bullet(*each) for each in attributes(item)]:
        yield from ("Attributes:", "\n".join(listed))
    for key, member in members(item).items():
        if not member.__doc__:  # it does what its base class says
            continue
        if inspect.isfunction(member):
            call = signature(f"{name}.{key}", member)
        else:
            getter = member.fget if isinstance(member, property) else member.func
            call = f"{name}.{key}: {annotations(getter)['return']}"
        abstract = "  # abstract" * getattr(member, "__isabstractmethod__", False)
        yield from (f"#### {name}.{key}", f"```text\n{call}{abstract}\n```")
        yield from described(inspect.cleandoc(member.__doc__))


def page() -> str:
    topics = {topic: names.split() for topic, names in TOPICS.items()}
    rows = (f"| {topic} | {', '.join(map(link, names))} |" for topic, names in topics.items())
    blocks = [OPENING.strip(), "## Index", "\n".join(["| Topic | Names |", "| --- | --- |", *rows])]
    for topic, names in topics.items():
        blocks += [f"## {topic}", *(block for name in names for block in entry(name))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    PAGE.write_text(page(), encoding="utf-8")
