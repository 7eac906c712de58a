"""AUC, NCE and ECE, and the way from a scored word back to those that were written."""

import math
import random

import numpy as np
import pytest
from pytest import approx

import asrdecode
from asrdecode.metrics.confidence import Measures
from asrdecode.metrics.spellings import sources
from asrdecode.text.scripts import units

NORMALIZERS = "none", "lowercase", "basic", "english", "leaderboard"


def measures(confidences, right, weights=None):
    return Measures(np.array(confidences), np.array(right, bool))(weights)


def test_the_measures_of_a_worked_example():
    auc, nce, ece = measures([0.95, 0.95, 0.65, 0.25], [1, 0, 1, 0])
    assert auc == approx(2.5 / 4)  # a tie is half
    assert nce == approx(1 + math.log2(0.95 * 0.05 * 0.65 * 0.75) / 4)
    assert ece == approx((0.9 + 0.35 + 0.25) / 4)


def test_the_share_of_right_words_as_a_constant_tells_nothing():
    assert measures([0.75] * 4, [1, 1, 1, 0]) == approx((0.5, 0, 0))


def test_a_weight_counts_as_copies_of_its_word():
    weighted = measures([0.9, 0.6, 0.3], [1, 0, 1], np.array([3, 2, 1]))
    assert weighted == approx(measures([0.9] * 3 + [0.6] * 2 + [0.3], [1, 1, 1, 0, 0, 1]))


def test_what_cannot_be_measured_is_not_a_number():
    assert np.isnan(measures([0.9, 0.8], [1, 1])).tolist() == [True, True, False]
    assert np.isnan(measures([7.0, -3.0], [1, 0])).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Um, twenty five dogs.", [("25", "twenty five"), ("dogs", "dogs.")]),
        ("I won't go", [("i", "I"), ("will", "won't"), ("not", "won't"), ("go", "go")]),
        ("one hundred cats", [("100", "one hundred"), ("cats", "cats")]),
        ("ten dollars or six", [("$10", "ten dollars"), ("or", "or"), ("6", "six")]),
    ],
)
def test_a_scored_word_leads_back_to_its_written_ones(text, expected):
    normalize, written = asrdecode.get_normalizer("english"), text.split()
    scored = units(normalize(text))
    origins = (" ".join(written[x.start : x.stop]) for x in sources(written, scored, normalize))
    assert list(zip(scored, origins, strict=True)) == expected


@pytest.mark.parametrize("name", NORMALIZERS)
def test_every_scored_word_has_written_ones_in_order(name):
    normalize, draw = asrdecode.get_normalizer(name), random.Random(0)
    pool = "one twenty five hundred point oh um uh, it's Mr. [noise] a dog - percent and half 3rd"
    for _ in range(300):
        written = draw.choices(pool.split(), k=draw.randint(1, 9))
        scored = units(normalize(" ".join(written)))
        places = sources(written, scored, normalize)
        assert len(places) == len(scored) and all(places), written
        assert [x.start for x in places] == sorted(x.start for x in places), written
