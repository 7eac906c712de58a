"""The built-in estimator, which is a logistic map of a word's evidence."""

import copy
import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from operator import mul
from pathlib import Path

from asrdecode.core.errors import InputError, blamed_on, check_number, log
from asrdecode.core.hypothesis import WordEvidence
from asrdecode.core.textfile import read_lines
from asrdecode.decoding.confidence.base import ConfidenceEstimator
from asrdecode.decoding.confidence.evidence import log_odds
from asrdecode.scorers.base import Setup
from asrdecode.scorers.defaults import likest_family
from asrdecode.text.frequencies import zipf_frequency

FORMAT_VERSION = 1
BUILT_IN = Path(__file__).with_name("fitted")  # by `python -m experiments.confidence`
_USUAL_ZIPF = 5.0
_NO_RIVAL, _USUAL_RIVAL = 1e-4, 0.01  # as odds
_LEAST_BOOST = 0.5  # at which a word counts as listed
_LEAST_ODDS, _SUREST = -6, 9  # in log-odds: of a word's tokens, and of any estimate

TERMS = (
    "constant",
    "odds",
    "token_odds",
    "nearby_odds",
    "log_tokens",
    "capital",
    "frequency",
    "listed",
    "listed_odds",
    "lm",
    "lm_odds",
    "grammar",
    "grammar_odds",
    "grammar_token_odds",
    "grammar_nearby_odds",
    "grammar_rivals",
)


def terms_of(word: WordEvidence) -> tuple[float, ...]:
    """Give the numbers that a map weighs, in the order of `TERMS`."""
    odds, is_listed = max(log_odds(word.log_prob), _LEAST_ODDS), word.boost >= _LEAST_BOOST
    # A listed word is a real one, however rare it is elsewhere.
    is_expected = is_listed or word.in_grammar
    frequency = _USUAL_ZIPF if is_expected or word.frequency is None else word.frequency
    rival_odds = _USUAL_RIVAL if word.rival_odds is None else word.rival_odds
    return (
        1.0,
        odds,
        word.token_odds,
        word.nearby_odds,
        math.log(word.tokens),
        word.text.lower() != word.text != word.text.upper(),  # a doubt of case is no error
        frequency - _USUAL_ZIPF,
        is_listed,
        is_listed * odds,
        word.has_lm,
        word.has_lm * odds,
        word.in_grammar,
        word.in_grammar * odds,
        word.in_grammar * word.token_odds,
        word.in_grammar * word.nearby_odds,
        word.in_grammar * math.log(rival_odds + _NO_RIVAL),
    )


class ConfidenceMap(ConfidenceEstimator):
    """The default estimator: logistic regression on a word's evidence.

    Args:
        path: A map that `fit_confidence` wrote. None takes the built-in one that was fitted to the
            model, or else that of the most similar model.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, confidence=asrdecode.ConfidenceMap())
        >>> recognizer.confidence.name
        'parakeet_tdt'
    """

    name: str
    """The map's file name without its suffix, once it is prepared."""
    borrowed: bool
    """Whether it was fitted to other checkpoints than the one that it was prepared for."""
    weights: tuple[float, ...]
    """Its weight for each term."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = None if path is None else str(path)
        if self.path:
            read_map(Path(self.path))  # so that a bad file fails before a model loads

    def prepare(self, setup: Setup) -> ConfidenceEstimator:
        family = getattr(setup.model, "confidence_like", None) or likest_family(setup)
        path = Path(self.path) if self.path else BUILT_IN / f"{family}.json"
        prepared, (checkpoints, weights) = copy.copy(self), read_map(path)
        prepared.name, prepared.weights = path.stem, weights
        prepared.borrowed = setup.model.name not in checkpoints
        if prepared.borrowed:
            _log_once(
                f"{setup.model!r} borrows the confidence map {path.stem}; "
                "`asrdecode confidence` fits its own"
            )
        zipf_frequency("", setup.language or "en")  # reads its list before a search is timed
        return prepared

    def estimate(self, words: Sequence[WordEvidence]) -> list[float]:
        return [probability(sum(map(mul, self.weights, terms_of(word)))) for word in words]


def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(log_odds, -_SUREST), _SUREST)))


def read_map(path: Path) -> tuple[list[str], tuple[float, ...]]:
    """Give the checkpoints that a map was fitted to, and its weights in the order of `TERMS`."""
    text = "\n".join(line for _, line in read_lines(path))
    with blamed_on(f"{path} is not a confidence map"):
        stored = json.loads(text)
        version, checkpoints, weights = (
            stored[key] for key in ("format_version", "checkpoints", "weights")
        )
        odd_terms = sorted(weights.keys() ^ set(TERMS))
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: format_version is {version!r}, but this asrdecode reads 1")
    if odd_terms:
        raise InputError(f"{path}: a weight is missing or unknown: {', '.join(odd_terms)}")
    for name in TERMS:
        check_number(f"{path}: the weight of {name}", weights[name])
    return checkpoints, tuple(float(weights[name]) for name in TERMS)


def as_stored(checkpoints: Sequence[str], weights: Sequence[float]) -> Mapping[str, object]:
    rounded = {name: round(weight, 4) for name, weight in zip(TERMS, weights, strict=True)}
    return {"format_version": FORMAT_VERSION, "checkpoints": list(checkpoints), "weights": rounded}


_log_once = cache(log.info)
