"""What confirmed rows settle, picks with a focus, several labellers, and the workbook."""

import re

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import qbench
from qbench import InputError, QbenchWarning
from qbench.audit.focus import at_share, design_weights, first_to_come, rates_of
from qbench.audit.labellers import alpha
from qbench.audit.ppi import checked_sample
from qbench.base.notices import overhearing
from qbench.estimation.estimate import Estimate, combine
from tests import toy


def scored(counts, seed=1, gap=2.5):
    posteriors, labels = toy.posteriors(counts, seed, gap)
    table = pd.DataFrame({"p_bees": posteriors[:, 1], "truth": toy.NAMES[labels]})
    return table.assign(site=table.index % 4, id=table.index)


@pytest.fixture(scope="module")
def model():
    training = scored([300, 300], seed=0)[["p_bees", "truth"]]
    return qbench.fit(training, label_column="truth", score_columns="p_bees", method="emq")


@pytest.fixture(scope="module")
def rare():
    return scored([3960, 40])


def picked(model, table, **flags):
    picks = qbench.pick(model, table, **flags)
    return picks.assign(label=picks["truth"])


def bees(model, table, audit, **flags):
    found = qbench.predict(model, table, audit=audit, **flags)
    return found[found["class"] == "bees"].reset_index(drop=True)


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("weight_column", [None, "w"])
def test_no_bound_goes_past_what_the_confirmed_rows_allow(model, separate, weight_column):
    table = scored([100, 20]).assign(w=np.arange(120) % 7 + 1.0)
    picks = picked(model, table, by="site", count=27)
    found = bees(model, table, picks, by="site", separate=separate, weight_column=weight_column)
    weights = table["w"] if weight_column else pd.Series(1.0, table.index)
    parts = weights / weights.groupby(table["site"]).transform("sum")
    confirmed = pd.crosstab(table["site"], picks.set_index("id")["label"], parts, aggfunc="sum")
    least = confirmed["bees"].to_numpy()
    most = 1 - confirmed["ants"].to_numpy()
    steps = np.diff([least, found["lower"], found["prevalence"], found["upper"], most], axis=0)
    assert (steps > -1e-6).all() and np.isclose(found["lower"], least).any()


def test_a_total_is_not_below_all_its_groups_lower_bounds():
    draws = np.random.default_rng(0).normal(0, 0.1, (500, 2, 1))
    groups = Estimate(np.full((2, 1), 0.02), np.array([[0.01], [0.02]]), np.ones((2, 1)), draws)
    total = combine(groups, np.full((1, 2), 0.5))
    assert total.lower.item() == pytest.approx(0.015)
    assert total.upper.item() == pytest.approx(0.02 + 0.1 / np.sqrt(2), rel=0.1)


@pytest.mark.parametrize("missed", [0, 20])
def test_a_focused_count_is_right_on_average_whatever_the_scores_miss(missed):
    posteriors, labels = toy.posteriors([3960, 40], gap=2.5)
    posteriors[np.flatnonzero(labels)[:missed]] = [1, 0]
    rates = rates_of(at_share(posteriors[:, 1], 0.01))
    rng = np.random.default_rng(0)
    shares, bounds = [], []
    for _ in range(300):
        rows = first_to_come(rng.random(4000), rates, 400)
        weights = design_weights(rates[rows], np.ones(400, bool), 4000)
        given = labels[rows], posteriors[rows], posteriors.mean(axis=0), 4000, weights
        found = checked_sample(*given, focus=1).ppi()
        shares.append(found.shares[1])
        bounds.append(found.bounds(0.95)[:, 1])
    assert abs(np.mean(shares) - 0.01) < 3 * np.std(shares) / np.sqrt(300)
    lower, upper = np.transpose(bounds)
    assert missed or np.mean((lower <= 0.01) & (upper >= 0.01)) >= 0.92


def test_even_rates_give_even_weights_and_blanks_pass_theirs_to_like_rows():
    assert design_weights(np.ones(10), np.arange(10) < 5, 100) == pytest.approx([20] * 5)
    rates = np.array([1e3, 1e3, 1, 1])
    assert design_weights(rates, np.arange(4) > 0, 22) == pytest.approx([2, 10, 10])


def test_a_focus_narrows_a_rare_class_as_forecast_and_survives_a_file(model, rare, tmp_path):
    even = bees(model, rare, picked(model, rare, count=300)).iloc[0]
    picks = picked(model, rare, count=300, focus="Bees", id_column="id")
    picks.sample(frac=1, random_state=0).to_csv(tmp_path / "p.csv", sep=";", decimal=",")
    both = qbench.predict(model, rare[::-1], audit=tmp_path / "p.csv")
    ants, found = both.iloc[0], both.iloc[1]
    assert (picks["label"] == "bees").sum() / 4000 <= found["lower"] < 0.01 < found["upper"]
    width = found["upper"] - found["lower"]
    assert width < 0.4 * (even["upper"] - even["lower"])
    assert ants["lower"] == pytest.approx(1 - found["upper"])
    forecast = re.search(
        r"±([\d.]+)", qbench.pick(model, rare, count=300, focus="bees").attrs["notes"][1]
    )
    assert 0.5 < float(forecast[1]) / (width / 2) < 2


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
@pytest.mark.parametrize("case", ["after even", "larger", "blank", "deleted", "by site", "joined"])
def test_focused_picks_keep_their_chances_however_they_are_given(model, rare, case):
    picks = picked(model, rare, count=400, focus="bees")
    flags = {}
    if case == "after even":
        even = picked(model, rare, count=400)
        picks = [even, picked(model, rare, count=400, focus="bees", audit=even)]
    elif case == "larger":
        fewer = picked(model, rare, count=200, focus="bees")
        assert fewer["id"].isin(picks["id"]).all()
        picks = [fewer, picks.assign(label="")]
    elif case == "blank":
        picks = picks.assign(label=picks["label"][:280])
    elif case == "deleted":
        picks = picks[:280]
    elif case == "by site":
        flags = {"by": "site"}
    else:
        picks = picked(model, rare, total=400, focus="bees", by="site")
    found = bees(model, rare, picks, **flags)
    assert found["prevalence"].mean() == pytest.approx(0.01, abs=0.003)
    assert 0.01 < found["upper"].mean() < 0.035


def test_a_focus_that_cannot_be_served_is_refused(model, rare):
    with pytest.raises(InputError, match="Nearest: 'bees'"):
        qbench.pick(model, rare, count=5, focus="beez")
    picks = picked(model, rare, count=20, focus="bees")
    with pytest.raises(InputError, match="--focus"):
        qbench.pick(model, rare, count=40, audit=picks)
    for damaged in ("20 of 4000, rate", "20 of 4000, rate 1.0 for wasps"):
        with pytest.raises(InputError, match="data row 1 "):
            qbench.predict(model, rare, audit=picks.assign(picked=damaged))


def test_alpha_is_that_of_krippendorffs_example():
    """His four observers of twelve units, of which one has a single value (2011)."""
    units = "111 2232 3333 3333 2222 1234 4444 1121 2222 555 11"
    assert alpha([list(unit) for unit in units.split()]) == pytest.approx(0.743, abs=5e-4)


@pytest.fixture(scope="module")
def labellers(model):
    """The table, its picks with the true labels, and three labellers who err on different rows."""
    table = scored([300, 100])
    picks = picked(model, table, count=60)
    flipped = picks["label"].map({"ants": "bees", "bees": "ants"})
    return table, picks, [picks["label"].mask(picks.index % 6 == n, flipped) for n in range(3)]


@pytest.mark.parametrize("form", ["columns", "files"])
def test_several_labellers_give_their_majority_to_an_audit_and_to_training(model, labellers, form):
    table, picks, (first, second, third) = labellers
    given = [picks.assign(label=each) for each in (first, second, third)]
    if form == "columns":
        given = [picks.assign(label=first, label_2=second, label_note="hard")]
        given[0].insert(5, "Rater 3", third)
    with overhearing() as said:
        found = bees(model, table, given)
    pd.testing.assert_frame_equal(found, bees(model, table, picks))
    assert any("60 rows have several labels" in m and "agree on 30" in m for _, m in said)
    flags = {"score_columns": "p_bees", "method": "pacc"}
    fits = (qbench.fit(each, **flags) for each in (given, picks))
    pd.testing.assert_frame_equal(*(qbench.predict(each, table) for each in fits))


def test_tied_labels_count_equally_often(model, labellers):
    table, picks, _ = labellers
    with pytest.warns(QbenchWarning, match="60 of those rows have no majority, such as"):
        found = bees(model, table, picks.assign(label="ants", label_2="bees"))
    assert found["prevalence"].item() == pytest.approx(0.5, abs=0.03)


def test_unsure_is_a_blank_and_other_columns_of_classes_are_named(model, labellers):
    table, picks, _ = labellers
    blank, unsure = (
        picks.assign(label=picks["label"].mask(picks.index < 5, m)) for m in ("", "Unsure")
    )
    with pytest.warns(QbenchWarning, match="5 of 60 picked rows have no label"):
        pd.testing.assert_frame_equal(bees(model, table, unsure), bees(model, table, blank))
    assert list(qbench.fit(unsure, score_columns="p_bees", method="pcc").classes_) == [
        "ants",
        "bees",
    ]
    with pytest.warns(QbenchWarning, match="under 'anna' are not read"):
        bees(model, table, picks.assign(anna="bees"))
    with pytest.raises(InputError, match=r"'beez' under 'label 2' is none .* Is it 'bees'"):
        bees(model, table, picks.assign(label_2="beez"))


def test_the_workbook_is_made_for_typing_and_reads_back(model, tmp_path):
    table = scored([30, 10]).assign(remark="word " * 100)
    picks = picked(model, table, count=10, output=tmp_path / "p.xlsx")
    book = load_workbook(tmp_path / "p.xlsx")
    sheet = book.active
    (dropdown,) = sheet.data_validations.dataValidation
    assert (sheet["F1"].value, str(dropdown.sqref), sheet.freeze_panes) == ("label", "F2:F11", "A2")
    name, cells = dropdown.formula1.split("!")
    assert [cell.value for (cell,) in book[name][cells]] == ["ants", "bees", "unsure"]
    assert sheet.column_dimensions["E"].width == 70 and sheet["E2"].alignment.wrap_text
    assert sheet.column_dimensions["H"].width > len("10 of 40")
    for row, label in enumerate(picks["label"], 2):
        sheet[f"F{row}"] = label
    book.save(tmp_path / "p.xlsx")
    pd.testing.assert_frame_equal(
        bees(model, table, tmp_path / "p.xlsx"), bees(model, table, picks)
    )
