import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.special import softmax

from qbench import QbenchWarning
from qbench.sampling.samples import Samples
from qbench.solvers import likelihood, mixtures
from qbench.solvers.calibration import fit_calibration
from qbench.solvers.least_squares import unmix
from qbench.solvers.matching import nearest_mixture
from qbench.solvers.shares import histograms, sample_means


@given(st.integers(0, 10_000))
def test_least_squares_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    columns = (rng.dirichlet(np.ones(6), 6).T + np.eye(6)) / 2
    observed = rng.dirichlet(np.full(6, 0.5), 8)  # they need different numbers of steps
    system = np.vstack([columns, np.full(6, 1e4)])
    expected = [nnls(system, np.append(mean, 1e4))[0] for mean in observed]
    shares, converged = unmix(columns, observed)
    assert converged.all()
    np.testing.assert_allclose(shares, expected, atol=1e-5)


def test_em_on_hard_posteriors_counts():
    densities = np.eye(3, dtype=np.float32)[[0, 0, 0, 1]]
    shares = mixtures.mixture_shares(densities, np.full(3, 1 / 3), Samples.of(np.arange(4)))
    np.testing.assert_allclose(shares, [[0.75, 0.25, 0]], atol=1e-5)


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 10_000), st.sampled_from([2, 5, 30]), st.sampled_from([1, 8, 300, 3000]))
def test_newton_is_at_least_as_likely_as_many_steps_of_em(seed, n_classes, size):
    rng = np.random.default_rng(seed)
    prior, strengths = rng.dirichlet(np.full(n_classes, 2)), np.array([0, 0.6, 0.95, 1])
    logits = rng.normal(size=(size, n_classes)) + rng.normal(size=n_classes)
    ratios = softmax(logits * rng.choice([0.3, 2, 10]), axis=1) / prior
    found = mixtures.mixture_shares(
        ratios, prior, Samples.of(np.tile(range(size), (4, 1))), strengths
    )

    def tempered(shares):
        return prior * (shares / prior) ** strengths[:, None]

    slow = np.tile(prior, (4, 1))
    for _ in range(300):
        slow = tempered(slow) * (1 / (tempered(slow) @ ratios.T) @ ratios) / size
    np.testing.assert_allclose(found[:2], slow[:2], atol=2e-5)
    ours, theirs = (np.log(tempered(shares) @ ratios.T).mean(axis=1) for shares in (found, slow))
    assert (ours > theirs - 5e-5).all()


def test_em_leaves_the_prior_where_the_rows_say_nothing():
    prior, rows = np.float32([0.1, 0.3, 0.6]), np.full((100, 3), 0.7, np.float32)
    shares = mixtures.mixture_shares(rows, prior, Samples.of(np.arange(100)))
    np.testing.assert_allclose(shares[0], prior, atol=1e-5)


def test_matching_recovers_an_exact_mixture_despite_empty_bins():
    by_class = np.random.default_rng(0).dirichlet(np.ones(6), (3, 2))
    by_class = np.pad(by_class, ((0, 0), (0, 0), (0, 2))).astype(np.float32)
    true = np.array([[0.6, 0.3, 0.1], [1 / 3, 1 / 3, 1 / 3], [0, 0.02, 0.98]])
    shares, _ = nearest_mixture(by_class, np.tensordot(true, by_class, 1))
    np.testing.assert_allclose(shares, true, atol=1e-3)


@pytest.mark.parametrize("solve", [nearest_mixture, unmix])
def test_an_answer_does_not_depend_on_the_samples_beside_it(solve, monkeypatch):
    monkeypatch.setattr("qbench.solvers.shares._VALUES_A_BLOCK", 100)
    rng = np.random.default_rng(0)
    by_class = rng.dirichlet(np.ones(6), (4, 2))
    observed = rng.dirichlet(np.ones(6), (20, 2))
    if solve is unmix:
        by_class = by_class[:, 0].T
        observed = observed[:, 0]
    alone = [solve(by_class, sample[None]).shares[0] for sample in observed]
    np.testing.assert_allclose(solve(by_class, observed).shares, alone, atol=1e-5)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    labels = rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    sharpness, _ = fit_calibration(4 * logits[:, None], labels, np.ones(len(labels)))
    assert sharpness[0] == pytest.approx(0.25, rel=0.05)


def test_a_solver_that_stops_early_warns(monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_CYCLES", 1)
    monkeypatch.setattr(mixtures, "MAX_STEPS", 1)
    rows = np.random.default_rng(0).uniform(0.9, 1, (50, 3))
    by_class = (rows / rows.sum(axis=0)).T[:, None].astype(np.float32)
    assert not nearest_mixture(by_class, by_class[:1]).converged.any()
    with pytest.warns(QbenchWarning, match="did not converge on 1 of 1"):
        mixtures.mixture_shares(rows, np.full(3, 1 / 3), Samples.of(np.arange(50)))


@pytest.mark.parametrize("pool", [100, 200_000])
def test_means_and_histograms_are_weighted_sums_over_a_long_sample(pool):
    rng = np.random.default_rng(0)
    rows, indices = rng.random((pool, 3), np.float32), rng.integers(pool, size=(2, 70_001))
    samples = Samples.of(indices, rng.random(indices.shape))
    shares = samples.weights / samples.totals[:, None]
    expected = np.einsum("sn,snd->sd", shares, rows[indices])
    np.testing.assert_allclose(sample_means(rows, samples), expected, rtol=1e-9)
    binned = (4 * rows).astype(np.uint8)
    expected = np.einsum("sn,sndb->sdb", shares, np.eye(4)[binned[indices]])
    np.testing.assert_allclose(histograms(binned, 4, samples), expected, rtol=1e-9)


@pytest.mark.filterwarnings("error")
def test_em_converges_on_many_equal_rows():
    table = np.array([[1, 1e-6], [1e-6, 1], [0.2, 1]], np.float32)
    rng = np.random.default_rng(0)
    kinds = np.stack([rng.choice(3, 1000, p=shares) for shares in rng.dirichlet([3, 3, 3], 64)])
    start = np.full(2, 0.5, np.float32)
    shares = mixtures.mixture_shares(table, start, Samples.of(kinds))
    memberships = shares[:, None] * table[kinds]
    fixed = (memberships / memberships.sum(axis=2, keepdims=True)).mean(axis=1)
    np.testing.assert_allclose(shares, fixed, atol=3e-5)


def test_a_sample_of_five_rows_is_solved_in_double_precision():
    """OpenBLAS's single-precision kernel for that size reads memory that it never wrote."""
    posteriors = np.random.default_rng(0).dirichlet([1, 1, 1], 5)
    prior = np.array([0.2, 0.3, 0.5])
    found = mixtures.mixture_shares(posteriors / prior, prior, Samples.of(np.arange(5)), strength=0)
    np.testing.assert_allclose(found[0], posteriors.mean(axis=0), atol=1e-12, rtol=0)
