"""From a composed config to the objects that it describes."""

import logging
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from asrdecode.core.errors import InputError, check_flag, check_integer, check_number
from asrdecode.decoding.checks import check_safeguards, check_settings
from asrdecode.decoding.streaming.settings import Streaming, check_streamable
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.job import Job
from asrdecode.harness.loaded import load_once
from asrdecode.models.base import Checkpoint
from asrdecode.models.cache import with_cache
from asrdecode.models.registry import adapter_for, open_checkpoint
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt

log = logging.getLogger("asrdecode")

Config = Mapping[str, Any]  # resolved: plain dicts, lists and values


def manifest_path(config: Config) -> Path:
    path = config["data"]["path"]
    return Path(str(files("asrdecode.demo") / "manifest.jsonl" if path is None else path))


def hotword_lists(config: Config) -> HotwordLists:
    keys = ("file", "phrases", "per_utterance")
    return HotwordLists(**{key: value for key, value in config["hotwords"].items() if key in keys})


def streaming_settings(config: Config) -> Streaming:
    if not isinstance(node := config["stream"], dict):
        raise InputError("stream takes keys, such as stream.chunk_ms=2000")
    return _build("stream", {"_target_": "asrdecode.Streaming", **node})


def build_job(config: Config, folder: Path) -> Job:
    streaming = streaming_settings(config)
    if not isinstance(stress := config.get("stress", {}), dict):
        raise InputError("stress takes keys, such as stress.snr_db=10")
    return Job(
        manifest_path(config),
        folder,
        Evaluator(config["normalizer"], hotword_lists(config), config["baseline"]),
        config["data"]["limit"],
        streaming if streaming.chunk_ms is not None else None,
        _build("stress", {"_target_": "asrdecode.Stress", "seed": _seed(config), **stress}),
        **{key: config[key] for key in ("diagnose", "shard", "shards") if key in config},
    )


def build_recognizer(config: Config, streams: bool = False, bare_audio: bool = False) -> Recognizer:
    """For a single command. `bare_audio` comes from no manifest, so it brings no hotwords."""
    warn_of_idle_keys(config)
    recognizer = prepare_recognizer(config, streams)[1]()
    if bare_audio and recognizer._hotwords:
        recognizer._hotwords.warn_if_empty(utterances_have_lists=False)
    return recognizer


def prepare_recognizer(
    config: Config, streams: bool, swept: bool = False
) -> tuple[Checkpoint, Callable[[], Recognizer]]:
    """Check all that needs no weights. The function that it gives then loads them."""
    if config["cache"] != "auto" and not isinstance(config["cache"], bool):
        raise InputError(f"cache must be auto, true or false, not {config['cache']!r}")
    check_number("cache_gb", cache_gb := config.get("cache_gb", 20), 0)
    check_flag("cuda_graphs", cuda_graphs := config.get("cuda_graphs", False))
    seed, options = _seed(config), dict(config.get("model") or {})
    if (checkpoint := options.pop("checkpoint", None)) is None:
        raise InputError("give model=FAMILY, or a model.checkpoint")
    language, context = options.pop("language", None), options.pop("context", None)
    # Null is the adapter's default, so one family's file also serves another's checkpoint.
    options = {key: value for key, value in options.items() if value is not None}
    search, scorers = _search(config), _scorers(config)
    if isinstance(scorers.get("hotwords"), HotwordPrompt):
        if context:
            raise InputError("hotwords=prompt and model.context both set the prompt; choose one")
        context = scorers.pop("hotwords")
    settings = {
        "scorers": scorers,
        "language": language,
        "context": context,
        "batch_size": config["data"]["batch_size"],
        "batch_seconds": config["data"]["batch_seconds"],
    }
    safeguards = {name: _part(config, name) for name in ("guard", "fallback", "long_audio")}
    opened = open_checkpoint(checkpoint, config["device"], config["dtype"])
    adapter = adapter_for(opened, options.get("head"))
    check_settings(adapter, search, **settings)
    check_safeguards(adapter, search, **safeguards)
    if streams:
        check_streamable(adapter, search, safeguards["fallback"])

    def load() -> Recognizer:
        kept = load_once(opened, {**options, "device": config["device"], "dtype": config["dtype"]})
        model = kept.model
        if swept if config["cache"] == "auto" else config["cache"]:
            folder = config.get("cache_dir")
            model = with_cache(
                model, kept.encoder, None if folder is None else str(folder), cache_gb
            )
        torch.manual_seed(seed)  # for users' scorers; our own draws have their own seeds
        return Recognizer(model, search, **settings, **safeguards, cuda_graphs=cuda_graphs)

    return opened, load


def warn_of_idle_keys(config: Config) -> None:
    """Every choice of a group takes the group's main keys, so that a sweep can cross them."""
    for group, keys, remedy in (
        ("search", ["beam_size"], "beam"),
        ("hotwords", ["file", "phrases", "weight"], "graph"),
        ("lm", ["path", "weight"], "ngram"),
    ):
        node = config[group]
        idle = node["_target_"] != "asrdecode.Beam" if group == "search" else "_target_" not in node
        for key in keys:
            if idle and node.get(key) not in (None, []):
                log.warning(f"{group}.{key} does not change decoding without {group}={remedy}")


def _seed(config: Config) -> int:
    check_integer("seed", config["seed"], 0, 2**63 - 1)
    return config["seed"]


def _search(config: Config) -> Any:
    node = dict(config["search"])
    if node["_target_"] != "asrdecode.Beam":
        node.pop("beam_size", None)
    return _build("search", node)


def _part(config: Config, group: str) -> Any:
    node = config.get(group) or {}
    if node and "_target_" not in node:
        raise InputError(f"{group}.{next(iter(node))} needs a choice of {group} other than none")
    return _build(group, node) if node else None


def _scorers(config: Config) -> dict[str, Any]:
    nodes = {name: config[name] for name in ("hotwords", "lm") if "_target_" in config[name]}
    if nodes.get("hotwords", {}).get("_target_") == "asrdecode.HotwordPrompt":
        nodes["hotwords"] = {key: x for key, x in nodes["hotwords"].items() if key != "weight"}
    for name, node in config["scorers"].items():
        if name in nodes or not isinstance(node, dict) or "_target_" not in node:
            raise InputError(f"scorers.{name} needs a name of its own and a _target_, its class")
        nodes[name] = node
    for name, node in nodes.items():
        if node.get("weight") is not None:
            check_number(f"the weight of {name}", node["weight"])
    return {name: _build(name, node) for name, node in nodes.items()}


def _build(name: str, node: Mapping[str, Any]) -> Any:
    try:
        return instantiate(node, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, InputError):
            raise cause from None
        reason = " ".join(str(cause).split())
        raise InputError(f"cannot build {name} ({node['_target_']}): {reason}") from error
