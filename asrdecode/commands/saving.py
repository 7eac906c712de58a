"""Keeping what `calibrate` and `explain` find."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asrdecode.harness.folder import FORMAT_VERSION, check_writable, write_json


def saver(output_dir: str | None, name: str) -> Callable[[Any], None]:
    """Checks the folder now, and gives a function that stores a dataclass there, if anywhere."""
    if output_dir is None:
        return lambda found: None
    folder = Path(str(output_dir))
    check_writable(folder)

    def save(found: Any) -> None:
        write_json(folder / name, {"format_version": FORMAT_VERSION, **asdict(found)}, "asrdecode")
        print(f"Saved in {folder / name}")

    return save
