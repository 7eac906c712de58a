"""What a paper would call each run's model, method and dataset."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath

import pandas as pd

from asrdecode.harness.folder import Run

_PLAIN_FILES = ("manifest", "hypotheses", "metadata", "text", "ref", "refs", "cuts")
_PARTS = {
    "MinimumBayesRisk": "MBR",
    "ModelRescoring": "rescoring",
    "ModelVote": "vote",
    "Views": "views",
    "EarlierText": "earlier text",
    "HeardNames": "heard names",
    "CommonWords": "common words",
    "EntropyMinimization": "entropy",
}
_MOST_KEYS = 3  # that tell two methods of one name apart


def names_of(
    runs: Mapping[str, Run], sets: Mapping[str, str], varied: pd.DataFrame
) -> pd.DataFrame:
    """Give each run three names, which no other has all of. `sets` are the references' digests."""
    datasets = _datasets(runs, sets)
    models = {
        name: PurePath(run.provenance.get("checkpoint") or "").name for name, run in runs.items()
    }
    methods = {name: str(run.config.get("label") or _method(run)) for name, run in runs.items()}
    alike = defaultdict(list)
    for name in runs:
        alike[models[name], datasets[name], methods[name]].append(name)
    for names in alike.values():
        if len(names) == 1:
            continue
        keys = _telling_keys(varied.loc[names].astype(str))
        for name in names:
            settings = (f"{_short(key, keys)} {setting_text(varied[key][name])}" for key in keys)
            methods[name] += f", {', '.join(settings)}" if keys else f" ({name})"
    return pd.DataFrame({"model": models, "method": methods, "dataset": datasets})


def _telling_keys(settings: pd.DataFrame) -> list[str]:
    """Pick the few keys that tell all these runs apart. If there are no such few, give none."""
    keys: list[str] = []
    distinct = 1
    for key in settings:
        if (with_key := len(settings[[*keys, key]].drop_duplicates())) > distinct:
            keys, distinct = [*keys, key], with_key
    return keys if distinct == len(settings) and len(keys) <= _MOST_KEYS else []


def settings_text(settings: pd.Series) -> str:
    """Write settings as in "weight=2, beam_size=4", without the groups that tell nothing."""
    keys = list(settings.index)
    return ", ".join(f"{_short(key, keys)}={setting_text(settings[key])}" for key in keys)


def setting_text(value: object) -> str:
    if pd.api.types.is_bool(value):
        return str(value).lower()
    if pd.isna(value):
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _short(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    return last if sum(other.endswith(last) for other in keys) == 1 else key


def _method(run: Run) -> str:
    if not (search := run.provenance.get("search")):
        return _file_name(run.config.get("hyp") or run.folder)
    width = search.get("beam_size") or search.get("best_of")
    parts = [f"{search['name']} {width}" if width else search["name"]]
    if "stream" in run.provenance:
        parts[0] += ", streamed"
    scorers = (name for name, weight in run.provenance.get("weights", {}).items() if weight)
    parts += ["LM" if name == "lm" else name for name in scorers]
    policies = (policy["name"] for policy in run.provenance.get("retries", ()))
    parts += [_PARTS[name] for name in policies if name in _PARTS]
    passes = (second_pass["name"] for second_pass in run.provenance.get("passes", ()))
    parts += [_PARTS.get(name, name) for name in passes]
    if "grammar" in run.provenance:
        parts.append("grammar")
    return " + ".join(parts)


def _datasets(runs: Mapping[str, Run], sets: Mapping[str, str]) -> dict[str, str]:
    """Name each run's set after its file, and if that is taken, after what differs too."""
    names: dict[str, str] = {}  # by the references' digest
    for name, run in runs.items():
        if sets[name] in names:
            continue
        source = _source(run)
        stem, folder = _file_name(source), PurePath(source).parent.name
        is_same_file = any(
            names.get(sets[other]) == stem and _source(runs[other]) == source for other in runs
        )
        namesake = next((runs[other] for other in runs if names.get(sets[other]) == stem), run)
        longer = f"{folder}/{stem}"
        if is_same_file or not folder:
            scored, normalizer = run.metrics["scored"], run.metrics["normalizer"]
            is_subset = scored != namesake.metrics["scored"]
            longer = f"{stem} ({scored} clips)" if is_subset else f"{stem} ({normalizer})"
        candidates = stem, longer, f"{stem} ({len(names) + 1})"
        names[sets[name]] = next(text for text in candidates if text not in names.values())
    return {name: names[sets[name]] for name in runs}


def _source(run: Run) -> str:
    return run.config.get("ref") or (run.config.get("data") or {}).get("path") or "demo"


def _file_name(source: object) -> str:
    path = PurePath(str(source))
    stem = path.name.partition(".")[0]
    return path.parent.name if stem in _PLAIN_FILES and path.parent.name else stem
