"""What a paper would call each run's model, method and dataset."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath

import pandas as pd

from asrdecode.harness.folder import Run

_PLAIN_FILES = ("manifest", "hypotheses", "metadata", "text", "ref", "refs", "cuts")
_PASSES = {"MinimumBayesRisk": "MBR", "ModelRescoring": "rescoring"}
_MOST_KEYS = 3  # that tell two methods of one name apart


def names_of(
    runs: Mapping[str, Run], sets: Mapping[str, str], varied: pd.DataFrame
) -> pd.DataFrame:
    """No two runs get the same three names. `sets` tells which have the same references."""
    datasets = _datasets(runs, sets)
    models = {
        name: PurePath(run.provenance.get("checkpoint") or "").name for name, run in runs.items()
    }
    methods = {name: str(run.config.get("label") or _method(run)) for name, run in runs.items()}
    alike = defaultdict(list)
    for name in runs:
        alike[models[name], datasets[name], methods[name]].append(name)
    for names in (x for x in alike.values() if len(x) > 1):
        own, keys = varied.loc[names].astype(str), list[str]()
        for key in own:
            if len(own[[*keys, key]].drop_duplicates()) > (
                len(own[keys].drop_duplicates()) if keys else 1
            ):
                keys.append(key)
        enough = 0 < len(keys) <= _MOST_KEYS and not own[keys].duplicated().any()
        for name in names:
            settings = (f"{_short(key, keys)} {setting_text(varied[key][name])}" for key in keys)
            methods[name] += f", {', '.join(settings)}" if enough else f" ({name})"
    return pd.DataFrame({"model": models, "method": methods, "dataset": datasets})


def setting_text(value: object) -> str:
    if pd.api.types.is_bool(value):
        return str(value).lower()
    if pd.isna(value):
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _short(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    return last if sum(each.endswith(last) for each in keys) == 1 else key


def _method(run: Run) -> str:
    if not (search := run.provenance.get("search")):
        return _file_name(run.config.get("hyp") or run.folder)
    width = search.get("beam_size") or search.get("best_of")
    scorers = (name for name, weight in run.provenance.get("weights", {}).items() if weight)
    passes = (_PASSES.get(x["name"], x["name"]) for x in run.provenance.get("passes", ()))
    grammar = ["grammar"] * ("grammar" in run.provenance)
    first = f"{search['name']} {width or ''}".strip() + ", streamed" * ("stream" in run.provenance)
    return " + ".join(
        [first, *("LM" if name == "lm" else name for name in scorers), *passes, *grammar]
    )


def _datasets(runs: Mapping[str, Run], sets: Mapping[str, str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for name, run in runs.items():
        if sets[name] not in names:
            source = _source(run)
            own, folder = _file_name(source), PurePath(source).parent.name
            tries = own, f"{own} ({run.metrics['normalizer']})", f"{own} ({len(names) + 1})"
            same = any(names.get(sets[x]) == own and _source(runs[x]) == source for x in runs)
            tries = tries if same or not folder else (own, f"{folder}/{own}", tries[2])
            names[sets[name]] = next(each for each in tries if each not in names.values())
    return {name: names[sets[name]] for name in runs}


def _source(run: Run) -> str:
    return run.config.get("ref") or (run.config.get("data") or {}).get("path") or "demo"


def _file_name(source: object) -> str:
    path = PurePath(str(source))
    stem = path.name.partition(".")[0]
    return path.parent.name if stem in _PLAIN_FILES and path.parent.name else stem
