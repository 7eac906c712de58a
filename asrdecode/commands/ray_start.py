"""Starting or joining Ray. Hydra's launcher then finds it running, and uses it."""

import os
from collections.abc import Mapping
from typing import Any
from unittest.mock import patch


def start_ray(settings: Mapping[str, Any]) -> None:
    """`settings` are those of `ray.init`. Without an address, Ray talks to no other machine."""
    address = settings.get("address") or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        # Read on import. Despite its name, the first makes Ray listen on loopback alone.
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    import ray

    options: dict[str, Any] = {"logging_level": "WARNING", **settings, "address": address}
    if address != "local":  # the launcher would ask it for an object store, which Ray refuses
        options.pop("num_cpus", None)
        ray.init(**options)
        return
    # Even with no dashboard and no usage reports, its API server asks cloud metadata addresses.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(**{"object_store_memory": 100_000_000, **options, "include_dashboard": False})
