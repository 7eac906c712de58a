"""`asrdecode explain`."""

from pathlib import Path

from asrdecode.commands.display import print_table
from asrdecode.commands.saving import saver
from asrdecode.data.manifest import read_manifest
from asrdecode.data.utterance import Utterance
from asrdecode.errors import InputError
from asrdecode.harness import configured
from asrdecode.harness.explain import Explanation, explain
from asrdecode.harness.judge import some
from asrdecode.search.hypothesis import Hypothesis


def command(config: configured.Config, *files: str) -> None:
    utterance = _utterance(config, [*files, *filter(None, [config["audio"]])])
    save = saver(config["output_dir"], "explanation.json")
    configured.warn_of_idle_keys(config)
    recognizer = configured.build_recognizer(config)
    found = explain(recognizer, utterance, phrase=config["phrase"], reference=config["reference"])
    _print_tokens("Output", found.output, None)
    if found.found:
        print("The output has what was wanted.")
    else:
        _print_tokens("Wanted", found.wanted, found.lost_at)
        print("\n".join(_findings(found)))
    save(found)


def _utterance(config: configured.Config, files: list[str]) -> Utterance:
    if len(files) + (config["id"] is not None) != 1:
        raise InputError("name one clip: an audio file, or id= for a row of data.path")
    if files:
        return Utterance(files[0], Path(files[0]))
    manifest = configured.manifest_path(config)
    rows = {row.id: row for row in read_manifest(manifest)}
    if str(config["id"]) not in rows:
        raise InputError(f"{manifest} has no id {config['id']!r}; it has {some([*rows])}")
    return rows[str(config["id"])]


def _print_tokens(title: str, path: Hypothesis, lost_at: int | None) -> None:
    print(f"{title}: {path.text}")
    rest, rows = dict(path.parts), []
    for index, token in enumerate(path.tokens):
        scores = {"acoustic": token.log_prob, **token.gains}
        rest = {name: value - scores.get(name, 0) for name, value in rest.items()}
        label = repr(token.text) + " <- lost" * (index == lost_at)
        rows.append([label, f"{token.start:.2f}", *(_score(scores.get(x, 0)) for x in rest)])
    rows.append(["blanks and ending", "", *map(_score, rest.values())])
    rows.append([f"total {path.score:.2f}", "", *map(_score, path.parts.values())])
    print_table(["token", "at s", *path.parts], rows, 1)
    print()


def _score(value: float) -> str:
    return f"{value:z.2f}"


def _findings(found: Explanation) -> list[str]:
    tokens, behind = found.wanted.tokens, found.output.score - found.wanted.score
    if found.lost_at is None:
        lines = ["The wanted words stayed in the beam to the end, and were outranked."]
    elif found.lost_at == len(tokens):
        lines = ["The beam held all the wanted words, but never ended with them."]
    else:
        token = tokens[found.lost_at]
        before = "".join(x.text for x in tokens[: found.lost_at]).strip()[-40:]
        place = f"after {before!r}" if before else "at the start"
        lines = [f"The wanted path fell off the beam at {token.text!r}, {place}."]
    if behind > 0:
        lines.append(f"In the end it scores {behind:.2f} below the output.")
    else:
        wider = "; a wider beam may find it" * (found.lost_at is not None)
        lines.append(f"In the end it scores {-behind:.2f} above the output{wider}.")
    for name, remedy in found.remedies.items():
        effects = []
        if remedy.keeps not in (None, remedy.weight):
            effects.append(f"{remedy.keeps:g} keeps it through that word")
        if remedy.wins is None:
            effects.append("no weight that was tried writes it")
        else:
            effects.append(f"{remedy.wins:g} writes it")
        lines.append(f"The weight of {name} is {remedy.weight:g}: {', and '.join(effects)}.")
    return lines
