"""Known answers, and how often each interval holds the true value."""

import numpy as np
import pytest
from scipy import stats

from commzoo.runs.report.statistics import interquartile_mean, probability_of_improvement

SCORES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "heavy tails": lambda rng, size: rng.standard_t(3, size),
    "skewed": lambda rng, size: -rng.exponential(size=size),
    "one run in five fails": lambda rng, size: (rng.random(size) > 0.2) + 0.05 * rng.normal(size=size),
}


def coverage(estimate, truth):
    return np.mean((estimate.low <= truth) & (truth <= estimate.high))


def test_the_interquartile_mean_drops_a_quarter_at_each_end_of_all_strata():
    assert interquartile_mean(np.array([100.0, 1, 2, 3]), np.array([6.0, 0, -50, 9])).value == 3


def test_one_run_gives_a_score_no_interval():
    assert interquartile_mean(np.array([4.0]), shared_error=1) == (4, None, None)


def test_three_runs_get_students_interval():
    scores = np.array([1.0, 2, 6])
    assert interquartile_mean(scores)[1:] == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())


def test_five_runs_get_the_interval_of_a_trimmed_mean():
    # Winsorised, they are 2 2 3 4 4, with a deviation of 1. Three are kept, and t is 4.303 for 2 degrees.
    margin = 4.3027 * 1 / (0.6 * 5**0.5)
    assert interquartile_mean(np.arange(1.0, 6)) == pytest.approx((3, 3 - margin, 3 + margin), abs=1e-3)


def test_a_gap_between_tasks_is_no_uncertainty():
    assert interquartile_mean(np.zeros(4), np.ones(4)) == (0.5, 0.5, 0.5)
    assert interquartile_mean(np.r_[np.zeros(4), np.ones(4)]).low < 0


@pytest.mark.parametrize("runs", [2, 3, 5, 10])
@pytest.mark.parametrize("kind", SCORES)
def test_a_scores_interval_holds_the_true_value_about_as_often_as_it_says(kind, runs):
    rng, draw = np.random.default_rng(runs), SCORES[kind]
    truth = stats.trim_mean(draw(rng, 200_000), 0.25)
    assert 0.91 < coverage(interquartile_mean(draw(rng, (10_000, runs))), truth) < 0.995


@pytest.mark.parametrize("runs", [2, 3, 5, 10])
@pytest.mark.parametrize("spreads", [(1, 1, 1, 1), (1, 0.1, 0.1, 0.1)])
def test_so_does_that_over_several_tasks(spreads, runs):
    def tasks(size):
        return [
            rng.normal(mean, spread, size) for mean, spread in zip((0, 0.1, -0.1, 0.3), spreads, strict=True)
        ]

    rng = np.random.default_rng(runs)
    truth = stats.trim_mean(np.concatenate(tasks(50_000)), 0.25)
    assert coverage(interquartile_mean(*tasks((10_000, runs))), truth) > 0.94


@pytest.mark.parametrize("runs", [2, 3, 5, 10])
def test_so_does_that_of_runs_which_share_the_luck_of_their_episodes(runs):
    rng = np.random.default_rng(runs)
    scores = rng.normal(0, 0.2, (10_000, runs)) + rng.normal(size=(10_000, 1))
    assert coverage(interquartile_mean(scores, shared_error=1), 0) > 0.94


def test_the_probability_of_improvement_counts_pairs_and_halves_ties():
    ours, theirs = [np.array([1.0, 3]), np.array([5.0, 5])], [np.array([0.0, 1, 2]), np.array([6.0, 7])]
    assert probability_of_improvement(ours, theirs).value == pytest.approx((4.5 / 6 + 0) / 2)


@pytest.mark.parametrize(("runs", "low"), [(1, 0.17), (2, 0.29), (3, 0.38), (5, 0.51), (10, 0.68)])
def test_winning_every_pair_of_a_few_runs_is_no_certainty(runs, low):
    found = probability_of_improvement([np.arange(runs) + 100.0], [np.arange(runs) + 0.0])
    assert found == pytest.approx((1, low, 1), abs=0.005)


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 10])
@pytest.mark.parametrize("their_spread", [1, 0])
def test_a_probabilitys_interval_holds_the_true_value_at_least_about_as_often_as_it_says(their_spread, runs):
    rng = np.random.default_rng(runs)
    for truth in 0.5, 0.7, 0.9, 0.99:
        lead = stats.norm.ppf(truth) * np.hypot(1, their_spread)
        pairs = zip(rng.normal(lead, 1, (1000, runs)), rng.normal(0, their_spread, (1000, runs)), strict=True)
        found = [probability_of_improvement([ours], [theirs]) for ours, theirs in pairs]
        assert np.mean([each.low <= truth <= each.high for each in found]) > 0.88
