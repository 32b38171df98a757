"""A user's own scores or answers, and what `predict` offers on top of any model."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from tests import toy


def scores(counts, seed=0, **more):
    posteriors, labels = toy.posteriors(counts, seed)
    names = [f"p_{name}" for name in toy.NAMES[: len(counts)]]
    return pd.DataFrame(posteriors, columns=names).assign(label=toy.NAMES[labels], **more)


def predicted(cli, flags="", status=0):
    return pd.read_csv(
        io.StringIO(cli(f"predict m new.csv --format csv {flags}", status=status).out)
    )


@pytest.fixture
def model(cli):
    scores([150, 150]).to_csv("train.csv", index=False)
    cli("fit train.csv --score-columns p_ants --method pacc --ordered ants,bees --model m")


@pytest.mark.parametrize("method", ["emq", "pacc"])
def test_score_columns_give_what_from_posteriors_gives(cli, method):
    train, new = scores([90, 60, 50]), scores([10, 20, 70], 1)
    train.to_csv("train.csv", index=False)
    new.to_csv("new.csv", index=False)
    cli(f"fit train.csv --score-columns p_cats,p_ants,p_bees --method {method} --model m")
    expected = qbench.from_posteriors(method, train.iloc[:, :3], train["label"]).predict(
        new.iloc[:, :3]
    )
    np.testing.assert_allclose(predicted(cli)["prevalence"], expected, atol=1e-6)
    np.testing.assert_allclose(qbench.load("m").predict(new.iloc[:, ::-1]), expected, atol=1e-6)


def test_scores_that_are_no_probabilities_or_are_swapped(cli):
    scores([50, 50]).rename(columns={"p_ants": "a", "p_bees": "b"}).to_csv("own.csv", index=False)
    swapped = cli("fit own.csv --score-columns b,a --model m", status=2)
    assert "fit other classes better" in swapped.err
    cli("fit own.csv --score-columns a,b --model m")
    Path("new.csv").write_text("a,b\n0.5,0.5\n2,-1\n")
    assert "data row 2" in cli("predict m new.csv", status=2).err


def test_an_answer_need_not_be_a_class(cli):
    def answers(counts):  # a bee is "unsure" half of the time, and an ant one time in ten
        said = ["ant"] * 9 + ["unsure"], ["bee"] * 5 + ["unsure"] * 5
        own = np.concatenate([np.resize(each, n) for each, n in zip(said, counts, strict=True)])
        return pd.DataFrame({"llm": own, "label": np.repeat(["ants", "bees"], counts)})

    answers([500, 500]).to_csv("train.csv", index=False)
    answers([100, 400]).to_csv("new.csv", index=False)
    cli("fit train.csv --prediction-column llm --model m")
    assert predicted(cli)["prevalence"][1] == pytest.approx(0.8, abs=0.015)
    outcome = cli("run --dataset train.csv --prediction-column llm --method emq,readme --folds 2")
    assert "readme cannot correct" in outcome.err
    assert pd.read_parquet("results/local")["mae"].mean() < 0.04


def test_changes_by_month_within_each_region(cli, model):
    months = {"2024-01-09": [300, 100], "2024-02-09": [300, 100], "2024-03-09": [100, 300]}
    parts = [
        scores(counts, seed + 10 * len(region), date=date, region=region)
        for region in ("far north", "south")
        for seed, (date, counts) in enumerate(months.items())
    ]
    pd.concat(parts).to_csv("new.csv", index=False)
    table = predicted(cli, "--by region --by date:month --changes c.csv --plot p.png")
    assert table["group"][0] == "far north / 2024-01" and table["by region"].nunique() == 2
    changes = pd.read_csv("c.csv").query("`class` == 'bees'")
    assert changes["against"].tolist()[1:3] == ["far north / 2024-02", "south / 2024-01"]
    assert changes["changed"].tolist() == [False, True] * 2
    assert (changes["lower"] < [0, 0.5] * 2).all() and (changes["upper"] > [0, 0.5] * 2).all()
    predicted(cli, "--by date --changes c.json")
    assert pd.read_json("c.json")["change"].iloc[-1] == pytest.approx(0.5, abs=0.06)


def test_the_models_shared_error_cancels_in_a_change(cli, model):
    pd.concat([scores([4000, 4000], seed, site=seed) for seed in (1, 2)]).to_csv("new.csv")
    table = predicted(cli, "--by site --changes c.csv --census")
    change = pd.read_csv("c.csv").iloc[0]
    assert change["upper"] - change["lower"] < 0.6 * (table["upper"] - table["lower"])[0]


def test_weights_move_the_shares_and_widen_the_interval(cli, model):
    new = scores([200, 200], 1).assign(w=lambda own: np.where(own["label"] == "bees", 900, 100))
    new.to_csv("new.csv", index=False)
    bees = predicted(cli, "--weight-column w").iloc[1]
    assert bees["prevalence"] == pytest.approx(0.9, abs=0.04) and bees["effective_n"] == 244
    assert bees["mean"] == pytest.approx(1 + bees["prevalence"])
    assert bees["mean_lower"] < 1.9 < bees["mean_upper"] < bees["mean_lower"] + 0.2
    for weight, message in ((-1, "data row 1"), (None, "data row 1"), (0, "All weights")):
        new.assign(w=weight).to_csv("new.csv", index=False)
        assert message in cli("predict m new.csv --weight-column w", status=2).err


def test_scripts_get_warnings_ids_and_probabilities(cli):
    vectors, labels = toy.numbers([200, 200])
    table = pd.DataFrame(vectors, columns=[*"abcde"])
    qbench.quantifier("pcc", "linear").fit(table, labels).save("m")
    ids = [f"0{number}" for number in range(800)]
    pd.concat([table.assign(site="a"), (table * 9).assign(site="b")]).assign(TicketID=ids).to_csv(
        "new.csv", index=False
    )
    said = predicted(cli, "--by site --strict --labels labels.csv", status=3)["warnings"]
    assert said.fillna("").tolist() == ["", ""] + ["unlike the training data"] * 2
    written = pd.read_csv("labels.csv", dtype={"TicketID": str})
    assert written["TicketID"].tolist() == ids and written["probability"].between(0.5, 1).all()
