"""From a composed config to the recogniser and the run that it describes."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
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
from asrdecode.core.ownership import locked
from asrdecode.decoding.checks import check_settings, check_streamable
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness.evaluate import Progress, evaluate
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.fingerprint import fingerprint, input_files
from asrdecode.harness.folder import Run, relabelled, writing
from asrdecode.harness.job import Job
from asrdecode.harness.loaded import build, open_model
from asrdecode.harness.status import finished_run, mark_unfinished
from asrdecode.models.cache import CachedModel
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt

Config = Mapping[str, Any]  # resolved: plain dicts, lists and values
_PROMPT = "asrdecode.HotwordPrompt"


def run_config(
    config: Config, folder: Path, notes: Mapping[str, Any], swept: bool, progress: Progress | None
) -> Run:
    """Make the run that a config describes, going on from where the same one was stopped.

    A `swept` run uses the encoder cache, and is not decoded again once it has finished.
    """
    check_flag("resume", config["resume"])
    job = _job(config, folder)
    if not swept:
        _warn_of_idle_keys(config)
    identity, load = _prepare_recognizer(config, bool(job.streaming), swept)
    key = fingerprint(config, job.data_hash, identity)
    with writing(folder), locked(folder):
        if config["resume"] and swept and (run := finished_run(folder, key, job.shard)):
            log.info("finished already; resume=false decodes it again")
            return relabelled(run, config)
        recognizer = load()
        mark_unfinished(folder, notes, afresh=not config["resume"])
        notes = {"seed": config["seed"], "fingerprint": key, "inputs": input_files(config), **notes}
        return evaluate(recognizer, job, config, notes, progress, key)


def manifest_path(config: Config) -> Path:
    path = config["data"]["path"]
    return Path(str(files("asrdecode.demo") / "manifest.jsonl" if path is None else path))


def streaming_settings(config: Config) -> Streaming:
    if not isinstance(node := config["stream"], dict):
        raise InputError("stream takes keys, such as stream.chunk_ms=2000")
    return build("stream", {"_target_": "asrdecode.Streaming", **node})


def _job(config: Config, folder: Path) -> Job:
    streaming = streaming_settings(config)
    if not isinstance(stress := config["stress"], dict):
        raise InputError("stress takes keys, such as stress.snr_db=10")
    list_keys = config["hotwords"].keys() & {"file", "phrases", "per_utterance"}
    hotwords = HotwordLists(**{key: config["hotwords"][key] for key in list_keys})
    return Job(
        manifest_path(config),
        folder,
        Evaluator(config["normalizer"], hotwords, config["baseline"]),
        config["data"]["limit"],
        streaming if streaming.chunk_ms is not None else None,
        build("stress", {"_target_": "asrdecode.Stress", "seed": _seed(config), **stress}),
        config["diagnose"],
        config["shard"],
        config["shards"],
    )


def build_recognizer(config: Config, streams: bool = False, bare_audio: bool = False) -> Recognizer:
    """Build a command's recogniser. `bare_audio` is from no manifest, so it has no hotwords."""
    _warn_of_idle_keys(config)
    _, load = _prepare_recognizer(config, streams)
    recognizer = load()
    if bare_audio and recognizer.hotwords:
        recognizer.hotwords.warn_if_empty(utterances_have_lists=False)
    return recognizer


def _prepare_recognizer(
    config: Config, streams: bool, swept: bool = False
) -> tuple[object, Callable[[], Recognizer]]:
    """Check all that needs no weights, and give the model's identity and a function that loads."""
    if config["cache"] != "auto" and not isinstance(config["cache"], bool):
        raise InputError(f"cache must be auto, true or false, not {config['cache']!r}")
    check_number("cache_gb", config["cache_gb"], 0)
    check_flag("tf32", tf32 := config["tf32"])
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
        "cuda_graphs": config["cuda_graphs"],
        "grammar": _grammar(config["grammar"] or {}),
        "retries": list(_named_parts(config, "retries").values()),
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
        loaded = opened.load()
        model, use_cache = loaded.model, config["cache"]
        if use_cache == "auto":
            use_cache = swept and model.reads_audio
        if use_cache:
            model = CachedModel(model, loaded.cache_key, config["cache_dir"], config["cache_gb"])
        torch.manual_seed(seed)  # for users' scorers; our own draws have their own seeds
        return Recognizer(model, **settings)

    return opened.identity, load


def idle_keys(config: Config) -> dict[str, str]:
    """Give the keys that are set and do not change decoding, each with what it would need.

    Every choice of a group takes the group's main keys, so that a sweep can cross them.
    """
    idle = {}

    def note(group: str, keys: Iterable[str], remedy: str) -> None:
        for key in keys:
            if config[group].get(key) not in (None, [], ""):
                idle[f"{group}.{key}"] = remedy

    if not _takes_beam_size(config["search"]):
        note("search", ["beam_size"], "search=beam")
    if "_target_" not in config["hotwords"]:
        note("hotwords", ["file", "phrases", "weight"], "hotwords=graph")
    elif config["hotwords"]["_target_"] == _PROMPT:
        note("hotwords", ["weight"], "hotwords=graph")
    if "_target_" not in config["lm"]:
        note("lm", ["path", "weight"], "lm=ngram")
    if config["grammar"] and not _has_language(config["grammar"]):
        note("grammar", ["tolerance", "letters"], "grammar.pattern or grammar.file")
    if "stress" in config:  # that of `run`, which streams only if it is given a chunk
        if config["stress"]["snr_db"] is None:
            note("stress", ["noise"], "stress.snr_db")
        if (streaming := streaming_settings(config)).chunk_ms is None:
            for key, default in asdict(Streaming()).items():
                if getattr(streaming, key) not in (None, default):
                    idle[f"stream.{key}"] = "stream.chunk_ms"
    return idle


def _warn_of_idle_keys(config: Config) -> None:
    for key, remedy in idle_keys(config).items():
        log.warning(f"{key} does not change decoding without {remedy}")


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
    return "beam_size" in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def _part(config: Config, group: str) -> Any:
    node = config.get(group) or {}
    if node and "_target_" not in node:
        raise InputError(f"{group}.{next(iter(node))} needs a choice of {group} other than none")
    return build(group, node) if node else None


def _grammar(node: Config) -> Any:
    if not _has_language(node):
        return None
    return build("grammar", {"_target_": "asrdecode.Grammar", **node})


def _has_language(grammar: Config) -> bool:
    return grammar.get("pattern") is not None or grammar.get("file") is not None


def _scorers(config: Config) -> dict[str, Any]:
    nodes = {name: config[name] for name in ("hotwords", "lm") if "_target_" in config[name]}
    if nodes.get("hotwords", {}).get("_target_") == _PROMPT:
        nodes["hotwords"] = {
            key: value for key, value in nodes["hotwords"].items() if key != "weight"
        }
    if taken := nodes.keys() & config["scorers"].keys():
        raise InputError(f"scorers.{min(taken)} needs a name of its own")
    for name, node in (nodes | config["scorers"]).items():
        if isinstance(node, dict):
            check_number(f"the weight of {name}", node.get("weight"), or_none=True)
    return {name: build(name, node) for name, node in nodes.items()} | _named_parts(
        config, "scorers"
    )


def _named_parts(config: Config, key: str) -> dict[str, Any]:
    """Build the parts that a user has added under `key`, as in +scorers.NAME._target_=a.Class."""
    if not isinstance(nodes := config[key], dict):
        raise InputError(f"{key} takes names, as in +{key}.NAME._target_=module.Class")
    for name, node in nodes.items():
        if not isinstance(node, dict) or "_target_" not in node:
            raise InputError(f"{key}.{name} needs a _target_, its class")
    return {name: build(name, node) for name, node in nodes.items()}
