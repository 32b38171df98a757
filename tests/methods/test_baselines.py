"""The standard baselines agree with QuaPy's, or with a general solver on their formula."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import wasserstein_distance

import qbench
from benchmarks.quapy_peer import BASELINES, aggregator
from tests import internals, toy


def overconfident(counts, seed):
    posteriors, labels = toy.posteriors(counts, seed, gap=1.3)
    sharp = (posteriors * counts[0] ** -np.linspace(0, 0.1, len(counts))) ** 1.5
    return (sharp / sharp.sum(axis=1, keepdims=True)).astype(np.float32).astype(float), labels


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", BASELINES)
def test_estimates_match_quapy(method):
    classes = 2 if internals.methods()[method].is_binary_only else 3
    validation = overconfident([401, 297, 203][:classes], 0)
    ours, theirs = qbench.from_posteriors(method, *validation), aggregator(method, *validation)
    # Thresholds with one tpr tie, and QuaPy's EM stops early.
    tolerance = {"t50": 0.01, "emq-ts": 3e-3, "emq-vs": 3e-3}.get(method, 5e-4)
    for counts in ([40, 200, 60], [250, 50, 0]):
        sample = overconfident([401, 297, 203][:classes], 1)
        rows = np.concatenate([np.flatnonzero(sample[1] == c)[:n] for c, n in enumerate(counts)])
        np.testing.assert_allclose(
            ours.predict(sample[0][rows]), theirs(sample[0][rows]), atol=tolerance
        )


def test_sord_has_the_least_earth_movers_distance():
    (held, labels), sample = toy.posteriors([90, 60]), toy.posteriors([30, 70], 1)[0]
    shares = np.linspace(0, 1, 1001)
    mixtures = np.where(labels, shares[:, None] / 60, (1 - shares[:, None]) / 90)
    distances = [wasserstein_distance(held[:, 1], sample[:, 1], mixture) for mixture in mixtures]
    estimated = qbench.from_posteriors("sord", held, labels).predict(sample)[1]
    assert estimated == pytest.approx(shares[np.argmin(distances)], abs=2e-3)


HELD, LABELS = toy.posteriors([100] * 4, gap=1.5)
SAMPLE = toy.posteriors([10, 90, 20, 80], 1, gap=1.5)[0]
MEANS = np.stack([HELD[c == LABELS].mean(axis=0) for c in range(4)])


def bends(shares, order=2):
    return np.square(np.diff(shares, order)).sum() / 2


def log_loss(shares):
    return -np.log(SAMPLE @ shares).mean()


@pytest.mark.parametrize(
    ("method", "settings", "loss"),
    [
        (
            "o-pacc",
            {"smoothing": 0.05},
            lambda p: np.square(p @ MEANS - SAMPLE.mean(0)).sum() + 0.05 * bends(p),
        ),
        ("o-emq", {"smoothing": 0.1}, lambda p: log_loss(p) + 0.1 * bends(p)),
        (
            "o-emq",
            {"smoothing": 10, "flattening": 2},
            lambda p: log_loss(p) + 10 * bends(p) + 2 * bends(p, 1),
        ),
        ("emq-map", {"concentration": 21}, lambda p: 200 * log_loss(p) - 20 * np.log(p).sum()),
    ],
)
def test_penalised_methods_minimise_their_formula(method, settings, loss):
    simplex = {
        "bounds": [(1e-9, 1)] * 4,
        "constraints": {"type": "eq", "fun": lambda p: p.sum() - 1},
    }
    expected = minimize(loss, np.full(4, 0.25), tol=1e-12, **simplex).x
    estimated = qbench.from_posteriors(method, HELD, LABELS, **settings).predict(SAMPLE)
    np.testing.assert_allclose(estimated, expected, atol=2e-4)


def test_mc_sq_is_the_median_of_its_members(tmp_path):
    sample = toy.numbers([200, 300, 1500], 1, 2)[0]
    training = toy.numbers([600, 500, 400], gap=2)
    qbench.quantifier("mc-sq", trees=10).fit(*training).save(tmp_path / "m")
    fitted = qbench.load(tmp_path / "m")
    validation = internals.held_out(fitted)
    blocks = zip(
        np.hsplit(validation.posteriors, 6),
        np.hsplit(internals.posteriors_of(fitted, sample), 6),
        strict=True,
    )
    each = [
        qbench.from_posteriors("pacc", held, validation.labels).predict(block)
        for held, block in blocks
    ]
    # Posteriors vary by about 0.27 within a class, and their class means lie 0.68 apart. With 400
    # rows of the commonest class, PACC's standard error is 0.75 × 0.27 / 0.68 / √400 = 0.015.
    np.testing.assert_allclose(each, [[0.1, 0.15, 0.75]] * 6, atol=3 * 0.015)
    np.testing.assert_allclose(
        fitted.predict(sample), np.median(each, 0) / np.median(each, 0).sum(), atol=1e-5
    )


def test_emq_knows_the_prior_of_a_balanced_classifier():
    train, sample = toy.numbers([9000, 1000], gap=1.2), toy.numbers([2000, 2000], 1, 1.2)[0]
    for method in ("emq", "cc"):
        fitted = qbench.quantifier(method, "linear", class_weight="balanced").fit(*train)
        assert fitted.predict(sample)[1] == pytest.approx(0.5, abs=0.04)


def test_a_plugin_keeps_a_name_that_qbench_took_later(own_registry):
    from sklearn.naive_bayes import GaussianNB

    qbench.register("ms", GaussianNB())
    assert internals.methods()["ms"].family == "plugin"
