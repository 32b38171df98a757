"""Changes and ranks are those of the underlying rates, unless the rows are a census."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control, norm

import qbench
from qbench.estimation.comparing import Comparer, critical_value_for_table, sampling_variance
from qbench.estimation.estimate import Estimate
from qbench.estimation.measures import Measures

TWO_CLASSES = Measures(["ok", "bad"], np.eye(2), None)


def rows(bad, size, **columns):
    """A classifier that makes no mistakes, so that all doubt is sampling noise."""
    is_bad = np.arange(size) < bad
    return pd.DataFrame({"p_bad": np.where(is_bad, 0.999, 0.001), **columns})


def arms(*bad, size):
    return pd.concat([rows(count, size, arm=f"arm {place}") for place, count in enumerate(bad)])


def days(bad, size):
    dates = pd.date_range("2024-01-01", periods=len(bad))
    return pd.concat([rows(count, size, date=date) for count, date in zip(bad, dates, strict=True)])


@pytest.fixture(scope="module")
def model():
    train = rows(1000, 2000).assign(label=["bad"] * 1000 + ["ok"] * 1000)
    return qbench.fit(train, score_columns="p_bad", method="cc")


def test_two_arms_get_the_interval_of_agresti_and_caffo(model):
    change = qbench.changes(model, arms(60, 40, size=400), by="arm").set_index("class").loc["bad"]
    shares = np.array([61, 41]) / 402
    half_width = norm.ppf(0.975) * np.sqrt((shares * (1 - shares) / 402).sum())
    np.testing.assert_allclose(change["change"], [0.05, -0.05], atol=1e-6)
    np.testing.assert_allclose(change["upper"] - change["change"], half_width, atol=1e-4)
    assert change["changed"].all()


def test_a_difference_within_sampling_noise_is_real_only_in_a_census(model, cli):
    model.save("m")
    arms(48, 40, size=400).to_csv("new.csv", index=False)
    said = cli("predict m new.csv --by arm --changes rates.csv --output rates.html")
    assert "0 of 1 changes" in said.err and not pd.read_csv("rates.csv")["changed"].any()
    page = Path("rates.html").read_text("utf-8")
    assert "None of the differences" in page and "(1 to 2)" in page

    cli("predict m new.csv --by arm --changes census.csv --output census.html --census")
    assert pd.read_csv("census.csv")["changed"].all()
    page = Path("census.html").read_text("utf-8")
    assert "Only these very rows" in page and "(1 to 2)" not in page


def test_of_many_days_only_the_true_step_is_a_change(model):
    bad = np.random.default_rng(0).binomial(200, [0.2] * 60 + [0.5] * 30)
    shares = bad / 200
    alone = np.abs(np.diff(shares[:60])) > 1.96 * np.sqrt(2 * 0.2 * 0.8 / 200)
    assert alone.any()  # so sampling noise, without the false discovery rate, is not enough
    found = qbench.changes(model, days(bad, 200), by="date:day")
    assert set(found["group"][found["changed"]]) == {"2024-03-01"}


def test_survey_weights_count_by_their_effective_size(model):
    even = arms(60, 40, size=400).assign(weight=7.0)
    uneven = even.assign(weight=np.resize([1.0, 1, 1, 9], 800))  # worth 171 rows in each arm
    found = [
        qbench.changes(model, each, by="arm", weight_column="weight") for each in (even, uneven)
    ]
    widths = [(each["upper"] - each["lower"])[0] for each in found]
    assert widths[1] / widths[0] == pytest.approx(np.sqrt(400 / 171), rel=0.02)


@given(st.lists(st.floats(-6, 6), min_size=1, max_size=40), st.sampled_from([0.01, 0.05, 0.2]))
def test_discoveries_are_those_of_scipy(z_scores, rate):
    z_scores = np.array(z_scores)
    adjusted = false_discovery_control(2 * norm.sf(np.abs(z_scores)))
    is_found = np.abs(z_scores) > critical_value_for_table(z_scores, rate)
    assert is_found.tolist() == (adjusted <= rate).tolist()


def test_the_noise_of_a_merged_class_and_of_a_mean():
    weights = np.column_stack([np.eye(3), [1, 1, 0], [0, 0.5, 1]])
    measures = Measures([*"abc", "ab"], weights, np.arange(3.0))
    shares = np.array([[0.2, 0.3, 0.5]]) @ weights
    size = 10**6
    variance = sampling_variance(Estimate(shares, shares, shares), np.array([size]), measures)
    of_one_row = [0.16, 0.21, 0.25, 0.25, np.var([0] * 2 + [0.5] * 3 + [1] * 5)]
    np.testing.assert_allclose(variance[0] * size, of_one_row, rtol=1e-4)


@pytest.mark.parametrize(
    ("size", "is_census", "expected"),
    [
        (10, True, [[1, 1], [2, 3], [2, 3], [4, 4]]),
        (1000, False, [[1, 1], [2, 3], [2, 3], [4, 4]]),
        (5, False, [[1, 3], [1, 4], [1, 4], [2, 4]]),
    ],
)
def test_a_rank_is_open_among_groups_that_cannot_be_told_apart(size, is_census, expected):
    shares = np.array([[0.9, 0.1], [0.5, 0.5], [0.48, 0.52], [0.1, 0.9]])
    common, apart = np.random.default_rng(0).normal(size=(2, 500, 4, 1))
    estimate = Estimate(shares, shares, shares, (0.5 * common[:, :1] + 0.05 * apart) * [1, -1])
    ranks = Comparer(TWO_CLASSES, 0.95, is_census).rank_ranges(estimate, np.full(4, size), 0)
    assert ranks.T.tolist() == expected
