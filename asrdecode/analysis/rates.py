"""The rates that follow from a table of utterances, and the groups that are resampled."""

import numpy as np
import pandas as pd

from asrdecode.core.errors import check_choice
from asrdecode.metrics.accuracy import ERRORS

_FEWEST_SPEAKERS = 10

# The columns that add up to a rate's part, and that of its whole.
RATES = {
    "wer": (ERRORS, "reference_words"),
    "cer": (["character_errors"], "reference_characters"),
    "u_wer": ([f"u_{kind}" for kind in ERRORS], "u_reference_words"),
    "b_wer": ([f"b_{kind}" for kind in ERRORS], "b_reference_words"),
    "oracle_wer": (["oracle_errors"], "reference_words"),
    "orc_wer": (["orc_errors"], "turn_words"),
    "mimo_wer": (["mimo_errors"], "turn_words"),
    "insertion_rate": (["insertions"], "reference_words"),
    "hotword_recall": (["hotwords_found"], "hotwords_said"),
}
_NOT_ALWAYS_COUNTED = ("oracle_wer", "orc_wer", "mimo_wer")


def resampled(rows: pd.DataFrame) -> str:
    """Say what to draw. A speaker's errors go together, but a few speakers are too few."""
    enough = rows["speaker"].notna().all() and rows["speaker"].nunique() >= _FEWEST_SPEAKERS
    return "speakers" if enough else "utterances"


def groups(rows: pd.DataFrame) -> np.ndarray:
    return pd.factorize(rows["speaker" if resampled(rows) == "speakers" else "id"], sort=True)[0]


def counts(rows: pd.DataFrame, metric: str, labels: np.ndarray) -> np.ndarray:
    """Give each group's part and whole. A rate that the run did not count has wholes of 0."""
    check_choice("metric", metric, RATES)
    parts, whole = RATES[metric]
    uncounted = rows[parts[0]].isna() & rows[whole].notna()
    if metric in _NOT_ALWAYS_COUNTED and uncounted.any():
        return np.zeros((labels.max(initial=-1) + 1, 2))
    sums = (np.nansum([rows[name].to_numpy() for name in names], 0) for names in (parts, [whole]))
    return np.stack([np.bincount(labels, column) for column in sums], 1)
