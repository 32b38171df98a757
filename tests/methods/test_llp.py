from dataclasses import fields
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

import qbench
from qbench.features.vectors import Unscaled
from qbench.methods.classifiers.trees import Forest
from qbench.methods.llp.common import Bags
from qbench.methods.llp.forest import soft_labels
from qbench.methods.llp.psvm import relabel
from qbench.methods.tasks import BagTask
from tests import toy

LLP = ["llp-rf", "llp-rf-warm", "meanmap", "invcal", "psvm", "dllp", "llp-count"]


def bagged(classes, rows=200):
    vectors, labels = toy.numbers([rows] * classes)
    bags = np.repeat(np.arange(len(labels)), np.resize([2, 5, 9], len(labels)))[: len(labels)]
    names = np.char.add("ward ", bags.astype(str))
    return vectors, names, pd.crosstab(names, labels, normalize="index")


@pytest.mark.parametrize("method", LLP)
def test_documents_are_labelled_from_unequal_bags(method):
    fitted = qbench.quantifier(method, **toy.quick_settings(method)).fit_bags(*bagged(2))
    vectors, labels = toy.numbers([100, 100], 1)
    assert (fitted.predict_labels(vectors) == labels).mean() > 0.9


def test_no_label_can_reach_these_methods():
    assert "labels" not in {field.name for field in fields(BagTask)}


@pytest.mark.parametrize("method", ["llp-rf", "llp-rf-warm"])
def test_forests_learn_from_more_rows_than_a_tree_draws(method):
    fitted = qbench.quantifier(method, rounds=3, round_trees=4, trees=5).fit_bags(*bagged(3, 3000))
    vectors, labels = toy.numbers([100] * 3, 1)
    assert (fitted.predict_labels(vectors) == labels).mean() > 0.85


@pytest.mark.parametrize("rows_a_tree", [500, 10_000])
def test_sparse_input_is_never_made_dense(monkeypatch, rows_a_tree):
    vectors, names, shares = bagged(3)
    wide = sparse.hstack([sparse.csr_matrix(vectors), sparse.csr_matrix((600, 50))], "csr")
    for kind in (sparse.csr_matrix, sparse.csc_matrix):
        original = kind.toarray

        def only_rows(self, *args, original=original, **kwargs):
            assert min(self.shape) == 1
            return original(self, *args, **kwargs)

        monkeypatch.setattr(kind, "toarray", only_rows)
    fitted = qbench.quantifier(
        "llp-rf", tree_rows=rows_a_tree, **toy.quick_settings("llp-rf")
    ).fit_bags(wide, names, shares)
    assert (fitted.predict_labels(wide) == toy.numbers([200] * 3)[1]).mean() > 0.85


@pytest.mark.parametrize("shares", [[[0.25, 0.75], [1, 0]], [[0.5, 0.3, 0.2], [0, 0.9, 0.1]]])
def test_soft_labels_meet_each_bags_shares(shares):
    bags = Bags(None, np.repeat([0, 1], [10, 30]), np.array(shares))
    scores = np.random.default_rng(0).normal(size=(40, len(shares[0])))
    np.testing.assert_allclose(
        bags.averaging() @ soft_labels(bags, scores, 0.5, 0), shares, atol=1e-3
    )


@pytest.mark.parametrize("penalty", [0.3, 100])
def test_relabelling_finds_the_best_of_all_labellings(penalty):
    scores = np.random.default_rng(0).normal(size=6)
    costs = {
        signs: np.maximum(0, 1 - scores * signs).sum() + penalty * abs(signs.count(1) - 2)
        for signs in product([-1, 1], repeat=6)
    }
    labels, cost = relabel(Bags(None, np.zeros(6, int), np.array([[4, 2]]) / 6), scores, penalty)
    assert tuple(labels) == min(costs, key=costs.get) and cost == pytest.approx(min(costs.values()))


def test_a_stored_forest_predicts_as_scikit_learns():
    peer, vectors = (
        RandomForestClassifier(5).fit(*toy.numbers([50] * 3, gap=1)),
        toy.numbers([50], 1)[0],
    )
    ours = Forest.of(Unscaled(), peer).encode(vectors)
    np.testing.assert_allclose(ours, peer.predict_proba(vectors), atol=1e-6)


@pytest.mark.parametrize(
    "shares", [{"north": [0.5, 0.5]}, {"north": [0.5, 0.5], "south": [0.5, 0.4]}]
)
def test_missing_or_improper_shares_are_refused_by_name(shares):
    with pytest.raises(qbench.InputError, match="south"):
        qbench.quantifier("llp-rf").fit_bags(np.eye(4), ["north", "south"] * 2, shares)


def test_the_count_loss_has_its_gradient_and_agrees_with_the_networks():
    from scipy.optimize import approx_fprime

    from qbench.methods.llp.counts import count_loss
    from qbench.nets.losses import count_likelihood

    logits = np.random.default_rng(0).normal(size=(8, 3))
    bags = Bags(logits, np.repeat([0, 1], 4), np.array([[0.5, 0.25, 0.25], [0, 1, 0]]))
    loss, gradient = count_loss(bags, logits)
    slopes = approx_fprime(logits.ravel(), lambda flat: count_loss(bags, flat.reshape(8, 3))[0])
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-5)
    compiled = count_likelihood(logits.reshape(2, 4, 3), bags.shares, np.ones((2, 4), bool))
    assert 2 * float(compiled) == pytest.approx(loss, rel=1e-5)
    # Both meet a count of one in two, but the mean's loss cannot tell them apart.
    even = Bags(logits[:2], np.zeros(2, int), np.full((1, 2), 0.5))
    assert count_loss(even, 9 * np.eye(2))[0] < count_loss(even, np.zeros((2, 2)))[0] - 0.4


def test_held_out_bags_choose_the_forest_where_no_line_parts_the_classes():
    points = np.random.default_rng(0).normal(size=(600, 2))
    labels, bags = 1 * (np.abs(points[:, 0]) > 0.7), np.arange(600) // 4
    fitted = qbench.quantifier("llp-auto").fit_bags(points, bags, labels.reshape(-1, 4).mean(1))
    assert (fitted.predict_labels(points) == labels).mean() > 0.85


def test_real_groups_are_bags_whose_intervals_hold(cli):
    toy.grouped(100, [30, 90], drift=0.3).to_csv("sites.csv", index=False)
    grid = "--method llp-count,prior --dataset sites.csv --folds 2 --intervals"
    cli(f"run {grid} --bags groups --protocol groups")
    results = pd.read_parquet("results/local")
    errors, counted = (
        results.groupby("method")["mae"].mean(),
        results.query("method == 'llp-count'"),
    )
    lower, true, upper = (np.stack(counted[name]) for name in ("lower", "true", "upper"))
    assert errors["llp-count"] < 0.7 * errors["prior"]
    assert 0.85 < ((lower <= true) & (true <= upper)).mean() < 1
    assert "needs groups" in cli("run --method dllp --dataset digits --bags groups", status=2).err
