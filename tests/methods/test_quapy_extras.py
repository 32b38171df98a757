"""RLLS, KDEy-HD and QuaNet give QuaPy's answers, as benchmarks/quapy_extras.py kept them."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import qbench
from qbench.nets import quanet
from tests import toy

HELD, ALPHAS = toy.posteriors([200, 150, 100], gap=1.3), (0.01, 0.3, 5)
SAMPLES = np.stack([toy.posteriors(n, 1, 1.3)[0] for n in ([40, 200, 60], [250, 50, 0])])


def quanet_case():
    """Weights, the other methods' estimates, and rows of two posteriors and three features."""
    rng = np.random.default_rng(0)
    weights = {name: 3 * w for name, w in quanet.initial_weights(5, 10, 64, 8, 2, rng).items()}
    return weights, rng.random(10), np.hstack([rng.dirichlet([1, 1], 6), rng.normal(size=(6, 3))])


@pytest.fixture(scope="module")
def theirs():
    return json.loads((Path(__file__).parents[1] / "reference/quapy.json").read_text())


@pytest.mark.parametrize("alpha", ALPHAS)
def test_rlls(theirs, alpha):
    ours = qbench.from_posteriors("rlls", *HELD, rlls_alpha=alpha).predict(SAMPLES)
    np.testing.assert_allclose(ours, theirs["rlls"][str(alpha)], atol=5e-4)


def test_kdey_hd_within_the_noise_of_its_points(theirs):
    ours = qbench.from_posteriors("kdey-hd", *HELD, kdey_points=30_000).predict(SAMPLES)
    np.testing.assert_allclose(ours, theirs["kdey-hd"], atol=0.01)


def test_quanets_network_with_the_same_weights(theirs):
    weights, statistics, rows = quanet_case()
    inputs = np.append(statistics, rows[rows[:, 0].argsort()]).astype(np.float32)
    np.testing.assert_allclose(jax.jit(quanet.shares)(weights, inputs), theirs["quanet"], atol=1e-5)
