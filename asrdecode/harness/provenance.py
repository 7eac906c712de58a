"""What it takes to reproduce a run."""

import hashlib
import platform
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

_PACKAGES = ("asrdecode", "torch", "transformers", "numpy", "soundfile", "soxr", "kaldialign")


def software() -> dict[str, Any]:
    packages = [*_PACKAGES, *["nemo_toolkit"] * ("nemo" in sys.modules)]
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version(), **{x: version(x) for x in packages}},
        "commit": _commit(),
    }


def file_hash(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _commit() -> str | None:
    """None for a package that was installed from a wheel."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            found = subprocess.run(describe, cwd=checkout, capture_output=True, check=True)
            return found.stdout.decode().strip()
    return None
