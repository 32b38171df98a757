"""LEIP agrees with QuaPy's, and QuaDapt and multicalibration with their definitions."""

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import expit

import qbench
from qbench.methods.aggregators.multicalibration import Multicalibration
from qbench.methods.contracts import EncodedRows, Learned, Validation
from qbench.sampling.samples import Samples
from tests import toy


@pytest.mark.parametrize("gap", [0.6, 1.3])
@pytest.mark.parametrize("classes", [2, 3])
def test_leip_gives_quapys_estimates(classes, gap):
    from quapy.method.aggregative import LEIP

    from benchmarks.quapy_peer import Given

    held = toy.posteriors([400, 300, 200][:classes], gap=gap)
    theirs = LEIP(Given().fit(*held), fit_classifier=False, val_split=held).fit(*held)
    samples = [toy.posteriors(n[:classes], 1, gap)[0] for n in ([60, 240, 90], [250, 50, 90])]
    ours = qbench.from_posteriors("leip", *held, prior=np.bincount(held[1]) / len(held[1]))
    expected = [theirs.predict(sample) for sample in samples]
    np.testing.assert_allclose(ours.predict(np.stack(samples)), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Few training rows")
def test_leip_starts_from_one_row_if_some_class_is_never_found():
    held = np.repeat([[0.9, 0.1], [0.6, 0.4]], 5, axis=0), np.repeat([0, 1], 5)
    fitted = qbench.from_posteriors("leip", *held, prior=[0.5, 0.5])
    assert fitted.predict(np.array([[0.6, 0.4], [0.1, 0.9]])).tolist() == [0, 1]


def moss(counts, merging_factor):
    """Evenly spread scores of MoSS's negative and positive rows."""
    negative, positive = (((np.arange(n) + 0.5) / n) ** merging_factor for n in counts)
    return np.concatenate([1 - negative, positive])


def as_posteriors(scores):
    return np.stack([1 - scores, scores], axis=1)


def test_quadapt_finds_the_shares_whatever_the_overlap_was_in_training():
    held = as_posteriors(moss([500, 500], 0.1)), np.repeat([0, 1], 500)
    samples = np.stack([as_posteriors(moss([4000, 1000], m)) for m in (0.1, 0.5, 0.7)])
    adapted = qbench.from_posteriors("quadapt", *held).predict(samples)
    np.testing.assert_allclose(adapted[:, 1], 0.2, atol=2e-3)
    assert qbench.from_posteriors("dys", *held).predict(samples)[2, 1] > 0.3


def searched(scores):
    """The share of the nearest simulated mixture. Topsøe's distance rises with Jensen-Shannon's."""

    def histogram(values):
        return np.histogram(values, 8, (0, 1))[0] / len(values)

    shares = np.linspace(0, 1, 1001)[:, None]
    distances = []
    for factor in (0.1, 0.3, 0.5, 0.7, 0.9):
        negative, positive = map(histogram, np.split(moss([50_000, 50_000], factor), 2))
        mixtures = (1 - shares) * negative + shares * positive
        distances.append(jensenshannon(mixtures, histogram(scores)[None], axis=1))
    return shares[np.min(distances, axis=0).argmin(), 0]


@pytest.mark.parametrize("counts", [[210, 90], [150, 100, 50]])
def test_quadapt_agrees_with_a_search_over_simulated_scores(counts):
    sample = toy.posteriors(counts, 1, gap=1.3)[0]
    fitted = qbench.from_posteriors("quadapt", *toy.posteriors([50] * len(counts)))
    expected = np.array([searched(scores) for scores in sample.T])
    np.testing.assert_allclose(fitted.predict(sample), expected / expected.sum(), atol=2e-3)


def two_sites(rows, part_at_second, seed):
    """A classifier that is blind to the site: too sure at the first, and too low at the second."""
    rng = np.random.default_rng(seed)
    site = rng.random(rows) < part_at_second
    logits = rng.normal(size=rows)
    chances = expit(np.where(site, logits + 1, logits / 2 - 1))
    sketch = np.column_stack([site, rng.normal(size=(rows, 2))]).astype(np.float32)
    encoded = EncodedRows(as_posteriors(expit(logits)).astype(np.float32), sketch)
    return encoded, chances, (rng.random(rows) < chances).astype(int)


def multicalibrated(encoded, labels):
    prior = np.bincount(labels) / len(labels)
    held = Validation(
        encoded.posteriors, labels, np.ones(len(labels)), prior, sketch=encoded.sketch
    )
    return Multicalibration().fit(Learned(None, held), seed=0)


def test_multicalibration_leaves_no_bias_in_any_site_and_band_of_scores():
    encoded, _, labels = two_sites(20_000, 0.5, seed=0)
    fitted = multicalibrated(encoded, labels)
    new, chances, _ = two_sites(20_000, 0.9, seed=1)

    def worst_bias(scores):
        cells = 3 * new.sketch[:, 0].astype(int) + np.digitize(scores, [0.3, 0.6])
        sizes = np.bincount(cells)
        return np.abs(np.bincount(cells, chances - scores)[sizes > 200] / sizes[sizes > 200]).max()

    assert worst_bias(fitted.posteriors(new)[:, 1]) < 0.03 < 0.2 < worst_bias(new.posteriors[:, 1])
    (shares,) = fitted.aggregate_encoded(new, Samples.of(np.arange(20_000)))
    assert shares[1] == pytest.approx(chances.mean(), abs=0.015)


def test_multicalibration_hardly_moves_posteriors_that_are_right():
    encoded, _, _ = two_sites(5000, 0.5, seed=0)
    labels = (np.random.default_rng(1).random(5000) < encoded.posteriors[:, 1]).astype(int)
    moved = multicalibrated(encoded, labels).posteriors(encoded) - encoded.posteriors
    assert np.abs(moved).mean() < 0.015
