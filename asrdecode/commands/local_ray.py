"""Starting Ray for one machine, such that it talks to no other."""

import os
from typing import Any
from unittest.mock import patch

from omegaconf import OmegaConf


def start_local_ray(settings: Any) -> None:
    """Unless a cluster is named. Hydra's launcher then finds Ray running, and uses it."""
    if (settings.get("address") or os.environ.get("RAY_ADDRESS") or "local") != "local":
        return
    # Read on import. Despite its name, the first makes Ray listen on loopback alone.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    import ray

    options: Any = OmegaConf.to_container(settings, resolve=True)
    defaults = {"object_store_memory": 100_000_000, "logging_level": "WARNING"}
    # Even with no dashboard and no usage reports, its API server asks cloud metadata addresses.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(**{**defaults, **options, "address": "local", "include_dashboard": False})
