"""The sampled intervals against the same posteriors, by importance sampling."""

import numpy as np
import pytest

import qbench
from qbench.methods.aggregators.likelihood import Kdey
from qbench.methods.contracts import EncodedRows
from qbench.sampling.samples import Samples
from qbench.uncertainty.choosing import bounds_of
from qbench.uncertainty.contracts import Estimated
from tests import toy

HELD, SAMPLE = toy.posteriors([60, 40], gap=1.5), toy.posteriors([50, 150], 1, 1.5)[0]


def by_importance(name, model, rows, rng, draws=40_000):
    """The positive share of the sample's own labels, with weights, from draws of the prior."""
    if name == "bayes":
        votes = [np.bincount(HELD[0].argmax(axis=1)[HELD[1] == c]) for c in range(2)]
        densities = np.stack([rng.dirichlet(each + 1, draws) for each in votes], axis=2)
        counts = np.bincount(rows.argmax(axis=1))
    else:
        kernels, everything = Kdey().calibrate(model.validation), Samples.of(np.arange(len(rows)))
        densities, counts, draws = (
            kernels.densities(rows, everything, True),
            np.ones(200, int),
            8000,
        )
    joint = densities * rng.dirichlet([1, 1], (draws, 1))
    logs = np.log(joint.sum(axis=2)) @ counts
    return rng.binomial(counts, joint[..., 1] / joint.sum(axis=2)).sum(1) / 200, np.exp(
        logs - logs.max()
    )


@pytest.mark.parametrize("name", ["bayes", "bayes-kdey"])
def test_the_bounds_are_the_posteriors_quantiles(name):
    model, rows = qbench.from_posteriors("pacc", *HELD)._fitted.model, SAMPLE.astype(np.float32)
    batches = [(np.arange(1), Samples.of(np.arange(200)))]
    encoded = EncodedRows(rows)
    estimated = Estimated(
        model, encoded, batches, model.predict(encoded, batches), np.array([200]), 0
    )
    lower, upper = bounds_of(estimated, name, 0.8)[:, 0]
    shares, weights = by_importance(name, model, rows, np.random.default_rng(0))
    expected = np.quantile(shares, [0.1, 0.9], weights=weights, method="inverted_cdf")
    tolerance = 0.12 * np.ptp(expected)
    np.testing.assert_allclose([lower[1], upper[1]], expected, atol=tolerance)
    np.testing.assert_allclose([1 - upper[0], 1 - lower[0]], expected, atol=tolerance)
