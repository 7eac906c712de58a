"""`asrdecode export`."""

from collections.abc import Mapping
from typing import Any

from asrdecode.analysis.export import export


def command(config: Mapping[str, Any]) -> None:
    print("Saved", ", ".join(map(str, export(config["run"], config["output_dir"]))))
