"""How a run that was made again differs from the stored one, in its inputs and its results."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from asrdecode.core.errors import first_few
from asrdecode.data.inputs import read_manifest
from asrdecode.harness.configured import manifest_path
from asrdecode.harness.folder import Row, Run
from asrdecode.harness.migration import released_data_hash
from asrdecode.harness.origin import path_hash
from asrdecode.harness.own_code import own_code
from asrdecode.harness.relocation import Relocation

_TIMES = ("encode_s", "search_s", "rtfx", "latency_p50_ms", "latency_p95_ms", "cached")
_SETUP = ("commit", "device", "gpu", "dtype", "tf32", "threads")
_PARTS = ("weights", "search", "guard", "fallback", "long_audio", "grammar", "stream", "confidence")
_CLIP_KEYS = {"audio_hash": "audio", "logits_hash": "logits", "text": "reference"}


@dataclass
class Differences:
    """One run's entry in rerun.json. Each pair is the stored value and the new one."""

    working_folder: str | None = None
    error: str | None = None  # why it could not be made again
    changed: list[str] = field(default_factory=list)  # among its inputs
    unrecorded: list[str] = field(default_factory=list)
    setup: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # software, device, defaults
    texts: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    figures: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def compare_results(self, old: Run, new: Run) -> None:
        """Note the texts, the figures other than times, and the set-up that differ."""
        before, after = ({row["id"]: row["pred_text"] for row in run.rows()} for run in (old, new))
        pairs = {name: (before.get(name), after.get(name)) for name in before | after}
        self.texts = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        self.figures = _differing(_figures(old), _figures(new))
        self.setup |= _differing(_setup(old), _setup(new))


def changed_files(relocation: Relocation, config: Mapping[str, Any]) -> dict[str, str]:
    """Say what has become of each file, folder and module that is not as it was, by its name."""
    changes = {}
    for recorded, digest in relocation.origin["files"].items():
        path = os.path.abspath(os.path.expanduser(name := relocation.path(recorded)))
        if not os.path.exists(path):
            changes[name] = f"{path} is missing"
        elif digest and digest != path_hash(path):
            changes[name] = f"{path} has changed"
    code = own_code(config)
    for module, source in relocation.origin["code"].items():
        if module not in code:
            changes[module] = f"the module {module}, once {source['file']}, is missing or unused"
        elif code[module]["hash"] != source["hash"]:
            changes[module] = f"{code[module]['file']} has changed"
    return changes


def changed_clips(old: Run, new: Run) -> list[str]:
    """Say how the sets of two decoded runs differ, clip by clip where the rows tell."""
    if (stored := old.provenance.get("data_hash")) in (None, new.provenance["data_hash"]):
        return []
    manifest = manifest_path(new.config)
    if "origin" not in old.provenance:
        utterances = islice(read_manifest(manifest), new.config["data"]["limit"])
        if stored == released_data_hash(utterances):
            return []
    before, after = ({row["id"]: _clip(row) for row in run.rows()} for run in (old, new))
    ids_by_change = defaultdict(list)
    for name in before | after:
        if name not in before or name not in after:
            ids_by_change["rows removed" if name in before else "rows added"].append(name)
            continue
        for key, label in _CLIP_KEYS.items():
            if key in before[name] and before[name][key] != after[name].get(key):
                change = "changed" if key in after[name] else "missing"
                ids_by_change[f"{label} {change}"].append(name)
    changes = [f"{manifest}: {change}: {first_few(ids)}" for change, ids in ids_by_change.items()]
    unseen = "keys such as hotwords" if "origin" in old.provenance else "audio or other keys"
    return changes or [f"{manifest}: its rows have changed, in their order or their {unseen}"]


def unrecorded(old: Run, relocation: Relocation, new: Run) -> Iterator[str]:
    """Name each thing that the new run has read, and that could not be checked or pinned."""
    earlier, later = relocation.origin, new.provenance["origin"]
    checked = set(map(relocation.path, earlier["files"]))
    if "data_hash" in old.provenance and "model" in new.config:
        checked.add(new.config["data"]["path"])
    if not earlier.get("working_folder"):
        yield "the working folder"
    if "data_hash" not in old.provenance:
        yield "the hash of the rows and their audio"
    yield from (f"the hash of {name}" for name in later["files"] if name not in checked)
    yield from (f"the hash of the module {name}" for name in later["code"].keys() - earlier["code"])
    pins = {
        old.provenance.get("checkpoint_revision"),
        *old.provenance.get("revisions", {}).values(),
    }
    for name, commit in new.provenance.get("revisions", {}).items():
        if commit and commit not in pins:
            yield f"the revision of {name}"


def _clip(row: Row) -> dict[str, Any]:
    return {key: row[key] for key in _CLIP_KEYS if key in row}


def _figures(run: Run) -> dict[str, Any]:
    return {
        key: value
        for key, value in run.metrics.items()
        if key not in _TIMES and isinstance(value, int | float | None)
    }


def _setup(run: Run) -> dict[str, Any]:
    """Give what a run's config leaves open: the software, the device, and the defaults as used."""
    setup = {key: run.provenance[key] for key in _SETUP if key in run.provenance}
    for part in _PARTS:
        setup |= {f"{part}.{key}": value for key, value in (run.provenance.get(part) or {}).items()}
    rules = {"scoring_rules": run.metrics.get("scoring_rules")}
    return run.provenance.get("versions", {}) | setup | rules


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Give the values that differ, of the keys that both have. Sums may round in another order."""
    pairs = {key: (old[key], new[key]) for key in old if key in new and old[key] != new[key]}
    return {
        key: pair
        for key, pair in pairs.items()
        if not (all(isinstance(value, float) for value in pair) and math.isclose(*pair))
    }
