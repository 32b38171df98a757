import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sklearn
from packaging.requirements import Requirement
from packaging.version import Version
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from qbench import InputError
from qbench.features.vectors import Unscaled
from qbench.methods.classifiers.trees import Boosted, Forest
from tests import toy

KNOWN = {(1, 6), (1, 7), (1, 8), (1, 9), (1, 10)}


def test_the_export_meets_only_versions_that_it_knows():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    needs = map(Requirement, project["project"]["dependencies"])
    allowed = next(need.specifier for need in needs if need.name == "scikit-learn")
    met = {(1, minor) for minor in range(max(KNOWN)[1] + 2) if f"1.{minor}" in allowed}
    unknown = (met | {Version(sklearn.__version__).release[:2]}) - KNOWN
    assert not unknown, (
        f"Trees use private attributes, and are untried on scikit-learn {unknown}. "
        "Run this file's other tests there, and then add the version to KNOWN."
    )


@pytest.fixture(params=[0, 10_000], ids=["compiled", "walked"])
def either_way(request, monkeypatch):
    monkeypatch.setattr("qbench.methods.classifiers.trees._MOST_ROWS_TO_WALK", request.param)


@pytest.mark.parametrize("counts", [[100, 60], [60, 60, 40]])
def test_the_export_predicts_as_scikit_learn_does(counts, either_way):
    vectors, new = (toy.numbers(counts, seed, gap=1)[0].astype("f") for seed in (0, 1))
    fitted = HistGradientBoostingClassifier(max_iter=20).fit(vectors, toy.labels_of(counts))
    expected, exported = fitted.predict_proba(new), Boosted.of(Unscaled(), fitted)
    vars(fitted).clear()
    np.testing.assert_allclose(softmax(exported.logits(new), 1), expected, atol=1e-5)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(7, random_state=0).fit(*toy.numbers([60, 60, 40], gap=1))


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csc_matrix])
def test_a_stored_forest_votes_as_scikit_learn_does(forest, layout, monkeypatch, either_way):
    monkeypatch.setattr("qbench.methods.classifiers.trees._ROWS_A_BLOCK", 7)
    new = toy.numbers([50, 50, 50], 1, gap=1)[0].clip(0)
    votes = Forest.of(Unscaled(), forest).encode(layout(new))
    np.testing.assert_allclose(votes, forest.predict_proba(new), atol=1e-6)


def test_a_walk_treats_gaps_and_ties_as_the_compiled_trees_do(forest, monkeypatch):
    stored = Forest.of(Unscaled(), forest)
    values = np.append(stored.thresholds.astype(np.float32), [np.nan] * 50)
    rows = np.random.default_rng(0).choice(values, (500, forest.n_features_in_))
    walked = stored.encode(rows)
    monkeypatch.setattr("qbench.methods.classifiers.trees._MOST_ROWS_TO_WALK", 0)
    np.testing.assert_array_equal(walked, stored.encode(rows))


@pytest.mark.parametrize(
    ("field", "value"), [("children", 0), ("children", 10**6), ("columns", -1), ("columns", 5)]
)
def test_a_tree_that_leads_out_of_its_arrays_is_refused(forest, field, value, either_way):
    stored = Forest.of(Unscaled(), forest)
    getattr(stored, field)[0] = value
    with pytest.raises(InputError, match="trees"):
        replace(stored).encode(np.zeros((1, 5)))
