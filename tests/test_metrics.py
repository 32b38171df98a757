import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import wasserstein_distance

import qbench
from qbench import metrics

CASES = json.loads((Path(__file__).parent / "reference/metrics.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_errors_match_the_reference(case):
    pair = case["true"], case["estimated"]
    assert metrics.mae(*pair) == pytest.approx(case["ae"], abs=1e-9)
    assert metrics.rmae(*pair, case["n"]) == pytest.approx(case["rae"], abs=1e-9)
    assert metrics.kld(*pair, case["n"]) == pytest.approx(case["kld"], abs=1e-9)


def test_an_absent_class_leaves_the_errors_finite():
    assert np.isfinite([f([1, 0], [0, 1], 100) for f in (metrics.rmae, metrics.kld)]).all()


@pytest.mark.parametrize("estimated", [[0.5, 0.3, 0.2], [np.nan, 1], [50, 50], [1.5, -0.5]])
def test_what_is_not_shares_is_refused(estimated):
    with pytest.raises(qbench.InputError):
        metrics.mae([0.5, 0.5], estimated)


def test_nmd_is_the_earth_movers_distance_over_the_number_of_steps():
    true, estimated = np.random.default_rng(0).dirichlet(np.ones(5), 2)
    distance = wasserstein_distance(range(5), range(5), true, estimated)
    assert metrics.nmd(true, estimated) == pytest.approx(distance / 4)


def test_macro_nmd_averages_the_bins_of_the_true_mean_and_counts_an_empty_one_as_zero():
    true = np.array([[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 0, 0, 1]])  # means of 1, 1.5 and 4
    errors = 0, 1 / 6, 1
    expected = (np.mean(errors[:2]) + 0 + errors[2]) / 3
    assert metrics.macro_nmd(true, [1, 0, 0, 0]).mean() == pytest.approx(expected)


def test_the_interval_score_is_least_at_the_true_quantiles():
    assert metrics.interval_score([0.1, 0.9], [0.2, 0.5], [0.3, 1]) == pytest.approx(
        (4.1 + 0.5) / 2
    )
    true, tails = np.linspace(0, 1, 2001)[:, None], np.arange(1, 20) / 100
    scores = [metrics.interval_score(true, tail, 1 - tail, 0.8).mean() for tail in tails]
    assert tails[np.argmin(scores)] == 0.1
