"""`asrdecode merge`."""

from collections.abc import Mapping
from typing import Any

from asrdecode.commands.display import print_metrics
from asrdecode.harness.shards import merge


def command(config: Mapping[str, Any]) -> None:
    runs = merge(config["runs"], config["output_dir"])
    print_metrics([{"run": run.folder.name} for run in runs], [run.metrics for run in runs])
    print(f"Saved in {config['output_dir']}")
