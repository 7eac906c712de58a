"""`asrdecode combine`."""

from collections.abc import Mapping
from typing import Any

from asrdecode.commands.display import print_metrics
from asrdecode.harness.combine import combine


def command(config: Mapping[str, Any]) -> None:
    run = combine(**config)
    print_metrics([{}], [run.metrics])
    print(f"Saved in {run.folder}")
