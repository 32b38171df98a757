import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax, xlogy

import qbench
from qbench import QbenchWarning, metrics
from qbench.methods.aggregators.likelihood import PosteriorRatios, Tempered
from qbench.methods.tasks import Task
from qbench.methods.validation import Validating
from qbench.sampling.samples import Samples
from tests import internals, toy

FEATURES = ["x", "noise"]


def fitted(table, method="emq-tempered"):
    settings = {"encoder": "linear", "c": 1} if method != "auto" else {"trees": 10}
    return qbench.quantifier(method, **settings).fit(
        table[FEATURES], table["label"], groups=table["group"]
    )


def scored(quantifier, table):
    """The true shares and the estimates of the table's groups."""
    group = pd.factorize(table["group"])[0]
    documents = table[FEATURES].to_numpy()
    estimated = internals.shares_of_groups(quantifier, documents, group, together=True)
    return pd.crosstab(group, table["label"], normalize="index").to_numpy(), estimated


@pytest.mark.parametrize("strength", [0, 0.4, 0.9, 1])
def test_tempered_em_reaches_the_fixed_point_of_its_formula(strength):
    posteriors, prior = toy.posteriors([150, 40, 10], gap=1)[0], np.array([0.2, 0.3, 0.5])
    expected = prior
    for _ in range(5000):
        expected = softmax(np.log(posteriors) + xlogy(strength, expected / prior), axis=1).mean(0)
    tempered = Tempered(PosteriorRatios(np.float32(prior)), strength)
    found = tempered.aggregate(np.float32(posteriors), Samples.of(np.arange(200)))[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_groups_that_drift_choose_a_weaker_correction_than_groups_that_do_not():
    calm, drifting = (
        internals.strength_of(fitted(toy.grouped(60, 200, drift=drift))) for drift in (0, 0.6)
    )
    assert calm > 0.85 and drifting < 0.6


# At 0.6 the scores say next to nothing: even PCC is only 2% ahead of the guess.
@pytest.mark.parametrize(("drift", "over_guess"), [(0.3, 0.8), (0.6, 1.01)])
def test_auto_beats_a_full_correction_and_keeps_up_with_the_guess_on_new_groups(drift, over_guess):
    train, test = toy.grouped(60, drift=drift), toy.grouped(200, seed=1, drift=drift)
    auto, full, none = (
        metrics.mae(*scored(fitted(train, m), test)).mean() for m in ("auto", "emq", "pcc")
    )
    assert auto < 0.8 * full and auto < 1.1 * none
    true = pd.crosstab(test["group"], test["label"], normalize="index").to_numpy()
    assert auto < over_guess * metrics.mae(true, [0.5, 0.5]).mean()


def test_intervals_cover_new_groups_of_any_size_and_narrow_as_they_grow():
    test = toy.grouped(150, [10, 60, 600], 9, 0.2)
    true = pd.crosstab(test["group"], test["label"], normalize="index")["ants"]
    covered, widths = [], []
    for seed in range(4):
        quantifier = fitted(toy.grouped(60, seed=seed, drift=0.2))
        found = qbench.predict(quantifier, test[[*FEATURES, "group"]], by="group")
        ants = found[found["class"] == "ants"].set_index("group").assign(true=true)
        covered.append(ants["true"].between(ants["lower"], ants["upper"]).groupby(ants["n"]).mean())
        widths.append((ants["upper"] - ants["lower"]).groupby(ants["n"]).mean())
    small, usual, large = np.mean(widths, axis=0)
    assert np.mean(covered, axis=0).min() > 0.9 and 0.9 < np.mean(covered, axis=0)[1] < 0.99
    assert small > 1.3 * usual > 1.4 * large


def test_a_handful_of_groups_says_what_it_cannot_support():
    quantifier = fitted(toy.grouped(6))
    with pytest.warns(QbenchWarning, match="6 held-out groups.*86% intervals, and 95% takes 19"):
        _, lower, upper = quantifier.predict_interval(toy.grouped(1, seed=1)[FEATURES])
    assert (upper > lower + 0.2).all()


@pytest.mark.parametrize(
    ("groups", "size", "message"), [(2, 60, "needs 3 or more"), (60, 3, "have 10 rows")]
)
def test_too_few_or_too_small_groups_are_said(groups, size, message):
    with pytest.warns(QbenchWarning, match=f"{message}.*only the shares"):
        assert internals.strength_of(fitted(toy.grouped(groups, size))) == 1


def test_a_class_of_one_group_is_still_fitted_and_validated():
    table = toy.grouped(10)
    table.loc[:19, "label"] = "cats"
    table.loc[:19, "noise"] += 7
    with pytest.warns(QbenchWarning, match="too few groups"):
        assert fitted(table, "pacc").predict(table[FEATURES][:20])[2] > 0.9


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pacc", {"encoder": "linear", "c": 10}),
        ("pacc", {"encoder": "mlp", "hidden_size": 16, "steps": 200, "learning_rate": 0.01}),
        ("auto", {"trees": 10}),
        ("forest", {"trees": 10}),
    ],
)
def test_no_validation_row_has_its_group_in_training(method, settings):
    # A group has one label and one column of its own, and its rows are scattered.
    group = np.random.default_rng(0).permutation(1200) % 100
    quantifier = qbench.quantifier(method, **settings).fit(
        np.eye(100)[group] + 0.5, group % 2, groups=group, keep_copies=True
    )
    held = internals.held_out(quantifier)
    assert held.posteriors[np.arange(len(held.labels)), held.labels].mean() < 0.7
    assert set(np.bincount(held.groups)) == {12}


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_a_useless_classifier_gives_the_training_shares_and_a_good_one_is_left_alone():
    useless, good = (
        qbench.quantifier(trees=10)
        .fit(*toy.numbers([700, 300], gap=gap))
        .predict(toy.numbers([50, 450], 1, gap)[0])
        for gap in (0, 4)
    )
    np.testing.assert_allclose(useless, [0.7, 0.3], atol=0.06)
    np.testing.assert_allclose(good, [0.1, 0.9], atol=0.01)


def test_an_ordered_categorical_keeps_its_order_and_is_learned_as_one_direction():
    rng, order = np.random.default_rng(0), ["low", "middle", "high"]
    ranks = rng.integers(3, size=600)
    vectors = ranks[:, None] + rng.normal(0, 0.7, (600, 2))
    quantifier = qbench.quantifier(trees=10).fit(
        vectors, pd.Categorical.from_codes(ranks, order, ordered=True)
    )
    assert (
        quantifier.classes_.tolist() == order and "ordinal" in qbench.inspect(quantifier)["chosen"]
    )
    assert quantifier.predict(vectors[ranks == 2])[2] > 0.85


def test_drift_like_the_training_groups_is_no_cause_for_a_warning(recwarn):
    quantifier, test = fitted(toy.grouped(60, 300, drift=1)), toy.grouped(30, 300, 1, drift=1)
    for _, group in test.groupby("group"):
        quantifier.predict(group[FEATURES])
    assert len(recwarn) <= 2
    with pytest.warns(QbenchWarning, match="unlike the training data"):
        quantifier.predict(group[FEATURES] + 20)


@pytest.mark.parametrize("sizes", [[800, 50, 50, 50, 50], [500, 300, 200], [100] * 10])
def test_about_a_fifth_is_held_out_however_large_one_group_is(sizes):
    groups, labels = np.repeat(np.arange(len(sizes)), sizes), np.arange(1000) % 2
    task = Task(documents=labels[:, None], labels=labels, groups=groups, n_classes=2, seed=0)
    known, held = Validating().hold_out(task)
    assert len(held) == 200 and not set(groups[known]) & set(groups[held])
