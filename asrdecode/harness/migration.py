"""What earlier releases stored in a run's folder, in today's form. No other module knows them.

Only what follows from the stored files is added. A measure that a run lacks stays absent.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np

from asrdecode.core.hashing import file_hash
from asrdecode.data.lazy import LazyAudio
from asrdecode.data.utterance import Utterance
from asrdecode.harness.origin import texts_in
from asrdecode.metrics.accuracy import Accuracy, other_counts

Record = dict[str, Any]
_PLAIN_GROUPS = ("data", "grammar", "stream", "stress")  # whose keys no class gives defaults
_GONE_HOTWORD_KEYS = "bounded", "head", "cap", "lend", "cooldown", "falloff", "rarity", "confusion"
_HASHED_KEYS = "id audio offset duration text lang speaker rare_words hotwords"


def migrated_provenance(provenance: Record) -> Record:
    """Add the `command` where only its overrides were kept."""
    if "overrides" in provenance and "command" not in provenance:
        name = "score" if "hypotheses_hash" in provenance else "run"
        overrides = (re.sub(r"='([\w./-]+)'$", r"=\1", text) for text in provenance["overrides"])
        provenance["command"] = ["asrdecode", name, *overrides]
    return provenance


def migrated_rows(rows: Iterable[Record], normalizer: str) -> Iterator[Record]:
    """Add each row's `counts`, each hypothesis's `count`, and each attempt's `reason`."""
    accuracy = None
    for row in rows:
        if "counts" not in row:
            accuracy = accuracy or Accuracy(normalizer)
            row["counts"] = other_counts(accuracy.count_row(row))
        for hypothesis in row.get("nbest", ()):
            hypothesis.setdefault("count", 1)
        pieces_begun = set()
        for attempt in row.get("attempts", ()):  # only a fallback's were kept
            start = attempt.setdefault("start", 0.0)
            attempt.setdefault("reason", "fallback" if start in pieces_begun else "first")
            attempt.setdefault("end", None)
            pieces_begun.add(start)
        yield row


def migrated_times(shard: Record) -> Record:
    """Give a shard's times with 0 for a count that it lacks. Its metrics lack that measure too."""
    return shard | {"delays": {"unstable_words": 0} | shard["delays"]}


def migrated_config(
    stored: Record, defaults: Record, old_weight: Callable[[Record], float]
) -> tuple[Record, dict[str, tuple[Any, Any]]]:
    """Give a run's config with `defaults` for the keys that it lacks.

    With it come the settings that are gone or converted, each with its old and its new value.
    `old_weight` gives what was the default hotword weight for a config.
    """
    config = defaults | stored
    for group in _PLAIN_GROUPS:
        config[group] = defaults[group] | (config[group] or {})
    config["hotwords"] = hotwords = dict(config["hotwords"])
    if hotwords.get("_target_") != "asrdecode.HotwordGraph" or "shortlist" in hotwords:
        return config, {}
    hotwords["shortlist"] = True  # which also tells a later rerun that the weight is today's
    gone = {key: hotwords.pop(key, None) for key in _GONE_HOTWORD_KEYS}
    changes = {
        key: (old, None) for key, old in gone.items() if old is not None and old is not False
    }
    if weight := hotwords.get("weight"):  # in nats for a letter, and now a multiple of the default
        hotwords["weight"] = round(weight / old_weight(config), 3)
        changes["weight"] = weight, hotwords["weight"]
    return config, {f"hotwords.{key}": pair for key, pair in changes.items()}


def migrated_origin(provenance: Mapping[str, Any], config: Mapping[str, Any]) -> Record:
    """Give a run's `origin`, or as much as follows from the whole paths in its `inputs`."""
    if "origin" in provenance:
        return provenance["origin"]
    inputs = provenance.get("inputs", {})
    origin: Record = {"working_folder": None, "files": {}, "code": {}}
    for name in texts_in(config):
        parts = PurePath(os.path.normpath(name)).parts
        ending = tuple(part for part in parts if part != "..")
        matches = (path for path in inputs if PurePath(path).parts[-len(ending) :] == ending)
        if path := min(matches, key=len, default=None):
            origin["files"][name] = inputs[path]
            if ending == parts and not os.path.isabs(name):
                origin["working_folder"] = str(PurePath(path).parents[len(parts) - 1])
    if "hypotheses_hash" in provenance:
        origin["files"][config["ref"]] = provenance["data_hash"]
        origin["files"][config["hyp"]] = provenance["hypotheses_hash"]
    return origin


def released_data_hash(utterances: Iterable[Utterance]) -> str:
    """Digest a set as releases did whose `data_hash` left out the rows' other keys."""
    digest, last_audio = hashlib.sha256(), None
    for utterance in utterances:
        values = [None if key == "audio" else vars(utterance)[key] for key in _HASHED_KEYS.split()]
        channel = utterance.channel is not None and [utterance.channel]
        digest.update(ascii([*values, *filter(None, [utterance.target_lang, channel])]).encode())
        sources = [utterance.logits, utterance.audio if utterance.audio != last_audio else None]
        last_audio = utterance.audio
        for source in filter(None, sources):
            with suppress(OSError, ValueError):
                if isinstance(source, LazyAudio):
                    digest.update(np.asarray(source).tobytes())
                else:
                    digest.update(file_hash(str(source)).encode())
    return digest.hexdigest()
