"""From a composed config to the recogniser and the run that it describes."""

from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from asrdecode.core.errors import InputError, check_flag, check_integer, check_number, log
from asrdecode.core.hashing import file_hash
from asrdecode.core.ownership import locked
from asrdecode.core.revisions import recording
from asrdecode.decoding.checks import check_settings, check_streamable
from asrdecode.decoding.passes.model_vote import ModelVote
from asrdecode.decoding.second_model import identity_of
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness.evaluate import Progress, evaluate
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.fingerprint import fingerprint, input_files
from asrdecode.harness.folder import Run, relabelled, writing
from asrdecode.harness.idle import NO_LIST, idle_keys, idle_message, lacks_list, refuse_idle
from asrdecode.harness.job import Job
from asrdecode.harness.loaded import build, build_search, open_model
from asrdecode.harness.origin import origin_of
from asrdecode.harness.status import finished_run, mark_unfinished
from asrdecode.models.cache import CachedModel
from asrdecode.models.registry import dtype_for
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt
from asrdecode.scorers.lm_weights import NeedsBeam
from asrdecode.scorers.ngram.lm import NgramLM
from asrdecode.search.strategies import without_idle_settings

Config = Mapping[str, Any]  # resolved: plain dicts, lists and values
_PROMPT = "asrdecode.HotwordPrompt"


def run_config(
    config: Config, folder: Path, notes: Mapping[str, Any], swept: bool, progress: Progress | None
) -> Run:
    """Make the run that a config describes, going on from where the same one was stopped.

    A `swept` run uses the encoder cache, and is not decoded again once it has finished. It may
    have idle keys, which are for the sweep's other points.
    """
    check_flag("resume", config["resume"])
    with recording() as revisions:
        job = _job(config, folder, swept)
        identity, load = _prepare_recognizer(config, bool(job.streaming), swept)
        if not swept:
            refuse_idle([config])
            _check_lists(config, job)
        key = fingerprint(config, job.data_hash, identity)
        with writing(folder), locked(folder):
            if config["resume"] and swept and (run := finished_run(folder, key, job.shard)):
                log.info("finished already; resume=false decodes it again")
                return relabelled(run, config)
            recognizer = load()
            mark_unfinished(folder, notes, afresh=not config["resume"])
            sources = {
                "seed": config["seed"],
                "fingerprint": key,
                "inputs": input_files([config, *revisions]),
                "revisions": revisions,
                "origin": origin_of(config, revisions),
            }
            return evaluate(recognizer, job, config, {**sources, **notes}, progress, key)


def manifest_path(config: Config) -> Path:
    path = config["data"]["path"]
    return Path(str(files("asrdecode.demo") / "manifest.jsonl" if path is None else path))


def streaming_settings(config: Config) -> Streaming:
    if not isinstance(node := config["stream"], dict):
        raise InputError("stream takes keys, such as stream.chunk_ms=2000")
    return build("stream", {"_target_": "asrdecode.Streaming", **node})


def _check_lists(config: Config, job: Job) -> None:
    """Refuse a scorer without a list, and a list that is neither used nor counted."""
    if lacks_list(config, lambda: job.has_hotwords):
        raise InputError(NO_LIST)
    for key, remedy in idle_keys([config]).items():
        if job.unlabelled == job.clips:
            raise InputError(idle_message(key, remedy))
        log.warning(f"{idle_message(key, remedy)}; the list is only counted")


def _job(config: Config, folder: Path, swept: bool) -> Job:
    streaming = streaming_settings(config)
    if not isinstance(stress := config["stress"], dict):
        raise InputError("stress takes keys, such as stress.snr_db=10")
    if swept and stress.get("snr_db") is None:
        stress = {**stress, "noise": None}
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
    """Build a command's recogniser. `bare_audio` has no hotwords of its own."""
    _, load = _prepare_recognizer(config, streams)
    refuse_idle([config])
    if lacks_list(config, lambda: not bare_audio):
        raise InputError(NO_LIST)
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
    context, search, scorers = node.get("context"), build_search(config["search"]), _scorers(config)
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
        "confidence": _confidence(config["confidence"]),
        "retries": _retries(config),
        "passes": _passes(config),
        "effort": config["effort"],
        **{key: config["data"][key] for key in ("batch_size", "batch_seconds", "group_by")},
        **{group: _part(config, group) for group in ("guard", "fallback", "long_audio")},
    }
    place = config["device"], dtype_for(config["speed"], config["dtype"], config["device"])
    opened = open_model(node, *place)
    if swept:
        settings["search"] = without_idle_settings(search, opened.model)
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
        try:
            return Recognizer(model, **settings)
        except NeedsBeam as error:
            if not swept or settings["fallback"] or "lm" not in scorers:
                raise
            log.warning(f"this point has no LM: {error}")
            del scorers["lm"]
            return Recognizer(model, **settings)

    second_models = [identity_of(name, *place) for name in _second_models(config)]
    lms = [scorer for scorer in scorers.values() if isinstance(scorer, NgramLM)]
    others = [*second_models, *(file_hash(file) for lm in lms for file in lm.files)]
    return (opened.identity, *others) if others else opened.identity, load


def _seed(config: Config) -> int:
    check_integer("seed", config["seed"], 0, 2**63 - 1)
    return config["seed"]


def _part(config: Config, group: str) -> Any:
    node = config.get(group) or {}
    if node and "_target_" not in node:
        raise InputError(f"{group}.{next(iter(node))} needs a choice of {group} other than none")
    return build(group, node) if node else None


def _retries(config: Config) -> list[Any]:
    """List the policies that are chosen, of which each wraps those before it."""
    views = {key: value for key, value in config["ensemble"].items() if key != "models"}
    chosen = _part(config, "memory"), _part(config, "adapt"), _part({"ensemble": views}, "ensemble")
    return [*filter(None, chosen), *_named_parts(config, "retries").values()]


def _passes(config: Config) -> list[Any]:
    passes = [_part(config, "second_pass")]
    if models := config["ensemble"].get("models"):
        passes.append(ModelVote(models))
    return list(filter(None, passes))


def _second_models(config: Config) -> list[str]:
    """List the second models that our own parts name, so that a run is resumed only with those."""
    keys = ("joint", "model"), ("second_pass", "model"), ("search", "draft")
    named = [
        config[group].get(key)
        for group, key in keys
        if str(config[group].get("_target_")).startswith("asrdecode.")
    ]
    return [name for name in (*named, *(config["ensemble"].get("models") or ())) if name]


def _confidence(node: Config) -> Any:
    if not isinstance(node, dict):
        raise InputError("confidence takes keys, such as confidence.path=map.json")
    given = {key: value for key, value in node.items() if key != "path" or value is not None}
    return build("confidence", {"_target_": "asrdecode.ConfidenceMap", **given})


def _grammar(node: Config) -> Any:
    if not _has_language(node):
        return None
    return build("grammar", {"_target_": "asrdecode.Grammar", **node})


def _has_language(grammar: Config) -> bool:
    return grammar.get("pattern") is not None or grammar.get("file") is not None


def _scorers(config: Config) -> dict[str, Any]:
    groups = "hotwords", "lm", "joint"
    nodes = {name: config[name] for name in groups if "_target_" in config[name]}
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
