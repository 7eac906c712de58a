"""`asrdecode run`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrdecode.commands.display import progress_bar
from asrdecode.harness import configured
from asrdecode.harness.evaluate import run, survey
from asrdecode.harness.folder import Run, check_writable
from asrdecode.harness.judge import Judge
from asrdecode.streaming.settings import Streaming

log = logging.getLogger("asrdecode")


def command(config: configured.Config, folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    manifest, limit = configured.manifest_path(config), config["data"]["limit"]
    hotwords = configured.hotword_lists(config)
    normalizer, baseline = config["normalizer"], config["baseline"]
    streaming = configured.streaming_settings(config)
    streams = streaming.chunk_ms is not None
    if not swept:
        configured.warn_of_idle_keys(config)
        if not streams and streaming != Streaming():
            log.warning("the stream keys do not change decoding without stream.chunk_ms")
    # `run` checks these too, but only once a model has loaded.
    check_writable(folder, manifest, Path(baseline) if baseline else None)
    survey(manifest, limit, Judge(normalizer, hotwords, baseline))
    recognizer = configured.build_recognizer(config, streams)
    with progress_bar() as progress:
        return run(
            recognizer,
            manifest,
            folder,
            normalizer=normalizer,
            limit=limit,
            hotwords=hotwords,
            baseline=baseline,
            streaming=streaming if streams else None,
            config=config,
            notes={"seed": config["seed"], **notes},
            progress=progress,
        )
