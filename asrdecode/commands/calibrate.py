"""`asrdecode calibrate`."""

from asrdecode.commands.display import print_metrics, progress_bar
from asrdecode.commands.saving import saver
from asrdecode.harness import configured
from asrdecode.harness.calibrate import Calibration, calibrate, check_grid, labelled_utterances
from asrdecode.text.normalizers import get_normalizer


def command(config: configured.Config) -> None:
    manifest, limit = configured.manifest_path(config), config["data"]["limit"]
    settings = {key: config[key] for key in ("scorer", "grid", "budget", "normalizer")}
    # `calibrate` checks these too, but only once a model has loaded.
    check_grid(config["grid"], config["budget"])
    get_normalizer(config["normalizer"])
    labelled_utterances(manifest, limit)
    save = saver(config["output_dir"], "calibration.json")
    recognizer = configured.build_recognizer(config)
    with progress_bar() as progress:
        found = calibrate(recognizer, manifest, limit=limit, progress=progress, **settings)

    labels = [
        {"": "*" * (trial is found.best), **{key: f"{x:g}" for key, x in trial.settings.items()}}
        for trial in found.trials
    ]
    print_metrics(labels, [trial.metrics for trial in found.trials])
    print(_verdict(found))
    save(found)


def _verdict(found: Calibration) -> str:
    group = found.scorer if found.scorer in ("hotwords", "lm") else f"scorers.{found.scorer}"
    overrides = " ".join(f"{group}.{key}={value:g}" for key, value in found.best.settings.items())
    if found.allowed_false_insertions is None:
        verdict = f"* The lowest WER: {overrides}"
    else:
        metrics = found.best.metrics
        verdict = (
            f"* The most phrases ({metrics['hotwords_found']} of {metrics['hotwords_said']}) with "
            f"at most {found.allowed_false_insertions} false insertions: {overrides}"
        )
    if found.best.settings["weight"] == max(x.settings["weight"] for x in found.trials):
        verdict += "\nThat is the highest weight tried; grid.weight=[...] tries others."
    return verdict
