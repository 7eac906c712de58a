"""`asrdecode calibrate` and `explain`, which help to choose a scorer's weight."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import asrdecode
from asrdecode.commands.display import print_metrics, print_table, progress_bar
from asrdecode.core.errors import InputError, first_few
from asrdecode.data.manifest import composed
from asrdecode.data.utterance import Utterance
from asrdecode.harness import configured
from asrdecode.harness.calibrate import Calibration, check_grid, labelled_utterances
from asrdecode.harness.explanation import findings, paths, token_table
from asrdecode.harness.folder import FORMAT_VERSION, check_writable, write_json
from asrdecode.text.normalizers import get_normalizer


def calibrate(config: configured.Config) -> None:
    manifest, limit = configured.manifest_path(config), config["data"]["limit"]
    settings = {key: config[key] for key in ("scorer", "grid", "budget", "normalizer")}
    # `asrdecode.calibrate` checks these too, but only once a model has loaded.
    check_grid(config["grid"], config["budget"])
    get_normalizer(config["normalizer"])
    labelled_utterances(manifest, limit)
    output = _output_file(config, "calibration.json")
    recognizer = configured.build_recognizer(config)
    with progress_bar() as progress:
        calibration = asrdecode.calibrate(
            recognizer, manifest, limit=limit, progress=progress, **settings
        )

    labels = [
        {"": "*" if trial is calibration.best else ""}
        | {key: f"{value:g}" for key, value in trial.settings.items()}
        for trial in calibration.trials
    ]
    print_metrics(labels, [trial.metrics for trial in calibration.trials])
    print(_verdict(calibration))
    _save(calibration, output)


def _verdict(calibration: Calibration) -> str:
    scorer, best = calibration.scorer, calibration.best
    group = scorer if scorer in ("hotwords", "lm") else f"scorers.{scorer}"
    overrides = " ".join(f"{group}.{key}={value:g}" for key, value in best.settings.items())
    if calibration.allowed_false_insertions is None:
        return f"* The lowest WER: {overrides}"
    return (
        f"* The most phrases ({best.metrics['hotwords_found']} of {best.metrics['hotwords_said']}) "
        f"with at most {calibration.allowed_false_insertions} false insertions: {overrides}"
    )


def explain(config: configured.Config, *files: str) -> None:
    utterance = _named_clip(config, [*files, *filter(None, [config["audio"]])])
    output = _output_file(config, "explanation.json")
    recognizer = configured.build_recognizer(config, bare_audio=not utterance.hotwords)
    wanted = {key: config[key] for key in ("phrase", "reference", "offset")}
    explanation = asrdecode.explain(recognizer, utterance, **wanted)
    for title, path, lost_at in paths(explanation):
        print(f"{title}: {path.text}")
        print_table(*token_table(path, lost_at), 1)
        print()
    print("\n".join(findings(explanation)))
    _save(explanation, output)


def _named_clip(config: configured.Config, files: list[str]) -> Utterance:
    if config["id"] is None and len(files) == 1:
        return Utterance(files[0], Path(files[0]))
    if config["id"] is None or files:
        raise InputError("name one clip: an audio file, or id= for a row of data.path")
    manifest = configured.manifest_path(config)
    rows = {row.id: row for row in asrdecode.read_manifest(manifest)}
    if (name := composed(str(config["id"]))) not in rows:
        raise InputError(f"{manifest} has no id {name!r}; it has {first_few([*rows])}")
    return rows[name]


def _output_file(config: configured.Config, name: str) -> Path | None:
    """Say where the findings go, if anywhere, and check before any work that they can."""
    if config["output_dir"] is None:
        return None
    check_writable(folder := Path(str(config["output_dir"])))
    return folder / name


def _save(record: Any, path: Path | None) -> None:
    if path:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(record)}, "asrdecode")
        print(f"Saved in {path}")
