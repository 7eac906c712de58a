"""`asrdecode run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrdecode.commands.display import progress_bar
from asrdecode.harness import configured
from asrdecode.harness.folder import Run


def command(config: configured.Config, folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    with progress_bar() as progress:
        return configured.run_config(config, folder, notes, swept, progress)
