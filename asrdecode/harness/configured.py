"""From a composed config to the objects that it describes."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from asrdecode.core.errors import (
    InputError,
    blamed_on,
    check_flag,
    check_integer,
    check_number,
    log,
)
from asrdecode.decoding.checks import check_settings, check_streamable
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness.building import build
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.job import Job
from asrdecode.harness.loaded import open_model
from asrdecode.models.cache import CachedModel
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt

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
    return build("stream", {"_target_": "asrdecode.Streaming", **node})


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
        build("stress", {"_target_": "asrdecode.Stress", "seed": _seed(config), **stress}),
        **{key: config[key] for key in ("diagnose", "shard", "shards") if key in config},
    )


def build_recognizer(config: Config, streams: bool = False, bare_audio: bool = False) -> Recognizer:
    """For a single command. `bare_audio` comes from no manifest, so it brings no hotwords."""
    warn_of_idle_keys(config)
    recognizer = prepare_recognizer(config, streams)[1]()
    if bare_audio and recognizer.hotwords:
        recognizer.hotwords.warn_if_empty(utterances_have_lists=False)
    return recognizer


def prepare_recognizer(
    config: Config, streams: bool, swept: bool = False
) -> tuple[object, Callable[[], Recognizer]]:
    """Check all that needs no weights. It gives the model's identity, and what then loads them."""
    if config["cache"] != "auto" and not isinstance(config["cache"], bool):
        raise InputError(f"cache must be auto, true or false, not {config['cache']!r}")
    check_number("cache_gb", cache_gb := config.get("cache_gb", 20), 0)
    check_flag("tf32", tf32 := config.get("tf32", False))
    seed, node = _seed(config), config.get("model") or {}
    context, search, scorers = node.get("context"), _search(config), _scorers(config)
    if isinstance(scorers.get("hotwords"), HotwordPrompt):
        if context:
            raise InputError("hotwords=prompt and model.context both set the prompt; choose one")
        context = scorers.pop("hotwords")
    settings = {
        "search": search,
        "scorers": scorers,
        "language": node.get("language"),
        "context": context,
        "cuda_graphs": config.get("cuda_graphs", False),
        "grammar": _grammar(config.get("grammar") or {}),
        "passes": list(filter(None, [_part(config, "second_pass")])),
        **{key: config["data"][key] for key in ("batch_size", "batch_seconds")},
        **{group: _part(config, group) for group in ("guard", "fallback", "long_audio")},
    }
    opened = open_model(node, config["device"], config["dtype"])
    check_settings(opened.model, settings)
    if streams:
        check_streamable(opened.model, settings)

    def load() -> Recognizer:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        model = (loaded := opened.load()).model
        if (swept and model.reads_audio) if config["cache"] == "auto" else config["cache"]:
            model = CachedModel(model, loaded.cache_key, config.get("cache_dir"), cache_gb)
        torch.manual_seed(seed)  # for users' scorers; our own draws have their own seeds
        return Recognizer(model, **settings)

    return opened.identity, load


def warn_of_idle_keys(config: Config) -> None:
    """Every choice of a group takes the group's main keys, so that a sweep can cross them."""
    for group, keys, remedy in (
        ("search", ["beam_size"], "beam"),
        ("hotwords", ["file", "phrases", "weight"], "graph"),
        ("lm", ["path", "weight"], "ngram"),
    ):
        node = config[group]
        idle = not _takes_beam_size(node) if group == "search" else "_target_" not in node
        for key in keys:
            if idle and node.get(key) not in (None, []):
                log.warning(f"{group}.{key} does not change decoding without {group}={remedy}")


def _seed(config: Config) -> int:
    check_integer("seed", config["seed"], 0, 2**63 - 1)
    return config["seed"]


def _search(config: Config) -> Any:
    node = dict(config["search"])
    if not _takes_beam_size(node):
        node.pop("beam_size", None)
    return build("search", node)


def _takes_beam_size(node: Config) -> bool:
    with blamed_on(f"cannot build search ({node['_target_']})"):
        parameters = inspect.signature(pkgutil.resolve_name(node["_target_"])).parameters
    return any(x.name == "beam_size" or x.kind is x.VAR_KEYWORD for x in parameters.values())


def _part(config: Config, group: str) -> Any:
    node = config.get(group) or {}
    if node and "_target_" not in node:
        raise InputError(f"{group}.{next(iter(node))} needs a choice of {group} other than none")
    return build(group, node) if node else None


def _grammar(node: Config) -> Any:
    given = node.get("pattern") is not None or node.get("file") is not None
    return build("grammar", {"_target_": "asrdecode.Grammar", **node}) if given else None


def _scorers(config: Config) -> dict[str, Any]:
    nodes = {name: config[name] for name in ("hotwords", "lm") if "_target_" in config[name]}
    if nodes.get("hotwords", {}).get("_target_") == "asrdecode.HotwordPrompt":
        nodes["hotwords"] = {key: x for key, x in nodes["hotwords"].items() if key != "weight"}
    for name, node in config["scorers"].items():
        if name in nodes or not isinstance(node, dict) or "_target_" not in node:
            raise InputError(f"scorers.{name} needs a name of its own and a _target_, its class")
        nodes[name] = node
    for name, node in nodes.items():
        check_number(f"the weight of {name}", node.get("weight"), or_none=True)
    return {name: build(name, node) for name, node in nodes.items()}
