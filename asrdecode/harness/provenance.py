"""What it takes to reproduce a run."""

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
    nemo = {"nemo_toolkit": version("nemo_toolkit")} if "nemo" in sys.modules else {}
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions() | nemo,
        "commit": _commit(),
    }


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def _commit() -> str | None:
    """Give the checkout's commit, or None for a package that was installed from a wheel."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            git = subprocess.run(describe, cwd=checkout, capture_output=True, check=True)
            return git.stdout.decode().strip()
    return None
