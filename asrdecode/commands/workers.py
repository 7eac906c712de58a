"""The workers of Hydra's launchers: starting Ray, and seeing that each job has its GPU."""

import os
from collections.abc import Collection, Mapping
from typing import Any
from unittest.mock import patch

from omegaconf import open_dict, read_write

from asrdecode.core.errors import log


def start_ray(settings: Mapping[str, Any]) -> None:
    """Start or join Ray with the `settings` of `ray.init`, so that the launcher finds it running.

    Without an address, Ray talks to no other machine.
    """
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


def share_gpus(config: Any) -> None:
    """Ask for a GPU for each task, or all tasks would see every GPU and take the first."""
    import ray

    remote = config.hydra.launcher.ray.remote
    if config.get("device", "cpu") == "cpu" or not ray.cluster_resources().get("GPU"):
        return
    if remote.get("num_gpus") is None:
        with read_write(remote), open_dict(remote):
            remote.num_gpus = 1
    elif not remote.num_gpus:
        log.warning("with hydra.launcher.ray.remote.num_gpus=0, all workers may share one GPU")


def warn_of_cpu(config: Any, devices: Collection[str | None]) -> None:
    """Warn if `device=auto` fell to the CPU in a submitit job."""
    launcher = config.hydra.launcher
    if config.get("device") == "auto" and "submitit" in launcher._target_ and "cpu" in devices:
        asked = any(launcher.get(key) for key in ("gpus_per_node", "gpus_per_task", "gres"))
        why = "PyTorch found no GPU on their nodes" if asked else "none asked for a GPU"
        remedy = "device=cuda insists on one" if asked else "hydra.launcher.gpus_per_node=1 asks"
        log.warning(f"jobs ran on the CPU, since {why}; {remedy}, and device=cpu ends this warning")
