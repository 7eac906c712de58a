"""Intervals and tests, in simulations whose truth is known."""

import numpy as np
import pytest

from asrdecode.analysis import bootstrap

TRIALS = 1000  # so a coverage of 95% is measured to within 2, 99 times in 100


@pytest.fixture
def fewer_draws(monkeypatch):
    monkeypatch.setattr(bootstrap, "DRAWS", 1000)
    bootstrap._weights.cache_clear()
    yield
    bootstrap._weights.cache_clear()
    bootstrap._signs.cache_clear()


def simulate(groups, words, factor=1.0):
    """Two systems' counts in each trial. A group's own error rate varies widely, round 10%."""
    random = np.random.default_rng(0)
    sizes = 1 + random.gamma(3, words / 3, (TRIALS, groups)).astype(int)
    hardness = random.beta(3, 27, sizes.shape)
    shared = random.binomial(sizes, 0.7 * hardness)
    errors = (shared + random.binomial(sizes, x * hardness) for x in (factor - 0.7, 0.3))
    return list(zip(*(np.stack([x, sizes], 2).astype(float) for x in errors), strict=True))


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for _, low, high in intervals])


@pytest.mark.parametrize(
    ("groups", "words"), [(10, 500), (40, 300), (30, 15), (200, 15), (1500, 9)]
)
def test_intervals_have_their_stated_coverage(fewer_draws, groups, words):
    trials, stated = simulate(groups, words, 0.85), pytest.approx(0.95, abs=0.02)
    assert coverage((bootstrap.interval(old) for _, old in trials), 10) == stated
    assert coverage((bootstrap.interval(*pair) for pair in trials), -1.5) == stated


def test_a_rate_whose_errors_lie_in_a_few_clips_has_an_interval_above_zero(fewer_draws):
    random = np.random.default_rng(0)
    sizes = 1 + random.gamma(3, 17 / 3, (TRIALS, 12)).astype(int)
    errors = random.binomial(sizes, random.beta(0.3, 2.7, sizes.shape))
    trials = np.stack([errors, sizes], 2).astype(float)
    found = [bootstrap.interval(each) for each in trials]
    assert coverage(found, 10) > 0.91
    assert all(low > 0 for value, low, _ in found if value)


def test_no_error_in_a_set_does_not_rule_errors_out():
    assert bootstrap.interval(wrong(0)) == pytest.approx([0, 0, 0.6])


def test_the_paired_test_keeps_its_level_and_finds_a_real_change(fewer_draws):
    def rejections(factor):
        return np.mean([bootstrap.p_value(*pair) < 0.05 for pair in simulate(200, 15, factor)])

    assert 0.02 < rejections(1) < 0.06 and rejections(0.8) > 0.95


def wrong(errors, groups=50):
    return np.stack([np.arange(groups) < errors, np.full(groups, 10.0)], 1)


def test_the_p_value_of_six_wins_is_that_of_six_coins():
    assert bootstrap.p_value(wrong(0), wrong(6)) == pytest.approx(2 / 64, abs=0.006)


def test_equal_runs_a_single_win_and_tiny_sets_claim_nothing():
    assert bootstrap.interval(wrong(6), wrong(6)) == pytest.approx([0, 0, 0], abs=1e-6)
    assert bootstrap.p_value(wrong(6), wrong(6)) == 1
    _, low, high = bootstrap.interval(wrong(5), wrong(6))
    assert -1 < low < 0 < high < 1
    np.testing.assert_equal(bootstrap.interval(wrong(2, 4)), [5, np.nan, np.nan])


def test_holms_correction():
    adjusted = bootstrap.holm(np.array([0.04, np.nan, 0.01, 0.03]))
    np.testing.assert_allclose(adjusted, [0.06, np.nan, 0.03, 0.06])
