"""Five million rows give what double precision gives, also for a rare class."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax

import qbench
from tests import toy

pytestmark = pytest.mark.usefixtures("optimised")
ROWS = 5_000_000
VALIDATION = toy.posteriors([300, 300])
POOL, LABELS = toy.posteriors([2000, 2000], 1)
# The long sample repeats the pool's rows, so a reference needs only how often each is drawn.
CHANCES = np.where(LABELS == 1, 0.02, 0.98) / 2000
DRAWN = np.random.default_rng(0).choice(len(POOL), ROWS, p=CHANCES)
WEIGHTS = np.bincount(DRAWN, minlength=len(POOL)) / ROWS


def least(loss):
    options = {"xatol": 1e-9}
    return minimize_scalar(lambda p: loss(np.array([1 - p, p])), bounds=(0, 1), options=options).x


def class_means(summarise):
    return np.stack([summarise(VALIDATION[0][VALIDATION[1] == c]).mean(axis=0) for c in (0, 1)])


def votes(posteriors):
    return np.eye(2)[posteriors.argmax(axis=1)]


def adjusted(summarise):
    means, observed = class_means(summarise), WEIGHTS @ summarise(POOL)
    return least(lambda p: np.square(p @ means - observed).sum())


def likeliest(densities):
    return least(lambda p: -WEIGHTS @ np.log(densities @ p))


def calibrated_likelihood():
    from qbench.solvers.calibration import fit_calibration

    sharpness, bias = fit_calibration(np.log(VALIDATION[0])[:, None], VALIDATION[1], np.ones(600))
    held, pool = (
        softmax(sharpness * np.log(rows) + bias, axis=1) for rows in (VALIDATION[0], POOL)
    )
    return likeliest(pool / held.mean(axis=0))


def kernels(centres):
    return np.exp(-np.square(centres[:, None] - POOL).sum(axis=2) / (2 * 0.1**2))


def nearest_histogram(bins, column):
    def binned(posteriors):
        return np.eye(bins)[np.minimum(posteriors[:, column] * bins, bins - 1).astype(int)]

    means, observed = class_means(binned), WEIGHTS @ binned(POOL)
    return least(lambda p: np.square(np.sqrt(p @ means) - np.sqrt(observed)).sum())


REFERENCES = {
    "cc": lambda: WEIGHTS @ votes(POOL)[:, 1],
    "pcc": lambda: WEIGHTS @ POOL[:, 1],
    "acc": lambda: adjusted(votes),
    "pacc": lambda: adjusted(np.array),
    "emq": lambda: likeliest(POOL),
    "emq-bcts": calibrated_likelihood,
    "emq-tempered": calibrated_likelihood,
    "kdey": lambda: likeliest(class_means(kernels).T),
    "dmy": lambda: nearest_histogram(8, 0),
    "hdy": lambda: np.median([nearest_histogram(bins, 1) for bins in range(10, 111, 10)]),
}


@pytest.mark.parametrize("method", REFERENCES)
def test_a_long_sample_matches_double_precision(method):
    estimated = qbench.from_posteriors(method, *VALIDATION).predict(POOL, indices=DRAWN)
    assert estimated[1] == pytest.approx(REFERENCES[method](), abs=2e-5)
