"""Checked rows: the estimator, and the round trip through a spreadsheet."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from scipy.stats import binomtest

import qbench
from qbench.inference.prediction_powered import audited
from tests import toy


def test_it_agrees_with_ppi_py():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    scores, labels = toy.posteriors([150_000, 50_000], gap=1.5)
    scores = scores**2 / np.square(scores).sum(axis=1, keepdims=True)  # overconfident: λ < 1
    own = audited(labels[:2000], scores[:2000], scores.mean(axis=0), len(labels))
    given = 1.0 * labels[:2000], scores[:2000, 1], scores[2000:, 1]
    assert own.trust < 0.9
    assert own.shares[1] == pytest.approx(ppi_mean_pointestimate(*given, lam=0.99 * own.trust))
    theirs = np.ravel(ppi_mean_ci(*given, alpha=0.05))
    np.testing.assert_allclose(own.bounds(0.95)[:, 1], theirs, atol=1e-3)  # Wilson leans inwards


def test_without_a_model_it_is_wilsons_interval_and_all_rows_leave_no_error():
    labels = np.repeat([0, 1], [17, 3])
    alone = audited(labels, np.zeros((20, 2)), np.zeros(2), 10**9).bounds(0.9)[:, 1]
    assert alone == pytest.approx(binomtest(3, 20).proportion_ci(0.9, "wilson"))
    scores = toy.posteriors([10, 10])[0]
    assert audited(labels, scores, scores.mean(0), 20).bounds(0.95)[:, 1] == pytest.approx(0.15)


@pytest.mark.parametrize("counts", [[490, 10], [300, 200]])
def test_intervals_hold_under_a_biased_model(counts):
    (scores, labels), rng = toy.posteriors(counts, gap=2.5), np.random.default_rng(0)
    scores = 0.7 * scores + [0, 0.3]
    picks = [rng.choice(500, 20, replace=False) for _ in range(400)]
    lower, upper = np.array(
        [audited(labels[p], scores[p], scores.mean(0), 500).bounds(0.95)[:, 1] for p in picks]
    ).T
    assert ((lower <= labels.mean()) & (labels.mean() <= upper)).mean() >= 0.9


@pytest.fixture
def truth(cli):
    """The labels of new.csv, whose sites have drifted from the training data."""
    train, new = toy.grouped(1, 400, drift=0), toy.grouped(3, [300, 300, 1200], seed=1, drift=0)
    qbench.quantifier("pacc", "linear").fit(train[["x", "noise"]], train["label"]).save("m")
    new = new.assign(x=new["x"] + 1, **{"=note": "=1+1", "code": "007"})
    new.drop(columns="label").to_csv("new.csv", index=False)
    return new


def labelled_picks(cli, truth, flags="--by group"):
    assert "±" in cli(f"pick m new.csv --count 100 --output picks.csv {flags}").out
    picks = pd.read_csv("picks.csv", dtype={"code": str})
    return picks.assign(label=truth["label"].to_numpy()[picks["file_row"] - 1])


def estimates(cli, picks, flags="--by group", status=0, **form):
    picks.to_csv("checked.csv", index=False, **form)
    outcome = cli(f"predict m new.csv --audit checked.csv --format csv {flags}", status=status)
    return (
        outcome.err if status else pd.read_csv(io.StringIO(outcome.out)).query("`class` == 'bees'")
    )


def test_checked_rows_correct_drift_and_survive_a_spreadsheet(cli, truth):
    picks = labelled_picks(cli, truth)
    assert (
        picks["'=note"].iloc[0] == "'=1+1" and picks.groupby("group").size().tolist() == [100] * 3
    )
    picks.loc[picks["group"] == "site 1-1", "label"] = None
    clean = estimates(cli, picks)
    true = (truth["label"] == "bees").groupby(truth["group"]).mean().to_numpy()
    assert ((clean["lower"] < true) & (true < clean["upper"])).tolist() == [True, False, True]
    assert clean["source"].tolist() == ["audit", "model", "audit"]
    saved = picks.sample(frac=1, random_state=0).assign(label=picks["label"].str.upper(), code=7)
    pd.testing.assert_frame_equal(estimates(cli, saved, sep=";", decimal=","), clean)
    assert (
        "100 of 300 picked rows have no label" in cli("predict m new.csv --audit checked.csv").err
    )


def test_rows_picked_by_group_are_weighed_when_groups_are_joined(cli, truth):
    picks = labelled_picks(cli, truth)
    picks["label"] = np.where(picks["group"] == "site 1-2", "bees", "ants")
    assert estimates(cli, picks, "")["prevalence"].item() == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"file_row": 5000}, "not in new.csv"),
        ({"x": 9.0, "noise": 9.0, "code": "9"}, "not in new.csv"),
        ({"label": "wasps"}, "'wasps' is none of the classes"),
    ],
)
def test_a_foreign_row_or_label_is_refused_by_row(cli, truth, change, message):
    picks = labelled_picks(cli, truth)
    picks.loc[6, list(change)] = list(change.values())
    said = estimates(cli, picks, status=2)
    assert "data row 7" in said and message in said


def test_picks_are_seeded_stay_text_and_never_replace_labels(cli, truth):
    picks = labelled_picks(cli, truth)
    assert picks.equals(labelled_picks(cli, truth))
    assert not picks.equals(labelled_picks(cli, truth, "--by group --seed 1"))
    cli("pick m new.csv --count 5 --output picks.xlsx")
    cells = load_workbook("picks.xlsx").active[2][3:5]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s")]
    picks.to_csv("picks.csv", index=False)
    before = Path("picks.csv").read_bytes()
    cli("pick m new.csv --count 5 --output picks.csv", status=2)
    assert Path("picks.csv").read_bytes() == before
