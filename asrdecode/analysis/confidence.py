"""What a table of words shows of their confidences: intervals, reliability and filtering."""

import numpy as np
import pandas as pd

from asrdecode.metrics.confidence import CONFIDENCE_METRICS, Measures, bin_of
from asrdecode.metrics.scored_words import UNSCORED

DRAWS = 1000
_FEWEST_GROUPS = 5  # for an interval
_KEPT_STEPS = 50


def judged(words: pd.DataFrame) -> pd.DataFrame:
    """Give the scored words of the output that have a confidence, and whether each is `right`."""
    words = words[words["confidence"].notna() & (words["output"] != "")]
    words = words[words["kind"] != UNSCORED]
    return words.assign(right=words["kind"] == "correct")


def omitted(words: pd.DataFrame) -> pd.DataFrame:
    """Give the optional words of the references that were left out, which are `right`."""
    return words[(words["kind"] == "correct") & (words["output"] == "")].assign(right=True)


def intervals(words: pd.DataFrame, groups: np.ndarray) -> dict[str, list[float]]:
    """Give each measure of `judged` and `omitted` words, and the ends of its 95% interval.

    It is a percentile bootstrap over the words' `groups`. ECE is a sum of absolute values, which
    every draw's noise adds to, so the draws are first centred on the measure itself.
    """
    measures = Measures(words["confidence"].to_numpy(), words["right"].to_numpy(bool))
    values, labels = np.array(measures()), pd.factorize(groups)[0]
    ends = np.full((2, len(values)), np.nan)
    if (count := labels.max(initial=-1) + 1) >= _FEWEST_GROUPS:
        picks = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
        draws = pd.DataFrame([measures(weights[labels]) for weights in picks])
        ends = values + (draws.quantile([0.025, 0.975]) - draws.median()).to_numpy()
        ends = ends.clip([0, -np.inf, 0], 1)
    return dict(zip(CONFIDENCE_METRICS, np.vstack([values, ends]).T.tolist(), strict=True))


def reliability(words: pd.DataFrame) -> pd.DataFrame:
    """Give each bin's mean `confidence`, its share of `right` words and its number of `words`."""
    bins = words.groupby(bin_of(words["confidence"].to_numpy()))
    table = bins[["confidence", "right"]].mean().assign(words=bins.size())
    return table.rename_axis("bin")


def filtering(words: pd.DataFrame) -> pd.DataFrame:
    """Give the percentage of words `kept` at each `threshold`, and the `wer` among those."""
    by_value = words.groupby("confidence")["right"].agg(["size", "sum"])[::-1].cumsum()
    table = pd.DataFrame(
        {
            "threshold": by_value.index,
            "kept": 100 * by_value["size"].to_numpy() / len(words),
            "wer": 100 * (1 - by_value["sum"] / by_value["size"]).to_numpy(),
        }
    )
    steps = np.ceil(table["kept"] * _KEPT_STEPS / 100)
    return table[~steps.duplicated(keep="last")].reset_index(drop=True)
