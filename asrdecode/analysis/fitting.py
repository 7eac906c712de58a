"""Fitting a confidence map to labelled runs."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from asrdecode.analysis.confidence import judged
from asrdecode.core.errors import InputError, first_few
from asrdecode.core.hypothesis import WordEvidence
from asrdecode.core.textfile import write_whole
from asrdecode.decoding.confidence.maps import TERMS, as_stored, probability, terms_of
from asrdecode.harness.folder import Run, load_run, writing
from asrdecode.harness.status import find_runs
from asrdecode.metrics.confidence import CONFIDENCE_METRICS, Measures

_FOLDS, _STEPS = 5, 50
_FEWEST_WORDS = 10  # that are right, and that are wrong
_PULL = 2.0  # the precision of the prior on each weight


def fit_confidence(
    runs: str | Path | Sequence[str | Path], output: str | Path
) -> dict[str, dict[str, float]]:
    """Fit a `ConfidenceMap` to the words of runs that have references, and write it as JSON.

    It starts from the map that the first run used, and keeps what the runs say nothing of, such as
    the weights for hotwords. It gives AUC, NCE and ECE `before` and `after`. The second are from
    maps that were each fitted without the fifth of the clips that they are measured on.

    Args:
        runs: One folder or several, with runs of one checkpoint in or under them.
        output: The map's file.

    Examples:
        >>> _ = asrdecode.run(asrdecode.Recognizer(model), "set.jsonl", "out")
        >>> try:
        ...     asrdecode.fit_confidence("out", "map.json")
        ... except asrdecode.InputError as error:
        ...     print(str(error).partition(",")[0])
        a map needs at least 10 right words and as many wrong ones
    """
    loaded, path = list(map(load_run, find_runs(runs).values())), Path(str(output))
    words = pd.concat(map(labelled_words, loaded), ignore_index=True)
    checkpoints = list(dict.fromkeys(run.provenance["checkpoint"] for run in loaded))
    if len(checkpoints) > 1:
        raise InputError(f"a map is for one checkpoint, but the runs have {first_few(checkpoints)}")
    terms, right = terms_table(words), words["right"].to_numpy(bool)
    if min(right.sum(), (~right).sum()) < _FEWEST_WORDS:
        raise InputError(
            f"a map needs at least {_FEWEST_WORDS} right words and as many wrong ones, but the "
            f"runs have {right.sum()} and {(~right).sum()}; add more clips, or harder ones"
        )
    prior = np.array(loaded[0].provenance["confidence"].get("weights", [0.0] * len(TERMS)))
    # A sweep has each clip many times, which is no more evidence than having it once.
    counts = 1 / words.groupby("clip")["run"].transform("nunique").to_numpy()
    folds, held_out = pd.factorize(words["clip"])[0] % _FOLDS, np.zeros(len(words))
    for fold in range(_FOLDS):
        weights = fitted(terms, right, counts * (folds != fold), prior)
        held_out[folds == fold] = estimates(terms[folds == fold], weights)

    stored = as_stored(checkpoints, fitted(terms, right, counts, prior).tolist())
    with writing(path.parent), write_whole(path, "confidence") as file:
        file.write(json.dumps(stored, indent=2) + "\n")
    return {
        name: dict(zip(CONFIDENCE_METRICS, map(float, Measures(values, right)()), strict=True))
        for name, values in (("before", words["confidence"].to_numpy()), ("after", held_out))
    }


def labelled_words(run: Run) -> pd.DataFrame:
    """Give a run's scored words with their evidence, their `run` and a name for their `clip`."""
    words = judged(run.words())
    if "confidence" not in run.provenance:
        raise InputError(
            f"{run.folder} has no evidence for its words; a map is fitted to runs that this "
            "release has decoded, and `asrdecode rerun` makes an older one again"
        )
    if not run.metrics["scored"]:
        raise InputError(f'{run.folder} has no references; its manifest needs a "text"')
    words = words.reindex(columns=dict.fromkeys([*words, *WordEvidence._fields[1:]]))
    clips = run.provenance["data_hash"] + words["id"].astype(str)
    return words.assign(run=str(run.folder), clip=clips).dropna(subset="log_prob")


def terms_table(words: pd.DataFrame) -> np.ndarray:
    """Give the terms that a map weighs, with a row for each word."""
    evidence = words[["written", *WordEvidence._fields[1:]]].astype(object)
    rows = evidence.where(evidence.notna(), None).itertuples(index=False)
    return np.array([terms_of(WordEvidence(*row)) for row in rows], float).reshape(-1, len(TERMS))


def fitted(
    terms: np.ndarray, right: np.ndarray, counts: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Give the weights of logistic regression, by Newton's method, with a pull towards `prior`."""

    def loss(weights: np.ndarray) -> float:
        misfit = counts @ np.logaddexp(0, np.where(right, -1, 1) * (terms @ weights))
        return misfit + _PULL / 2 * np.square(weights - prior).sum()

    weights = prior.astype(float)
    for _ in range(_STEPS):
        expected = np.exp(-np.logaddexp(0, -terms @ weights))
        slope = terms.T @ (counts * (expected - right)) + _PULL * (weights - prior)
        curvature = (terms.T * counts * expected * (1 - expected)) @ terms
        step = np.linalg.solve(curvature + _PULL * np.eye(len(prior)), slope)
        if np.abs(step).max() < 1e-6:
            break
        # Far from the best weights, a whole step overshoots.
        weights = min((weights - step / 4**cuts for cuts in range(5)), key=loss)
    return weights


def estimates(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array(list(map(probability, terms @ weights)))
