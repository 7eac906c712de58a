"""Scorers' tuned weights, and whose a model borrows if it has none of its own.

Each table has a pair for each setting: one value for greedy search and one for beam search.
The entry `hotwords` is the nats that a listed letter is worth where a list is boosted in one pass.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from asrdecode.core.errors import log
from asrdecode.scorers.base import Setup

Table = Mapping[str, tuple[float, float]]

# A strong model, which a heavier LM or a lower bonus makes drop words.
PARAKEET: Table = {
    "hotwords": (1.5, 1.75),
    "hotwords_below": (1e-6, 1e-6),
    "grammar_tolerance": (1, 1),
    "lm": (0.1, 0.1),
    "lm_insertion_bonus": (5, 5),
    "lm_unknown_penalty": (0.2, 0.2),
    "token_lm": (0.1, 0.1),
    "token_lm_insertion_bonus": (3, 3),
    "token_lm_unknown_penalty": (1, 1),
    "neural_lm": (0.1, 0.1),
    "neural_lm_insertion_bonus": (3, 3),
    "rescoring_lm": (0.2, 0.2),
    "rescoring_lm_insertion_bonus": (4, 4),
}
# It is very sure of each letter, and knows little of words.
WAV2VEC2: Table = {
    **PARAKEET,
    "hotwords": (1.5, 3),
    "hotwords_below": (3e-6, 3e-6),
    "grammar_tolerance": (2.5, 2.5),
    "lm": (0.3, 0.5),
    "lm_insertion_bonus": (2, 2),
    "lm_unknown_penalty": (0.8, 1),
    "token_lm": (0.5, 0.5),
    "token_lm_insertion_bonus": (1, 0.5),
    "rescoring_lm": (0.5, 0.5),
    "rescoring_lm_insertion_bonus": (2, 2),
}
WHISPER: Table = {
    **PARAKEET,
    "hotwords": (0.6, 1),
    "hotwords_below": (3e-6, 3e-6),
    "lm": (0.02, 0.1),
    "lm_insertion_bonus": (3, 3),
    "token_lm": (0.02, 0.1),
    "token_lm_insertion_bonus": (1.5, 1.5),
}

_MOST_LETTERS, _LETTER_FRAME_SECONDS = 500, 0.05


def with_defaults(scorer: object, setup: Setup, key: str, names: Iterable[str]) -> dict[str, Any]:
    """Give a scorer's settings, with a default for each that is None.

    The weight's default is called `key`, and the others' `key_NAME`.
    """
    if scorer.weight is None and setup.model and key not in setup.defaults:  # type: ignore
        _warn_once(
            f"{setup.model!r} has no tuned lm.weight, and borrows {default_of(setup, key):g} from "
            f"{_lender(setup)[0]}; `asrdecode calibrate` finds its own"
        )
    settings = {}
    for name in names:
        default = default_of(setup, key if name == "weight" else f"{key}_{name}")
        settings[name] = default if getattr(scorer, name) is None else getattr(scorer, name)
    return settings


def default_of(setup: Setup, key: str) -> float:
    """Give the model's default for a setting, or else a borrowed one, or else 0."""
    if key in setup.defaults:
        return setup.defaults[key]
    return _lender(setup)[1].get(key, (0, 0))[0 if setup.greedy else 1]


def missed_below(model: Any) -> float:
    """Give the frequency under which this model is likely to miss a word."""
    setup = Setup(model.vocabulary, model.device, model.kind, False, model=model)
    return {**_lender(setup)[1], **model.calibrated}["hotwords_below"][1]


def likest_family(setup: Setup) -> str:
    """Name the tuned model that is most like this one, as `model=` does."""
    if not setup.head.frame_synchronous:
        return "whisper_base"
    pieces = map(bytes.strip, setup.vocabulary.pieces)
    written = [piece.decode(errors="replace") for piece in pieces if piece]
    letters = len(written) <= _MOST_LETTERS and sum(map(len, written)) < 1.2 * len(written)
    is_fine = getattr(setup.model, "frame_seconds", 0) <= _LETTER_FRAME_SECONDS
    return "wav2vec2" if letters and is_fine else "parakeet_tdt"


def _lender(setup: Setup) -> tuple[str, Table]:
    """Give the likest family with the reason why, and its table."""
    return {
        "whisper_base": ("Whisper, which also writes token after token", WHISPER),
        "wav2vec2": ("wav2vec2, which also writes letters on short frames", WAV2VEC2),
        "parakeet_tdt": ("Parakeet TDT, which writes subwords on long frames", PARAKEET),
    }[likest_family(setup)]


_warn_once = cache(log.warning)
