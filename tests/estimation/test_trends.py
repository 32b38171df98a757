"""Trends: the smoother against closed forms, and `qbench.trend` on series whose rates are known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal

import qbench
from qbench.estimation import local_level
from qbench.estimation.local_level import Series, find_steps, smooth
from qbench.estimation.periods import Calendar


def series_of(shares, size, times=None):
    count = len(shares)
    times = np.arange(float(count)) if times is None else times
    return Series(times, np.array(shares), np.full(count, 1 / size), np.full(count, size))


def test_the_smoother_is_the_posterior_of_a_gaussian_process():
    series = series_of([0.2, 0.25, 0.22, 0.5, 0.41], 200, np.array([0.0, 1, 5, 6, 9]))
    times = np.array([0.0, 1, 3, 5, 6, 9])
    noise = local_level._noise(series, [6.0])
    seen = np.isin(times, series.times)
    is_same_level = np.equal.outer(times >= 6, times >= 6)
    posteriors = []
    for q in local_level._grid(series.times, noise):
        prior = is_same_level * (q * np.minimum.outer(times, times) + 1e4)
        covariance = prior[seen][:, seen] + np.diag(noise)
        gain = np.linalg.solve(covariance, prior[seen]).T
        density = multivariate_normal(cov=covariance).logpdf(series.shares)
        posteriors.append((density, gain @ series.shares, np.diag(prior - gain @ prior[seen])))
    densities, means, variances = map(np.array, zip(*posteriors, strict=True))
    rate = softmax(densities) @ means
    found = smooth(series, [6.0], times, np.zeros((5, 1)))
    np.testing.assert_allclose(found.rate, rate, atol=1e-5)
    expected = softmax(densities) @ (variances + np.square(means - rate))
    np.testing.assert_allclose(found.variance, expected, rtol=1e-3)


def test_an_error_that_all_periods_share_does_not_average_out():
    series = series_of([0.2] * 100, 1000)
    shared = np.tile([0.03, -0.03], (100, 1))
    alone, with_shared = (smooth(series, [], series.times, e) for e in (0 * shared, shared))
    assert alone.variance.max() < 0.003**2
    np.testing.assert_allclose(with_shared.variance - alone.variance, 0.03**2, rtol=1e-3)


@pytest.mark.parametrize("kept", [1, 0.5])
def test_a_rise_and_a_fall_are_found_even_in_shares_that_were_shrunk(kept):
    runs = np.random.default_rng(0).binomial(40, np.repeat([0.2, 0.35, 0.2], 50), (20, 150)) / 40
    found = 0
    for shares in runs:
        steps = find_steps(series_of(0.25 + kept * (shares - 0.25), 40), 0.05, 0.95)
        found += len(steps) == 2 and all(
            true - 15 < step.earliest <= true <= step.latest < true + 15
            for step, true in zip(steps, [50, 100], strict=True)
        )
    assert found >= 16


@pytest.mark.parametrize(
    ("rates", "size"),
    [
        (lambda rng: np.full(60, 0.2), 20),
        (lambda rng: np.full(60, 0.01), 20),  # too rare for a normal approximation
        (lambda rng: rng.uniform(0.1, 0.3, 60), 500),  # more variable than sampling explains
        (lambda rng: np.linspace(0.1, 0.5, 24), 500),
    ],
)
def test_noise_and_slow_rises_are_seldom_steps(rates, size):
    rng = np.random.default_rng(0)
    runs = [series_of(rng.binomial(size, rates(rng)) / size, size) for _ in range(40)]
    assert sum(bool(find_steps(each, 0.05, 0.95)) for each in runs) <= 4


@pytest.mark.parametrize(
    ("unit", "names"),
    [
        ("day", ["2024-02-28", "2024-02-29", "2024-03-03"]),
        ("week", ["2020-W52", "2020-W53", "2021-W03"]),
        ("month", ["2023-11", "2023-12", "2024-03"]),
        ("quarter", ["2023-Q3", "2023-Q4", "2024-Q3"]),
        ("year", ["2019", "2020", "2023"]),
    ],
)
def test_a_period_without_rows_leaves_a_gap(unit, names):
    calendar = Calendar.of(pd.DataFrame({f"date:{unit}": [*names, "(missing)"]}), 0)
    np.testing.assert_array_equal(calendar.places, [0, 1, 4, np.nan])


def days(rates, size, distance=12, seed=0):
    """Rows with their true posteriors, from two classes that lie `distance` deviations apart."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(len(rates)), size)
    # Each day has the very share that is asked for, as nearly as whole rows allow.
    is_bad = np.diff(np.cumsum(np.array(rates)[day]).round(), prepend=0) > 0
    scores = expit(distance * rng.normal(distance * (is_bad - 0.5)))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"p_bad": scores, "date": dates, "truth": np.where(is_bad, "bad", "ok")})


def fitted(method, distance):
    train = days([0.5], 1000, distance, seed=1)
    return qbench.fit(train, score_columns="p_bad", label_column="truth", method=method)


@pytest.fixture(scope="module")
def model():
    return fitted("cc", 12)


def of_class(table, name="bad"):
    return table[table["class"] == name].set_index("group")


def test_each_series_has_its_own_trend_and_all_stand_in_time_order(model):
    stepping = days([0.1] * 20 + [0.4] * 20, 50).assign(shop="north")
    steady = days([0.2] * 40, 50, seed=2).assign(shop="south")
    new = pd.concat([stepping, steady[~steady["date"].dt.day.between(10, 15)]])
    new.iloc[:5, 1] = pd.NaT
    with pytest.warns(qbench.QbenchWarning, match="no 'date'"):
        table = qbench.trend(model, new, by=["shop", "date:day"])
    assert list(table)[:6] == ["group", "class", "rate", "lower", "upper", "change_point"]
    assert len(table) == 2 * (40 + 34) and table["by date:day"].is_monotonic_increasing
    assert table["group"][table["change_point"]].tolist() == ["north / 2024-01-21"] * 2
    bad = of_class(table)
    true = np.select(
        [bad["by shop"] == "south", bad["by date:day"] < "2024-01-21"], [0.2, 0.1], 0.4
    )
    assert ((bad["lower"] < true) & (true < bad["upper"])).all()
    assert (bad["upper"] - bad["lower"]).median() < 0.08  # one day's is over 0.2
    np.testing.assert_allclose(of_class(table, "ok")["lower"], 1 - bad["upper"])


def test_the_bias_of_small_groups_stays_out_of_the_trend():
    """EM cannot go below 0, so among ten rows it overstates a rare class."""
    model = fitted("emq", 1.5)
    new = days([0.04] * 600, 10, 1.5)
    whole = of_class(qbench.predict(model, new))["prevalence"].item()
    daily = of_class(qbench.predict(model, new, by="date:day"))["prevalence"]
    trend = of_class(qbench.trend(model, new, by="date:day"))["rate"]
    assert daily.mean() > whole + 0.03 and abs(trend.mean() - whole) < 0.015


@pytest.mark.parametrize("separate", [False, True])
def test_checked_rows_overrule_a_step_that_only_the_model_takes(model, separate):
    new = days([0.2] * 40, 60)
    new.loc[(new["date"] >= "2024-01-21") & (new.index % 60 < 20), "p_bad"] = 1.0
    picks = qbench.pick(model, new, by="date:day", count=30)
    picks["label"] = new["truth"].to_numpy()[picks["file_row"] - 1]
    assert qbench.trend(model, new, by="date:day")["change_point"].any()
    audited = of_class(qbench.trend(model, new, by="date:day", audit=picks, separate=separate))
    assert not audited["change_point"].any() and (audited["rate"] - 0.2).abs().max() < 0.05


def test_merged_classes_and_the_mean_have_trends_of_their_own():
    def rows(counts):
        stars = np.repeat([1, 2, 3], counts)
        return pd.DataFrame(np.eye(3)[stars - 1], columns=["p_1", "p_2", "p_3"]).assign(label=stars)

    columns = {"score_columns": ["p_1", "p_2", "p_3"], "ordered": ["1", "2", "3"]}
    model = qbench.fit(rows([300, 300, 300]), method="cc", **columns)
    counts = [[300, 100, 100]] * 3 + [[100, 300, 100]] * 3
    new = pd.concat([rows(each).assign(year=2020 + at) for at, each in enumerate(counts)])
    table = qbench.trend(model, new, by="year:year", merge="low=1,2")
    assert table["class"][table["change_point"]].tolist() == ["1", "2", "(mean)"]
    np.testing.assert_allclose(of_class(table, "low")["rate"], 0.8, atol=1e-3)
    np.testing.assert_allclose(of_class(table, "(mean)")["rate"], [1.6] * 3 + [2] * 3, atol=1e-3)


def test_a_slow_rise_is_told_although_no_day_differs_from_the_last(model, cli):
    model.save("m")
    days(np.linspace(0.1, 0.4, 12), 200).to_csv("new.csv", index=False)
    said = cli("predict m new.csv --by date:day --changes c.csv --trend t.csv --output p.html")
    page = Path("p.html").read_text("utf-8")
    assert "clearly rose" in said.err and "no single period differs" in said.err
    assert "clearly rose" in page and "No single day differs" in page
    changes = pd.read_csv("c.csv")
    np.testing.assert_allclose(changes["lower"][::2], -changes["upper"][1::2])

    days([0.2] * 12, 200).to_csv("flat.csv", index=False)
    assert "From" not in cli("predict m flat.csv --by date:day --trend t.csv").err
    forgotten = cli("predict m flat.csv --by date:day --changes --trend", status=2)
    assert "looks like a flag" in forgotten.err and not Path("--trend").exists()


def test_the_file_the_page_and_the_plot_show_the_step(model, cli):
    model.save("m")
    days([0.1] * 6 + [0.4] * 6, 200).to_csv("new.csv", index=False)
    said = cli("predict m new.csv --by date:day --trend t.json --output p.html --plot p.png")
    table = pd.DataFrame(json.loads(Path("t.json").read_bytes()))
    pd.testing.assert_frame_equal(table, qbench.trend(model, "new.csv", by="date:day"))
    before, after = of_class(table)["rate"][["2024-01-06", "2024-01-07"]]
    assert "In 2024-01-07, the rate" in said.err
    assert f"stepped from {before:.3f} to {after:.3f}." in said.err
    page = Path("p.html").read_text("utf-8")
    assert f"{before:.1%} → {after:.1%}" in page and page.count('<path class="step"') == 1
    headings = [section.partition("<")[0] for section in page.split("<h2>")[1:]]
    assert headings[:2] == ["The latest day: 2024-01-12", "What changed"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("by", ["", "--by truth", "--by date:month"])
def test_a_trend_needs_several_periods(model, cli, by):
    model.save("m")
    days([0.2] * 3, 20).to_csv("new.csv", index=False)
    said = cli(f"predict m new.csv {by} --trend t.csv --output o.csv", status=2)
    assert "two or more periods" in said.err and not list(Path().glob("?.csv"))


def test_each_of_several_labels_has_its_own_trend():
    def rows(*counts):
        has = np.column_stack([np.arange(200) < count for count in counts])
        has[:, 1] = np.roll(has[:, 1], 50)
        labels = ["|".join(np.array(["late", "rude"])[row]) or "none" for row in has]
        values = 5 * has + np.random.default_rng(0).normal(size=has.shape)
        return pd.DataFrame(values, columns=["x", "y"]).assign(label=labels)

    columns = {"label_separator": "|", "features": ["x", "y"]}
    model = qbench.fit(rows(100, 100), method="cc", encoder="linear", set={"c": 1}, **columns)
    new = pd.concat([rows(40 if at < 3 else 140, 120).assign(year=2020 + at) for at in range(6)])
    table = qbench.trend(model, new, by="year:year")
    assert table[table["change_point"]][["group", "class"]].to_numpy().tolist() == [
        ["2023", "late"]
    ]
    np.testing.assert_allclose(of_class(table, "rude")["rate"], 0.6, atol=0.02)


def test_a_model_without_intervals_has_a_page_and_a_plot_but_no_trend(tmp_path):
    bags = {"few": {"a": 0.25, "b": 0.75}, "many": {"a": 0.75, "b": 0.25}}
    rows = pd.DataFrame({"x": np.sin(np.arange(8))})
    model = qbench.quantifier("meanmap").fit_bags(rows, ["few", "many"] * 4, bags)
    new = rows.assign(year=[2020, 2021] * 4)
    qbench.predict(model, new, by="year:year", output=tmp_path / "p.html", plot=tmp_path / "p.png")
    page = (tmp_path / "p.html").read_text("utf-8")
    assert '<path class="line"' in page and "trend" not in page and "nan" not in page
    with pytest.raises(qbench.InputError, match="a model with intervals"):
        qbench.trend(model, new, by="year:year")
