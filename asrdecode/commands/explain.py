"""`asrdecode explain`."""

from pathlib import Path

from asrdecode.commands.display import print_table
from asrdecode.commands.saving import saver
from asrdecode.core.errors import InputError, first_few
from asrdecode.data.inputs import read_manifest
from asrdecode.data.manifest import composed
from asrdecode.data.utterance import Utterance
from asrdecode.harness import configured
from asrdecode.harness.explain import explain
from asrdecode.harness.explanation import findings, paths, token_table


def command(config: configured.Config, *files: str) -> None:
    utterance = _utterance(config, [*files, *filter(None, [config["audio"]])])
    save = saver(config["output_dir"], "explanation.json")
    recognizer = configured.build_recognizer(config)
    wanted = {key: config[key] for key in ("phrase", "reference", "offset")}
    found = explain(recognizer, utterance, **wanted)
    for title, path, lost_at in paths(found):
        print(f"{title}: {path.text}")
        print_table(*token_table(path, lost_at), 1)
        print()
    print("\n".join(findings(found)))
    save(found)


def _utterance(config: configured.Config, files: list[str]) -> Utterance:
    if len(files) + (config["id"] is not None) != 1:
        raise InputError("name one clip: an audio file, or id= for a row of data.path")
    if files:
        return Utterance(files[0], Path(files[0]))
    manifest = configured.manifest_path(config)
    rows = {row.id: row for row in read_manifest(manifest)}
    if (name := composed(str(config["id"]))) not in rows:
        raise InputError(f"{manifest} has no id {name!r}; it has {first_few([*rows])}")
    return rows[name]
