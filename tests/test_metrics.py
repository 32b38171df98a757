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
