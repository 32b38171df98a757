import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import qbench
from qbench import QbenchWarning
from qbench.sampling.samples import Samples, generator, shifted_samples
from qbench.uncertainty.choosing import errors_of
from tests import toy


@pytest.mark.parametrize("form", [list, pd.DataFrame, sparse.csr_matrix, sparse.coo_array])
def test_lists_arrays_pandas_and_sparse(form):
    vectors, labels = toy.numbers([100, 100])
    fitted = qbench.quantifier("pacc", "linear").fit(form(vectors), pd.Series(labels))
    assert fitted.classes_.tolist() == ["ants", "bees"]
    np.testing.assert_allclose(
        fitted.predict(form(toy.numbers([160, 40], 1)[0])), [0.8, 0.2], atol=0.05
    )


def test_auto_on_numbers_says_what_it_chose():
    fitted = qbench.quantifier(trees=20).fit(*toy.numbers([100] * 3))
    assert "auto stacked linear" in qbench.inspect(fitted)["chosen"]
    shares = fitted.predict(toy.numbers([140, 40, 20], 1)[0])
    np.testing.assert_allclose(shares, [0.7, 0.2, 0.1], atol=0.05)


@pytest.mark.parametrize("method", ["pacc", "cc", "emq"])
def test_intervals_cover_the_truth_over_many_trainings(method):
    covered, widths = [], []
    for seed in range(8):
        train, (pool, names) = (
            toy.numbers([150, 150], seed, 1.5),
            toy.numbers([4000, 4000], 99, 1.5),
        )
        model = qbench.quantifier(method, "linear", c=1).fit(*train)._fitted.model
        indices, true = shifted_samples(names == "bees", 2, 50, 300, generator(seed, "test"))
        estimated = model.aggregate(model.encode(pool), Samples.of(indices))
        lower, upper = errors_of(model, seed).intervals(estimated, np.full(50, 300), 0.95)
        covered.append((lower <= true) & (true <= upper))
        widths.append(upper - lower)
    # An adjusted count has a standard error of about 0.045 here, so a width of about 0.18.
    assert np.mean(covered) > 0.88 and np.mean(widths) < 0.21


@pytest.mark.parametrize("method", ["pacc", "emq"])
def test_fewer_labels_widen_the_interval(method):
    widths = []
    for rows in (100, 5000):
        fitted = qbench.quantifier(method, "linear", c=1).fit(*toy.numbers([rows] * 2, gap=1.5))
        _, lower, upper = fitted.predict_interval(toy.numbers([1000, 1000], 1, 1.5)[0])
        widths.append(upper[0] - lower[0])
    assert widths[0] > 2 * widths[1]


def test_an_uninformative_classifier_gives_a_wide_interval():
    with pytest.warns(QbenchWarning, match="cannot tell"):
        fitted = qbench.quantifier("pacc", "linear").fit(*toy.numbers([100, 100], gap=0))
    _, lower, upper = fitted.predict_interval(toy.numbers([90, 10], 1, gap=0)[0])
    assert (upper - lower > 0.7).all()


def test_a_sample_unlike_the_training_classes_gets_a_warning():
    fitted = qbench.quantifier("pacc", "linear").fit(*toy.numbers([200, 200]))
    with warnings.catch_warnings(action="error"):
        fitted.predict(toy.numbers([490, 10], 1)[0])
    with pytest.warns(QbenchWarning, match="unlike the training data"):
        fitted.predict(toy.numbers([100, 100, 300], 1)[0])


def test_many_classes_share_fewer_simulated_samples_and_are_still_covered():
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(100, 20)), np.arange(3000) % 100
    own = rng.choice(100, 2000, p=rng.dirichlet(np.ones(100)))
    train, sample = (centres[rows] + rng.normal(size=(len(rows), 20)) for rows in (labels, own))
    fitted = qbench.quantifier("pacc", "linear", c=1).fit(train, labels)
    _, lower, upper = fitted.predict_interval(sample)
    true = np.bincount(own, minlength=100) / 2000
    assert ((lower <= true) & (true <= upper)).mean() > 0.9 and (upper - lower).mean() < 0.012
    assert len(errors_of(fitted._fitted.model, 0).replicates) == 20


def test_it_can_be_cloned_and_its_parameters_changed():
    from sklearn.base import clone

    fitted = qbench.quantifier("dmy", "linear", seed=3, bins=4).fit(*toy.numbers([50, 50]))
    fresh = clone(fitted)
    expected = {"method": "dmy", "encoder": "linear", "seed": 3, "preset": None, "bins": 4}
    assert fresh.get_params() == expected and not hasattr(fresh, "classes_")
    assert fresh.set_params(bins=6).get_params()["bins"] == 6 and fitted.get_params() == expected
    with pytest.raises(qbench.InputError, match="bins must be"):
        fresh.set_params(bins=1)


@pytest.mark.parametrize("classes", [[3, 10], [False, True], ["3", "10"], [3, "other"]])
def test_it_works_in_a_scikit_learn_pipeline_and_its_classes_keep_their_type(classes, tmp_path):
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils import get_tags
    from sklearn.utils.validation import check_is_fitted

    vectors, names = toy.numbers([30, 90])
    quantifier = qbench.quantifier("cc", "linear", c=1)
    assert get_tags(quantifier).target_tags.required
    with pytest.raises(NotFittedError):
        check_is_fitted(quantifier)
    labels = [classes[int(name == "bees")] for name in names]
    pipeline = make_pipeline(StandardScaler(), quantifier).fit(vectors, labels)
    assert pipeline.predict(vectors) == pytest.approx([0.25, 0.75], abs=0.03)
    quantifier.save(tmp_path / "m")
    assert repr(qbench.load(tmp_path / "m").classes_.tolist()) == repr(classes)
