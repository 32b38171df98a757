"""With random labels, whatever did not see a row's label is right on it only by chance."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import qbench
from qbench.methods import registry
from tests import toy
from tests.internals import held_out, posteriors_of

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")

RNG = np.random.default_rng(0)
# More columns than rows, so any model can learn every label by heart.
NOISE, LABELS = RNG.normal(size=(400, 600)), RNG.permutation(400) % 2
SMALL = {"hidden_size": 16, "steps": 200, "learning_rate": 0.01}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pacc", {"encoder": "linear"}),
        ("ha", {"encoder": "linear", "c": 10}),
        ("pacc", {"encoder": "mlp", **SMALL}),
        ("auto", {"trees": 10}),
        ("forest", {"trees": 30}),
        ("tree", {}),
    ],
)
def test_validation_rows_were_not_fitted_on(method, settings, own_registry):
    qbench.register("tree", DecisionTreeClassifier())
    posteriors, labels, _ = held_out(qbench.quantifier(method, **settings).fit(NOISE, LABELS))
    assert (posteriors.argmax(axis=1) == labels).mean() < 0.5 + 1.6 / np.sqrt(len(labels))


def test_dqn_does_not_train_on_its_validation_rows():
    dqn = qbench.quantifier("dqn-u-avg", "mlp", tuplet_size=4, batch_size=64, **SMALL)
    features, labels, _ = held_out(dqn.fit(NOISE, LABELS))
    encoded = posteriors_of(dqn, NOISE)
    is_held = (encoded[:, None] == features).all(axis=2).any(axis=1)
    gaps = [
        np.linalg.norm(
            encoded[part & (LABELS == 0)].mean(0) - encoded[part & (LABELS == 1)].mean(0)
        )
        for part in (is_held, ~is_held)
    ]
    assert is_held.sum() == len(labels) and gaps[0] < gaps[1] / 2


def test_a_fold_is_not_trained_on(cli):
    np.savez("noise.npz", X=NOISE, y=LABELS)
    cli("run --method cc --encoder linear --set c=10 --dataset noise.npz --folds 2")
    stored = pd.read_parquet("results/local")
    assert stored["accuracy"].max() < 0.6 and set(stored["train_size"]) == {200}


def test_every_method_that_validates_does_so_on_the_same_kind_of_folds():
    validating = [
        m for m in registry.METHODS.values() if m.family not in ("guess", "llp", "ceiling")
    ]
    kinds = {m.parts(e, {}).settings["folds_by"] for m in validating for e in m.encoders or [None]}
    assert kinds == {"runs"}


@pytest.mark.parametrize("method", ["pacc", "auto"])
def test_neighbours_that_share_a_source_do_not_flatter_validation(method):
    # Each source has one label and a word of its own, and nothing else tells the classes apart.
    labels = toy.labels_of([100, 100]).repeat(4)
    texts = [f"the source{row // 4}" for row in range(800)]
    settings = toy.quick_settings(method)
    right = {}
    for by in ("runs", "rows"):
        posteriors, held_labels, _ = held_out(
            qbench.quantifier(method, folds_by=by, **settings).fit(texts, labels, keep_copies=True)
        )
        right[by] = posteriors[np.arange(800), held_labels].mean()
    assert right["runs"] < right["rows"] - 0.1


def test_the_kind_of_folds_leaves_logistic_regression_as_it_is():
    # Sorted by class, with a word for each source, which has both classes: runs choose another C.
    labels = np.repeat([0, 1], 200)
    counts = np.resize([9, 1], 40)
    sources = np.concatenate([np.arange(40).repeat(counts), np.arange(40)[::-1].repeat(counts)])
    texts = [f"the source{source}" for source in sources]
    shares = [
        qbench.quantifier("pcc", encoder="tfidf", folds_by=by)
        .fit(texts, labels, keep_copies=True)
        .predict(texts[:9])
        for by in ("runs", "rows")
    ]
    np.testing.assert_array_equal(*shares)
