"""Labels that the model does not know, and labels that an estimate does not use."""

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError
from qbench.audit.new_classes import judge_labels
from qbench.base.notices import overhearing
from tests import toy


def scored(counts, seed=1):
    posteriors, labels = toy.posteriors(counts, seed, 2.5)
    table = pd.DataFrame({"p_bees": posteriors[:, 1], "truth": toy.NAMES[labels]})
    return table.assign(day=np.datetime64("2024-01-01") + np.arange(len(table)) % 4)


@pytest.fixture(scope="module")
def model():
    training = scored([300, 300], seed=0)[["p_bees", "truth"]].rename(columns={"truth": "kind"})
    return qbench.fit(training, label_column="kind", score_columns="p_bees", method="emq")


@pytest.fixture(scope="module")
def table():
    rows = scored([1000, 1000])
    is_wasp = (rows["truth"] == "bees") & (np.random.default_rng(0).random(len(rows)) < 0.4)
    return rows.assign(truth=rows["truth"].mask(is_wasp, "Wasps"))


def picked(model, table, **flags):
    picks = qbench.pick(model, table, **flags)
    return picks.assign(label=picks["truth"])


@pytest.mark.parametrize("separate", [False, True])
def test_a_new_class_gets_its_share_and_the_others_lose_it(model, table, separate, tmp_path):
    picks = picked(model, table, by="day:day", count=150)
    files = {name: tmp_path / f"{name}.csv" for name in ("labels", "changes", "trend")}
    page = tmp_path / "page.html"
    found = qbench.predict(
        model, table, by="day:day", audit=picks, separate=separate, output=page, level=0.99, **files
    )
    true = pd.crosstab(table["day"], table["truth"], normalize="index")[["ants", "bees", "Wasps"]]
    assert list(found["class"][:3]) == list(true)
    assert (found["lower"] <= true.to_numpy().ravel()).all()
    assert (true.to_numpy().ravel() <= found["upper"]).all()
    assert (found["upper"] - found["lower"]).max() < 0.2
    assert "Wasps" in page.read_text()
    assert set(pd.read_csv(files["changes"])["class"]) == set(true)
    assert set(pd.read_csv(files["trend"])["class"]) == set(true)
    wasps = pd.read_csv(files["labels"]).query("label == 'Wasps'")
    assert len(wasps) == (picks["label"] == "Wasps").sum() and not wasps["probability"].any()


def test_a_new_class_can_be_merged_and_is_offered_in_the_next_round(model, table):
    picks = picked(model, table, count=100)
    found = qbench.predict(model, table, audit=picks, merge="striped=bees,wasps")
    assert found["prevalence"].iloc[3] == pytest.approx(1 - found["prevalence"].iloc[0])
    assert "'Wasps'" in qbench.pick(model, table, count=120, audit=picks).attrs["notes"][0]


def test_the_model_alone_does_not_estimate_rows_that_may_hold_a_new_class(model, table):
    picks = picked(model, table, by="day:day", count=50)
    picks.loc[picks["day"] == picks["day"].max(), "label"] = ""
    with pytest.raises(InputError, match="does not know the class 'Wasps', and group '2024-01-04'"):
        qbench.predict(model, table, by="day:day", audit=picks)


@pytest.mark.parametrize(
    ("unknown", "advice"),
    [
        (["postive"] * 5, "Is it 'positive'?"),
        (["neg"] * 5, "Is it 'negative'?"),
        (["positive, but only about the food"] * 2, "Is it 'positive'?"),
        (["spam"], "only once"),
        (["yes", "no"] * 30, "Use the model's names"),
    ],
)
def test_a_slip_is_no_new_class(unknown, advice):
    judged = judge_labels(unknown, 50, ["negative", "positive"])
    assert not judged.new_classes and advice in judged.advice[unknown[0]]


def test_a_slip_of_a_new_class_is_not_another():
    judged = judge_labels(["Spam", "spam ", "Spam", "spma", "spma"], 50, ["negative", "positive"])
    assert judged.new_classes == ["Spam"] and "Is it 'spam'?" in judged.advice["spma"]


def test_labels_in_the_data_are_not_ignored_in_silence(model, table):
    late = pd.concat([table] * 6, ignore_index=True)
    late["kind"] = np.where(late.index >= 11_850, "bees", "")
    with pytest.warns(qbench.QbenchWarning, match="'kind' labels 150 of 12,000 .*qbench estimate"):
        qbench.predict(model, late)
    with overhearing() as said:
        qbench.predict(model, table.assign(kind="ants"))
        qbench.predict(model, table.assign(kind="no class"))
    assert [level for level, message in said if "qbench estimate" in message] == ["note"]
