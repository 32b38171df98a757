"""What weights mean, and what is said when an estimate cannot be trusted."""

import io

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.sampling.samples import of_groups
from tests import toy


@pytest.fixture
def new(cli):
    train = toy.grouped(1, 300, drift=0)
    qbench.quantifier("pacc", "linear").fit(train[["x", "noise"]], train["label"]).save("m")
    return toy.grouped(2, 150, seed=1, drift=0).drop(columns="label")


def estimated(cli, table, flags=""):
    table.to_csv("new.csv", index=False)
    out = cli(f"predict m new.csv --format csv {flags}").out
    return pd.read_csv(io.StringIO(out))[["prevalence", "lower", "upper"]].to_numpy().T


def test_survey_weights_are_the_commands_and_are_worth_their_effective_size(cli, new):
    model, weights = qbench.load("m"), np.where(new.index < 20, 50, new.index % 28 == 0)
    surveyed = model.predict_interval(new, survey_weights=weights)
    by_command = estimated(cli, new.assign(w=weights), "--weight-column w")
    np.testing.assert_allclose(surveyed, by_command, atol=1e-4)
    np.testing.assert_allclose(surveyed, model.predict_interval(new[:20]), atol=0.03)
    with pytest.warns(QbenchWarning, match="copies.* 1,010 rows.*worth 20"):
        copies = model.predict_interval(new, weights=weights)
    assert (copies[2] - copies[1] < 0.6 * (surveyed[2] - surveyed[1])).all()
    with pytest.raises(InputError, match="not both"):
        model.predict(new, weights=weights, survey_weights=weights)


def test_rows_of_weight_zero_change_nothing():
    posteriors, labels = toy.posteriors([150, 150])
    model = qbench.from_posteriors("emq-map", posteriors, labels)._fitted.model
    rows, group = model.validation.encoded, np.zeros(300, int)
    weighed = model.predict(rows, of_groups(group, 1.0 * (np.arange(300) < 5))).shares
    np.testing.assert_allclose(weighed, model.predict(rows, of_groups(group[:5])).shares, atol=1e-5)


def test_two_classes_make_one_change(cli, new):
    new.assign(date=np.repeat(["2024-01-05", "2024-02-05"], 150)).to_csv("new.csv", index=False)
    assert " of 1 changes" in cli("predict m new.csv --by date:month --changes c.csv").err


@pytest.mark.parametrize(("gap", "status"), [(0, 3), (3, 0)])
def test_a_model_that_only_guesses_says_so_at_fit_and_at_predict(cli, gap, status):
    vectors, labels = toy.numbers([100, 100], gap=gap)
    pd.DataFrame(vectors).add_prefix("x").assign(label=labels).to_csv("a.csv", index=False)
    fitting = cli("fit a.csv --method pacc --encoder linear --model m").err
    predicting = cli("predict m a.csv --strict", status=status).err
    assert ["shares are a guess" in said for said in (fitting, predicting)] == [gap == 0] * 2
