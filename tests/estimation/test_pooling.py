"""Checked rows pooled over groups, on made-up posteriors whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from qbench.audit.pooling import FITTED, _ridge_regression, fay_herriot, group_features
from qbench.audit.ppi import checked_sample
from qbench.estimation.estimate import half_width

SIZE = 400


def audit(true, by_model, counts, seed=0, period=None):
    """Under a model whose posteriors say nothing of single rows."""
    rng, (groups, classes) = np.random.default_rng(seed), true.shape
    tallies = {}
    for group, count in enumerate(np.broadcast_to(counts, groups)):
        drawn = rng.multivariate_hypergeometric((true[group] * SIZE).round().astype(int), count)
        if count:
            labels, blank = np.repeat(np.arange(classes), drawn), np.zeros((count, classes))
            tallies[group] = checked_sample(labels, blank, blank[0], SIZE)
    patterns = group_features(pd.DataFrame({"month": range(groups)}), period)
    found = fay_herriot(tallies, by_model, np.full(groups, SIZE), patterns, np.eye(classes))
    return found, tallies


def binary(shares):
    return np.column_stack([1 - np.asarray(shares), shares])


def is_covered(found, true):
    lower, upper = found.bounds(0.95)
    return (lower <= true + 1e-9) & (true <= upper + 1e-9)


def test_the_regression_is_the_gaussian_closed_form():
    rng = np.random.default_rng(0)
    seen, features, worth = rng.normal(size=6), rng.normal(size=(6, 2)), np.arange(1.0, 7)
    priors, apart = np.array([[0.3, 0.1], [0.01, 2]]), np.array([[0.2] * 6, [0.5] * 6])
    fit, densities = _ridge_regression(seen, worth, features, priors, apart), []
    for point in range(2):
        true = features * priors[point] @ features.T + np.diag(apart[point])
        joint = true + np.diag(1 / worth)
        densities.append(multivariate_normal(cov=joint).logpdf(seen))
        weights = np.linalg.solve(joint[1:, 1:], true[0, 1:])
        assert fit.means[point, 0] == pytest.approx(weights @ seen[1:])
        assert fit.variances[point, 0] == pytest.approx(true[0, 0] - weights @ true[0, 1:])
    assert np.diff(fit.log_likelihood) == pytest.approx(np.diff(densities))


def test_a_common_bias_is_corrected_also_where_nothing_was_checked_and_cancels_in_a_change():
    true = binary(np.linspace(0.3, 0.7, 41))
    found, tallies = audit(true, true + np.array([0.2, -0.2]), [10] * 40 + [0])
    alone = np.array([tally.ppi().shares for tally in tallies.values()])
    assert np.abs(found.shares - true).mean() < 0.5 * np.abs(alone - true[:40]).mean()
    assert found.shares[40] == pytest.approx(true[40], abs=0.07)
    margins = found.draws(0.95, np.random.default_rng(0))[..., 1]
    assert half_width(margins) == pytest.approx(np.ptp(found.bounds(0.95), axis=0)[:, 1] / 2, 0.15)
    # The error of all groups together is mostly that of the bias, which 400 labels give.
    assert half_width(margins.mean(axis=1)) > 1.96 * np.sqrt(0.24 / 400)


def test_a_right_model_loses_little_and_a_full_check_is_exact():
    true = binary(np.linspace(0.2, 0.8, 25))
    assert np.abs(audit(true, true, 5)[0].shares - true).mean() < 0.015
    found, _ = audit(true, true[::-1], [SIZE] + [5] * 24)
    np.testing.assert_allclose([found.shares[0], *found.bounds(0.95)[:, 0]], [true[0]] * 3, 1e-4)


def test_a_group_unlike_the_rest_is_believed():
    by_model, true = binary([0.1] * 30), binary([0.1] * 29 + [0.9])
    trials = [audit(true, by_model, 10, seed)[0] for seed in range(10)]
    assert np.mean([found.shares[29, 1] for found in trials]) > 0.6
    assert np.mean([is_covered(found, true)[29] for found in trials]) >= 0.8
    assert np.mean([found.shares[:29, 1] for found in trials]) < 0.13


def test_neighbours_in_time_share_strength():
    true = binary(np.repeat([0.5, 0.8, 0.5], 10))
    errors = {
        period: [audit(true, binary([0.5] * 30), 15, s, period)[0].shares - true for s in range(5)]
        for period in (None, 0)
    }
    assert np.abs(errors[0]).mean() < 0.85 * np.abs(errors[None]).mean()


@pytest.mark.parametrize(
    ("groups", "usual"), [(4, [0.5, 0.5]), (20, [0.99, 0.01]), (8, [0.1] * 10)], ids=str
)
def test_intervals_hold_with_few_groups_rare_classes_and_many_classes(groups, usual):
    rng, covered = np.random.default_rng(1), []
    for seed in range(400 // (groups * len(usual))):
        true = rng.multinomial(SIZE, rng.dirichlet(15 * np.array(usual), groups)) / SIZE
        found, _ = audit(true, np.tile(usual, (groups, 1)), 10, seed)
        np.testing.assert_allclose(found.shares.sum(axis=1), 1)
        covered.append(is_covered(found, true))
    assert np.mean(covered) >= 0.92


def test_a_group_whose_labels_contradict_the_pool_has_its_own_interval():
    """Five of ten picks are in a class that the model and eleven other groups put at a fifth."""
    blank = np.zeros((10, 2))
    labels = [np.arange(10) < hits for hits in [5] + [2] * 11]
    samples = {g: checked_sample(1 * each, blank, blank[0], 100) for g, each in enumerate(labels)}
    by_model = binary([0.2] * 12)
    given = samples, by_model, np.full(12, 100), np.empty((12, 0)), np.eye(2)
    lower, upper = fay_herriot(*given).bounds(0.95)[..., 1]
    assert upper[0] > 0.6 and upper[1] < 0.4 and lower[0] < 0.25
    assert fay_herriot(*given, FITTED._replace(odd_chance=0)).bounds(0.95)[1, 0, 1] < 0.5


def test_labels_that_defy_the_posteriors_make_a_group_odd_whatever_their_share():
    labels = np.arange(10) % 2
    right = np.eye(2)[labels] * 0.9 + 0.05
    samples = {
        group: checked_sample(labels, right if group else 1 - right, np.full(2, 0.5), SIZE)
        for group in range(12)
    }
    even = binary([0.5] * 12)
    found = fay_herriot(samples, even, np.full(12, SIZE), np.empty((12, 0)), np.eye(2))
    np.testing.assert_allclose(found.bounds(0.95)[:, 0], samples[0].ppi().bounds(0.95), atol=0.01)
    assert np.ptp(found.bounds(0.95)[:, 1, 0]) < 0.25


def test_small_groups_are_covered_pooled_and_separately():
    rng = np.random.default_rng(0)
    sizes = rng.integers(3, 16, 300)
    labels = [1 * (rng.random(size) < 0.3) for size in sizes]
    blank = np.zeros((15, 2))
    samples = {
        group: checked_sample(each[:-2], blank[: len(each) - 2], blank[0], len(each))
        for group, each in enumerate(labels)
    }
    by_model = binary([0.3] * 300)
    pooled = fay_herriot(samples, by_model, sizes, np.empty((300, 0)), np.eye(2))
    separate = np.stack([sample.ppi().bounds(0.95) for sample in samples.values()], axis=1)
    true = np.array([each.mean() for each in labels])
    for lower, upper in (pooled.bounds(0.95)[..., 1], separate[..., 1]):
        assert np.mean((lower <= true + 1e-9) & (true <= upper + 1e-9)) >= 0.93
        assert (upper - lower <= 2 / sizes + 1e-9).all()


def test_a_model_that_was_trained_on_the_checked_rows_does_not_narrow_the_total():
    """It agrees with them by construction, which is no evidence that it is right."""
    labels = np.arange(20) % 2
    even = np.full((20, 2), 0.5)
    sample = checked_sample(labels, even, even[0], 10**6)

    def half_width_of_total(sample):
        samples = dict.fromkeys(range(6), sample)
        sizes = np.full(6, 1e6)
        pooled = fay_herriot(samples, even[:6], sizes, np.empty((6, 0)), np.eye(2))
        totals = pooled.draws(0.95, np.random.default_rng(0)).mean(axis=1)
        return np.sqrt(np.square(totals).mean())

    of_120_labels = 1.96 * np.sqrt(0.25 / 120)
    own = half_width_of_total(sample._replace(trained_the_model=True))
    assert own == pytest.approx(of_120_labels, rel=0.1)  # from 500 draws
    assert half_width_of_total(sample) < 0.9 * own
