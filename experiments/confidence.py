"""Fit the built-in confidence maps, and measure each on sets that it was fitted without."""

import argparse
import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import asrdecode
from asrdecode import Utterance
from asrdecode.analysis.confidence import intervals
from asrdecode.analysis.fitting import estimates, fitted, labelled_words, terms_table
from asrdecode.core.textfile import read_lines
from asrdecode.decoding.confidence.maps import BUILT_IN, TERMS, as_stored
from asrdecode.metrics.confidence import Measures
from asrdecode.text.frequencies import zipf_frequency

from .measures import DIGITS
from .sets import write_manifest

MODELS = {
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "parakeet_tdt": "nvidia/parakeet-tdt-0.6b-v3",
    "whisper_base": "openai/whisper-base",
}
REPORTED = "learners", "accents", "voices", "meetings", "earnings"
SETS_BY_METHOD = {
    "plain": (*REPORTED, "librispeech"),
    "hotwords": ("learners", "voices", "earnings", "librispeech"),
    "lm": REPORTED,
    "grammar": ("learners", "accents", "voices", "meetings", "an4"),
}
_DISTRACTORS, _RARE_ZIPF, _LIBRISPEECH_STEP = 100, 4, 6
# A grammar leaves no errors in clean digits, and `english` would join a string into one word.
_OF_DIGITS: dict[str, Any] = {"normalizer": "basic", "stress": asrdecode.Stress(snr_db=3)}


class Condition(NamedTuple):
    model: str
    method: str
    set: str


def clips_of(data: Path, name: str) -> list[Utterance]:
    clips = list(asrdecode.read_manifest(data / name / "manifest.jsonl"))
    if name == "an4":
        clips = [clip for clip in clips if {*str(clip.text).split()} <= DIGITS.keys()]
    step = _LIBRISPEECH_STEP if name == "librispeech" else 1
    return [replace(clip, hotwords=(), fields={}) for clip in clips[::step]]


def with_lists(clips: Sequence[Utterance], data: Path) -> Iterator[Utterance]:
    """Give each clip a list of distractors. Two clips in three have their rare words on it too."""
    pool = [line.strip() for _, line in read_lines(data / "text" / "rare_words.txt")]
    for index, clip in enumerate(clips):
        said = re.findall(r"[a-z]{4,}", str(clip.text).lower()) if index % 3 else []
        rare = [word for word in said if (zipf_frequency(word, "en") or 0) < _RARE_ZIPF]
        distractors = random.Random(clip.id).sample(pool, _DISTRACTORS)
        yield replace(clip, hotwords=tuple(sorted({*rare, *distractors})))


def parts_for(method: str, clips: Sequence[Utterance], data: Path) -> dict[str, Any]:
    """Give a recogniser's parts. The grammar is a loop over the words that the set holds."""
    if method == "hotwords":
        return {"scorers": {"hotwords": asrdecode.HotwordGraph()}}
    if method == "lm":
        return {"scorers": {"lm": asrdecode.NgramLM(data / "lm" / "earnings.3gram.arpa.gz")}}
    if method == "grammar":
        words = re.findall(r"[a-z']+", " ".join(str(clip.text).lower() for clip in clips))
        word = f"({'|'.join(sorted(set(words)))})"
        return {"grammar": asrdecode.Grammar(f"{word}( {word})*")}
    return {}


def decode(name: str, data: Path, work: Path) -> dict[Condition, asrdecode.Run]:
    """Give a model's run for each condition. Those that are in `work` already are kept."""
    model, runs = None, {}
    for method, sets in SETS_BY_METHOD.items():
        for set_name in sets:
            folder = work / name / method / set_name
            if not (folder / "metrics.json").exists():
                model = model or asrdecode.cached(asrdecode.load_model(MODELS[name]))
                clips = clips_of(data, set_name)
                rows = with_lists(clips, data) if method == "hotwords" else clips
                write_manifest(manifest := folder.with_suffix(".jsonl"), rows)
                recognizer = asrdecode.Recognizer(model, **parts_for(method, clips, data))
                scoring = _OF_DIGITS if set_name == "an4" else {"normalizer": "english"}
                asrdecode.run(recognizer, manifest, folder, **scoring)
            runs[Condition(name, method, set_name)] = asrdecode.load_run(folder)
    return runs


def fit(words: pd.DataFrame) -> np.ndarray:
    """Fit a map in which each run counts alike, whatever its size."""
    counts = 1 / words.groupby("run")["right"].transform("size").to_numpy()
    right = words["right"].to_numpy(bool)
    return fitted(terms_table(words), right, counts / counts.mean(), np.zeros(len(TERMS)))


def held_out(words: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield each run's measures under a map that has seen no run of its set."""
    for set_name, of_set in words.groupby("set", sort=False):
        weights = fit(words[words["set"] != set_name])
        for method, rows in of_set.groupby("method", sort=False):
            rows = rows.assign(confidence=estimates(terms_table(rows), weights))
            right = rows["right"].to_numpy(bool)
            row = {"method": method, "set": set_name, "words": len(rows), "wrong": sum(~right)}
            products = Measures(np.exp(rows["log_prob"].to_numpy(float)), right)()
            measured = intervals(rows, rows["id"].to_numpy())
            for (key, values), product in zip(measured.items(), products, strict=True):
                name = key.removeprefix("confidence_")
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
                row[f"{name}_of_product"] = product
            yield row


def alternatives_summary(words: pd.DataFrame) -> str:
    """Say how often the plain runs' alternatives are right, and how often they are said to be."""
    normalize, words = asrdecode.get_normalizer("english"), words[words["method"] == "plain"]
    hits = words.apply(
        lambda word: word.reference in map(normalize, word.alternatives) and not word.right, axis=1
    )
    expected = sum(sum(others.values()) for others in words["alternatives"])
    substituted = (words["kind"] == "substitution").sum()
    return (
        f"of {substituted} substituted words, {hits.sum()} have the right one as an alternative, "
        f"and their probabilities expect {expected:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.confidence", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder as in docs/reproducing.md")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--work", type=Path, default=Path("outputs", "confidence"))
    parser.add_argument("--results", type=Path, default=Path("results", "confidence"))
    parser.add_argument("--maps", type=Path, default=BUILT_IN, help="the built-in ones")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        runs = decode(name, options.data, options.work)
        tables = (labelled_words(run).assign(**key._asdict()) for key, run in runs.items())
        words = pd.concat(tables, ignore_index=True)
        stored = as_stored([MODELS[name]], fit(words).tolist())
        (options.maps / f"{name}.json").write_text(json.dumps(stored, indent=2) + "\n")
        table = pd.DataFrame(held_out(words)).sort_values("method", kind="stable")
        table.to_csv(options.results / f"{name}.csv", index=False, float_format="%.3f")
        print(
            name, table.filter(regex="(?<!low)(?<!high)$").round(3).to_string(index=False), sep="\n"
        )
        print(alternatives_summary(words))


if __name__ == "__main__":
    main()
