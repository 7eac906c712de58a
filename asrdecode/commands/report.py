"""`asrdecode report`."""

from collections.abc import Mapping
from typing import Any

from asrdecode.reporting.build import report


def command(config: Mapping[str, Any]) -> None:
    page = report(**config)
    print(f"Saved {page}, with report.md, report.tex, runs.csv, tables and figures beside it")
