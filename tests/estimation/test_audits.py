"""Checked rows: the estimator, and the round trip through a spreadsheet."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from scipy.stats import binomtest

import qbench
from qbench.audit.matching import cell_agreement
from qbench.audit.ppi import checked_sample
from tests import toy


def test_it_agrees_with_ppi_py():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    scores, labels = toy.posteriors([150_000, 50_000], gap=1.5)
    scores = scores**2 / np.square(scores).sum(axis=1, keepdims=True)  # overconfident: λ < 1
    own = checked_sample(labels[:2000], scores[:2000], scores.mean(axis=0), len(labels)).ppi()
    given = 1.0 * labels[:2000], scores[:2000, 1], scores[2000:, 1]
    assert own.lam < 0.9
    assert own.shares[1] == pytest.approx(ppi_mean_pointestimate(*given, lam=0.99 * own.lam))
    theirs = np.ravel(ppi_mean_ci(*given, alpha=0.05))
    np.testing.assert_allclose(own.bounds(0.95)[:, 1], theirs, atol=1e-3)  # Wilson leans inwards


def test_without_a_model_it_is_wilsons_interval_and_all_rows_leave_no_error():
    labels = np.repeat([0, 1], [17, 3])
    alone = checked_sample(labels, np.zeros((20, 2)), np.zeros(2), 10**9).ppi().bounds(0.9)[:, 1]
    assert alone == pytest.approx(binomtest(3, 20).proportion_ci(0.9, "wilson"))
    scores = toy.posteriors([10, 10])[0]
    assert checked_sample(labels, scores, scores.mean(0), 20).ppi().bounds(0.95)[
        :, 1
    ] == pytest.approx(0.15)


@pytest.mark.parametrize("counts", [[490, 10], [300, 200]])
def test_intervals_hold_under_a_biased_model(counts):
    (scores, labels), rng = toy.posteriors(counts, gap=2.5), np.random.default_rng(0)
    scores = 0.7 * scores + [0, 0.3]
    picks = [rng.choice(500, 20, replace=False) for _ in range(400)]
    lower, upper = np.array(
        [
            checked_sample(labels[p], scores[p], scores.mean(0), 500).ppi().bounds(0.95)[:, 1]
            for p in picks
        ]
    ).T
    assert ((lower <= labels.mean()) & (labels.mean() <= upper)).mean() >= 0.9


@pytest.fixture(scope="module")
def model():
    train = toy.grouped(1, 400, drift=0)
    return qbench.quantifier("pacc", "linear").fit(train[["x", "noise"]], train["label"])


@pytest.fixture
def truth(cli, model):
    """The labels of new.csv, whose sites have drifted from the training data."""
    model.save("m")
    new = toy.grouped(3, [300, 300, 1200], seed=1, drift=0)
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
    said = cli("predict m new.csv --audit checked.csv", status=2).err
    assert "100 of 300 picked rows have no label" in said and "stands for 17% of group" in said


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


def test_the_error_of_strata_and_of_survey_weights_is_the_closed_form():
    labels, blank = np.arange(110) % 2, np.zeros((110, 2))
    # 10 of 100 rows, and all of another 100: only the first stratum has any error.
    joined = checked_sample(labels, blank, blank[0], 200, np.repeat([10.0, 1], [10, 100])).ppi()
    assert 1 / joined.effective_labels == pytest.approx(0.5**2 * (1 / 10 - 1 / 100), rel=0.1)
    unseen = checked_sample(
        0 * labels, blank, blank[0], 10**6, np.repeat([5e4, 5e3], [10, 100])
    ).ppi()
    assert unseen.bounds(0.95)[1, 1] > binomtest(0, 10).proportion_ci(0.95, "wilson").high / 2
    weights = np.where(labels, 1.8, 0.2)
    weighed = checked_sample(
        labels, blank, blank[0], 10**9, survey_weights=weights, mean_square_weight=1.64
    ).ppi()
    assert weighed.shares[1] == pytest.approx(0.9)
    # The ratio estimator's variance, Σ w² (y - p)² / (Σw)², against p (1 - p) / labels.
    variance = np.square(weights * (labels - 0.9)).sum() / weights.sum() ** 2
    # One more unit in the sums of squares of the residuals and of the labels, over Kish's number
    # of rows for the weights w², keeps a few rows from vouching for too much.
    rows = np.square(weights).sum() ** 2 / np.sum(weights**4)
    mean_square = np.average(np.square(labels - 0.9), weights=np.square(weights))
    caution = (1 + 1 / (rows * mean_square)) / (1 + 1 / (rows * 0.09))
    assert 0.09 / weighed.effective_labels[1] == pytest.approx(variance * caution, rel=1e-5)
    assert 0.09 / weighed.effective_labels[1] > variance


def test_survey_weights_reach_the_audit_and_a_heavy_unchecked_row_widens_it(cli, truth):
    picks = labelled_picks(cli, truth, "")
    even = estimates(cli, picks, "").iloc[0]
    truth.assign(w=np.where(truth["label"] == "bees", 9, 1)).to_csv("new.csv", index=False)
    weighed, bees = estimates(cli, picks, "--weight-column w").iloc[0], even["prevalence"]
    assert weighed["prevalence"] == pytest.approx(9 * bees / (8 * bees + 1), abs=0.04)
    heavy = np.setdiff1d(truth.index, picks["file_row"] - 1)[0]
    truth.assign(w=np.where(truth.index == heavy, 900, 1)).to_csv("new.csv", index=False)
    lopsided = estimates(cli, picks, "--weight-column w").iloc[0]
    assert lopsided["upper"] - lopsided["lower"] > 2.5 * (even["upper"] - even["lower"])


@pytest.mark.parametrize("dropped", [[], ["picked_by"]])
def test_a_group_with_few_labels_still_stands_for_all_its_rows(cli, truth, dropped):
    picks = labelled_picks(cli, truth).drop(columns=dropped)
    picks["label"] = np.where(picks["group"] == "site 1-1", "bees", "ants")
    # Two sites are both "100 of 300", and one of them is left after 20 rows.
    picks.loc[120:159, "label"] = None
    found = estimates(cli, picks.drop(index=range(160, 200)).sample(frac=1, random_state=0), "")
    assert found["prevalence"].item() == pytest.approx(1 / 6, abs=0.02)
    assert found["warnings"].item() == "unfinished audit"
    said = cli("predict m new.csv --audit checked.csv --strict", status=3).err
    assert "40 of 300 picked rows are gone" in said and "40 of 300 picked rows have no" in said


def test_picks_whose_groups_cannot_be_found_count_by_their_chances(cli, truth):
    truth["half"] = truth.index % 2
    truth.to_csv("new.csv", index=False)
    picks = labelled_picks(cli, truth, "--by group --by half")
    unnamed = picks.drop(columns="picked_by")
    pd.testing.assert_frame_equal(estimates(cli, unnamed, ""), estimates(cli, picks, ""))
    assert estimates(cli, unnamed[5:], "")["warnings"].item() == "unfinished audit"
    # A whole group is blank or gone, and the others cannot stand for it.
    for lacking in (unnamed[100:], unnamed.assign(label=unnamed["label"][100:])):
        assert "Give the --by" in estimates(cli, lacking, "", status=2)


def test_rows_added_after_picking_get_the_models_estimate_unless_it_is_shown_wrong(cli, truth):
    drifted = labelled_picks(cli, truth, "")
    truth.iloc[np.r_[:1800, :600]].to_csv("new.csv", index=False)
    assert "stands for 25% of group" in estimates(cli, drifted, "", status=2)
    (calm := truth.assign(x=truth["x"] - 1)).to_csv("new.csv", index=False)
    first = labelled_picks(cli, calm, "")
    before = estimates(cli, first, "")["prevalence"].item()
    added = calm.query("label == 'bees'")[:600]
    (grown := pd.concat([calm, added])).to_csv("new.csv", index=False)
    found, by_model = estimates(cli, first, "").iloc[0], qbench.load("m").predict(added)[1]
    assert found["prevalence"] == pytest.approx(0.75 * before + 0.25 * by_model, abs=1e-5)
    assert found["lower"] < (grown["label"] == "bees").mean() < found["upper"]
    assert (found["source"], found["warnings"]) == ("both", "partly audited")
    assert "600 rows that no labelled pick" in cli("predict m new.csv --audit checked.csv").err
    # A second round, from all rows: the old ones had two chances, and the new ones one.
    both = pd.concat([first, labelled_picks(cli, grown, "--seed 1")]).drop_duplicates("file_row")
    both["label"] = np.where(both["file_row"] > 1800, "bees", "ants")
    found = estimates(cli, both, "").iloc[0]
    assert found["source"] == "audit" and found["prevalence"] == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("column", "original", "resaved", "foreign"),
    [
        ("text", "всё отлично", " Всё  отлично", "всё ужасно"),
        ("text", "订单 1 很好", "订单 1 很好", "订单 1 很差"),
        ("text", "👍", "👍", "👎"),
        ("text", "café au lait 👍", "caf? au lait ?", "thé au lait 👍"),
        ("score", "0.996297592", "0,9963", "0.9961"),
        ("score", "100", "100.0", "10"),
    ],
)
def test_a_row_is_known_after_saving_and_told_from_another(column, original, resaved, foreign):
    picks = pd.DataFrame({"id": "1", column: [resaved]})
    rows = picks.assign(**{column: original})
    assert cell_agreement(picks, rows, {column})[column].item()
    assert not cell_agreement(picks.assign(**{column: foreign}), rows, {column})[column].item()


def test_picks_without_their_chances_are_refused(cli, truth):
    picks = labelled_picks(cli, truth)
    assert "lacks the column 'picked'" in estimates(cli, picks.drop(columns="picked"), status=2)
    picks.loc[6, "picked"] = None
    assert "data row 7" in estimates(cli, picks, status=2)


def test_no_output_replaces_labels(cli, truth):
    picks = labelled_picks(cli, truth)
    files = {"typed": picks, "added": picks.assign(label="", verdict="bees"), "training": truth}
    for name, table in files.items():
        table.to_csv(path := Path(f"{name}.csv"), index=False)
        before = path.read_bytes()
        for flag in ("predict --output", "predict --labels", "pick --count 5 --output"):
            assert "may hold your labels" in cli(flag, path, "m", "new.csv", status=2).err
        assert path.read_bytes() == before
