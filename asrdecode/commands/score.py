"""`asrdecode score`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrdecode.harness.folder import Run
from asrdecode.harness.scoring import score
from asrdecode.scorers.hotwords.lists import HotwordLists


def command(config: Mapping[str, Any], folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    return score(
        config["ref"],
        config["hyp"],
        folder,
        normalizer=config["normalizer"],
        hotwords=HotwordLists(**config["hotwords"]),
        baseline=config["baseline"],
        notes=notes,
        hyp_column=config.get("hyp_column"),
        label=config.get("label"),
    )
