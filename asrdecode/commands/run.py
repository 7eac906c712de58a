"""`asrdecode run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrdecode.commands.display import progress_bar
from asrdecode.harness import configured
from asrdecode.harness.evaluate import run, survey
from asrdecode.harness.folder import Run, check_writable
from asrdecode.harness.judge import Judge


def command(config: configured.Config, folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    manifest, limit = configured.manifest_path(config), config["data"]["limit"]
    hotwords = configured.hotword_lists(config)
    normalizer, baseline = config["normalizer"], config["baseline"]
    if not swept:
        configured.warn_of_idle_keys(config)
    # `run` checks these too, but only once a model has loaded.
    check_writable(folder, manifest, Path(baseline) if baseline else None)
    survey(manifest, limit, Judge(normalizer, hotwords, baseline))
    recognizer = configured.build_recognizer(config)
    with progress_bar() as progress:
        return run(
            recognizer,
            manifest,
            folder,
            normalizer=normalizer,
            limit=limit,
            hotwords=hotwords,
            baseline=baseline,
            config=config,
            notes={"seed": config["seed"], **notes},
            progress=progress,
        )
