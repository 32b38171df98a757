"""A column that is the label under another name is left out, and a strong honest one is kept."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import qbench
from qbench import InputError, QbenchWarning
from tests import toy
from tests.observed import trained_on

pytestmark = pytest.mark.usefixtures("own_registry")

QUICK = {"method": "emq", "encoder": "linear", "set": {"c": 1}}
NOISE = np.random.default_rng(5).normal(size=300)


def rows(counts, seed=0, gap=2):
    vectors, labels = toy.numbers(counts, seed, gap)
    return pd.DataFrame(vectors.round(2), columns=[*"abcde"]).assign(label=labels)


def left_out(table, **flags):
    roles = trained_on(table, **flags).roles
    return [name for name, role in roles.items() if role.startswith("left out")]


@pytest.mark.parametrize(
    ("if_ants", "otherwise"),
    [
        ("escalated", "open"),
        (np.where(NOISE > 2.2, "open", "escalated"), "open"),
        (1, 0),
        (50 + 10 * NOISE, 0),
        (NOISE, np.nan),
        (20 + NOISE, NOISE),
    ],
    ids=["category", "nearly", "flag", "amount", "gaps", "size"],
)
def test_a_giveaway_is_left_out_and_the_share_is_right(if_ants, otherwise):
    train = rows([150, 150])
    train["status"] = np.where(train["label"] == "ants", if_ants, otherwise)
    with pytest.warns(QbenchWarning, match="'status' alone gives the label away, so it is left"):
        model = qbench.fit(train, **QUICK)
    new = rows([210, 90], seed=1).drop(columns="label").assign(status=otherwise)
    ants = qbench.predict(model, new).iloc[0]
    assert ants["lower"] < 0.7 < ants["upper"] < 0.8 and not ants["warnings"]


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_a_giveaway_of_one_class_or_one_label_is_left_out_unless_it_is_named():
    train = rows([60, 60, 60]).assign(refunded=lambda table: table["label"] == "cats")
    assert left_out(train) == ["refunded"]
    several = train["label"] + np.where(train["a"] + NOISE[:180] > 0, "|urgent", "")
    assert left_out(train.assign(label=several), label_separator="|") == ["refunded"]
    assert left_out(train, features=["a", "refunded"]) == []
    estimator = qbench.quantifier("pcc", "linear", c=1)
    estimator.fit(train.drop(columns="label"), train["label"])
    assert "refunded" not in qbench.inspect(estimator)["influence"]


def test_a_giveaway_with_no_other_column_is_refused():
    train = rows([60, 60]).assign(done=lambda table: table["label"] == "ants")
    with pytest.raises(InputError, match=r"no other column to learn from.*--features"):
        qbench.fit(train[["done", "label"]], **QUICK)


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_honest_columns_are_kept():
    iris = load_iris(as_frame=True).frame
    assert left_out(iris) == left_out(iris.assign(target=iris["target"] == 0)) == []
    assert left_out(iris[:100].drop(columns="petal width (cm)")) == []
    marks = np.random.default_rng(0).random((120, 12)) < 0.4
    label_sets = ["|".join(f"l{n}" for n in np.flatnonzero(row)) or "none" for row in marks]
    assert left_out(rows([60, 60]).assign(label=label_sets), label_separator="|") == []


def test_a_placeholder_in_a_decisive_measurement_is_refused():
    train = rows([150, 150], gap=0).assign(days=lambda t: NOISE + 20 * (t["label"] == "ants"))
    model = qbench.fit(train, **QUICK)
    assert model.predict(train[train["label"] == "ants"])[0] > 0.99
    with pytest.raises(InputError, match=r"'days' alone told the label.*nearly always 0"):
        qbench.predict(model, train.assign(days=0))


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
@pytest.mark.parametrize(("is_set", "resting"), [("yes", "no"), (9 + NOISE, 0), (NOISE, np.nan)])
def test_a_partial_giveaway_that_is_not_filled_in_is_flagged(is_set, resting):
    def with_refunds(table):
        is_refunded = (table["label"] == "ants") & (table.index % 3 > 0)
        return table.assign(refund=np.where(is_refunded, is_set, resting))

    model = qbench.fit(with_refunds(rows([150, 150])), **QUICK)
    new = with_refunds(rows([210, 90], seed=1)).assign(month="closed")
    both = pd.concat([new, new.assign(month="open", refund=resting)])
    closed, _, still_open, _ = qbench.predict(model, both, by="month").itertuples()
    assert 0.6 < closed.lower < 0.7 < closed.upper < 0.8 and not closed.warnings
    assert still_open.upper > 0.7 and still_open.warnings == "missing values"
