import json
from pathlib import Path

import numpy as np
import pytest

import qbench
from qbench import InputError, QbenchWarning
from tests import toy
from tests.fresh import predicted_in_a_new_process

TOLERANCES = {
    "cc": 1e-5,
    "pcc": 1e-5,
    "emq": 1e-4,
    "acc": 5e-4,
    "pacc": 5e-4,
    "kdey": 5e-4,
    "hdy": 0.01,
}
ALL = [*TOLERANCES, "emq-bcts", "dmy"]


def reference(name):
    return json.loads((Path(__file__).parents[1] / f"reference/{name}.json").read_text())


@pytest.mark.parametrize("name", ["binary", "4class", "10class"])
def test_estimates_match_the_reference(name):
    case = reference(name)
    assert set(TOLERANCES) - set(case["expected"]) <= {"hdy"}
    for method, expected in case["expected"].items():
        fitted = qbench.from_posteriors(
            method, case["validation_posteriors"], case["validation_labels"]
        )
        estimated = [fitted.predict(sample) for sample in case["samples"]]
        np.testing.assert_allclose(estimated, expected, atol=TOLERANCES[method], err_msg=method)


@pytest.mark.parametrize("name", ["binary", "4class"])
@pytest.mark.parametrize("method", ["emq-bcts", "dmy"])
def test_estimates_match_quapy(name, method):
    from benchmarks.quapy_peer import aggregator

    case = reference(name)
    validation = np.array(case["validation_posteriors"]), np.array(case["validation_labels"])
    ours, theirs = qbench.from_posteriors(method, *validation), aggregator(method, *validation)
    for sample in map(np.array, case["samples"]):
        np.testing.assert_allclose(ours.predict(sample), theirs(sample), atol=3e-3)


@pytest.mark.parametrize("method", ALL)
def test_the_three_forms_of_predict_agree(method):
    fitted, pool = (
        qbench.from_posteriors(method, *toy.posteriors([99, 99])),
        toy.posteriors([70, 30], 1)[0],
    )
    indices = np.random.default_rng(0).integers(100, size=(3, 50))
    batched = fitted.predict(pool, indices=indices)
    np.testing.assert_allclose(fitted.predict(pool[indices]), batched, atol=1e-5)
    np.testing.assert_allclose(fitted.predict(pool[indices[2]]), batched[2], atol=1e-5)


@pytest.mark.parametrize("method", ALL)
def test_an_uninformative_classifier_gives_a_warning_and_a_finite_estimate(method):
    flat = np.full((100, 2), 0.5)
    with pytest.warns(QbenchWarning, match="cannot tell"):
        fitted = qbench.from_posteriors(method, flat, np.arange(100) % 2)
    assert fitted.predict(flat).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("posteriors", "indices", "message"),
    [
        (np.empty((0, 2)), None, "empty"),
        ([[0.5, 0.5], [np.nan, 1]], None, "Row 1"),
        ([[2.0, -1.0]], None, "Row 0"),
        ([[0.2, 0.3, 0.5]], None, "2 columns"),
        ([[0.5, 0.5]], [[0, 1]], "from 0 to 0"),
        ([[0.5, 0.5]], [[-1]], "from 0 to 0"),
    ],
)
def test_bad_posteriors_are_refused(posteriors, indices, message):
    with pytest.raises(InputError, match=message):
        qbench.from_posteriors("pacc", *toy.posteriors([50, 50])).predict(posteriors, indices)


def test_a_class_without_validation_rows_is_refused():
    with pytest.raises(InputError, match="Every class needs validation rows"):
        qbench.from_posteriors("pacc", *toy.posteriors([50, 50, 0]))


@pytest.mark.parametrize("prior", [[0.5, 0.5], {1: 0.5, 0: 0.5}])
def test_emq_takes_the_prior_of_a_classifier_that_was_validated_at_other_shares(prior, recwarn):
    validation, sample = (
        toy.posteriors([900, 100], gap=1),
        toy.posteriors([70_000, 30_000], 1, 1)[0],
    )
    told = qbench.from_posteriors("emq", *validation, prior=prior)
    assert told.predict(sample)[1] == pytest.approx(0.3, abs=0.02) and not recwarn
    with pytest.warns(QbenchWarning, match="prior="):
        qbench.from_posteriors("emq", *validation)


@pytest.mark.parametrize("prior", [[1, 0], [0.5, 0.4], [1], {"a": 1}, "even", [np.nan, 1]])
def test_a_prior_that_is_not_shares_is_refused(prior):
    with pytest.raises(InputError, match="prior needs a share"):
        qbench.from_posteriors("emq", *toy.posteriors([50, 50]), prior=prior)


def test_a_users_posteriors_give_intervals_and_a_model_file(tmp_path):
    fitted = qbench.from_posteriors("kdey", *toy.posteriors([300, 300]), bandwidth=0.2)
    sample = toy.posteriors([400, 100], 1)[0]
    shares, lower, upper = fitted.predict_interval(sample)
    assert lower[1] < 0.2 < upper[1] < lower[1] + 0.15
    fitted.save(tmp_path / "model")
    assert (predicted_in_a_new_process(tmp_path / "model", sample.tolist()) == shares).all()
    assert qbench.load(tmp_path / "model").predict(sample, indices=[[0, 1], [2, 3]]).shape == (2, 2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Row 1"),
        ([np.nan, 1], "Row 0"),
        ([0, 0], "are 0"),
        ([1], "shape"),
        ("ab", "numbers"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        qbench.from_posteriors("pcc", *toy.posteriors([50, 50])).predict(np.eye(2), weights=weights)
