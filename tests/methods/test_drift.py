"""`emq-drift` is EM where only the shares move, and nearly PCC where the classes drift."""

import json

import numpy as np
import pandas as pd
import pytest

import qbench
from benchmarks.measuring import MEASUREMENTS
from qbench.methods.auto.drift import Constants
from qbench.methods.auto.gauge import Gauge
from qbench.uncertainty.delta import USUAL_DRIFT, DeltaErrors
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")

TRAIN, GAP = toy.numbers([1500, 1500], gap=1.2), 1.2
# A part of it is towards one class, and the rest in directions that no class takes.
DRIFT = np.array([0, 0.3, 1, 1, 1])


@pytest.fixture(scope="module")
def models():
    names = ("pcc", "emq-bcts", "emq-drift")
    return [qbench.quantifier(name, "linear", c=1).fit(*TRAIN) for name in names]


def test_it_corrects_a_shift_of_shares_and_not_a_drift(models):
    shifted, drifted = toy.numbers([200, 1800], 1, GAP)[0], toy.numbers([1000, 1000], 1, GAP)[0]
    pcc, em, ours = (model.predict(shifted)[1] for model in models)
    assert pcc < 0.7 and ours == pytest.approx(em, abs=0.015) and em > 0.85
    pcc, em, ours = (model.predict(drifted + DRIFT)[1] for model in models)
    assert em > pcc + 0.05 and ours == pytest.approx(pcc, abs=0.01)


@pytest.mark.parametrize("step", [0, 0.2, 0.6])
def test_drift_is_the_distance_from_the_classes_line_over_the_root_of_the_dimensions(models, step):
    rows = toy.numbers([1000, 3000], 2, GAP)[0] + step * np.array([0, 0, 1, 1, 1])
    table = qbench.predict(models[2], pd.DataFrame(rows).add_prefix("x"))
    assert table["drift"][0] == pytest.approx(step * np.sqrt(3 / 5), abs=0.035)


@pytest.mark.parametrize(("call", "samples"), [("groups", 6), ("shares", 1), ("interval", 1)])
def test_a_call_measures_the_drift_of_each_sample_once(models, monkeypatch, call, samples):
    measured = []
    measure = Gauge.measure

    def counting(gauge, rows, batch):
        measured.append(len(batch.indices))
        return measure(gauge, rows, batch)

    monkeypatch.setattr(Gauge, "measure", counting)
    new = pd.DataFrame(toy.numbers([200, 400], 1, GAP)[0]).add_prefix("x")
    if call == "groups":
        qbench.predict(models[2], new.assign(shop=np.arange(600) % 6), by="shop")
    elif call == "shares":
        models[2].predict(new)
    else:
        models[2].predict_interval(new)
    assert measured[-1] == samples and len(measured) <= 2  # groups are also measured as one


def test_a_few_wild_values_are_no_drift(models):
    rows = toy.numbers([200, 1800], 1, GAP)[0]
    rows[::100, 4] = 1000
    table = qbench.predict(models[2], pd.DataFrame(rows).add_prefix("x"))
    assert table["drift"][0] < 0.1


def test_groups_share_their_evidence(models):
    calm = pd.DataFrame(toy.numbers([100, 300], 1, GAP)[0]).add_prefix("x")
    alone, beside = (qbench.predict(models[2], new) for new in (calm, [calm, calm + DRIFT]))
    assert alone["correction"][0] > 0.9 and beside["correction"].max() < 0.3
    assert beside["drift"][0] == alone["drift"][0] < 0.1 < 0.5 < beside["drift"][2]
    widths = [(table["upper"] - table["lower"])[0] for table in (alone, beside)]
    assert widths[1] > 2 * widths[0]
    _, lower, upper = models[2].predict_interval(calm + DRIFT)
    assert lower[1] < 0.75 < upper[1] and upper[1] - lower[1] > 2 * widths[0]


def test_the_sketch_stays_out_of_labels_and_audits_on_a_mixed_table(tmp_path):
    known, table = toy.mixed([150, 150]), toy.mixed([150, 150], 1)
    new, found = table.drop(columns="label"), []
    for method in ("emq-bcts", "emq-drift"):
        model = qbench.fit(known, method=method, encoder="tfidf", set={"c": 1})
        picks = qbench.pick(model, new, count=30)
        picks["label"] = table["label"].to_numpy()[picks["file_row"] - 1]
        shares = qbench.predict(model, new, audit=picks, labels=tmp_path / "labels.csv")
        assert set(shares["source"]) == {"audit"}
        found.append((shares.to_csv(), (tmp_path / "labels.csv").read_text(), picks.to_csv()))
    assert found[0] == found[1]


def test_a_networks_held_out_rows_get_their_own_sketches():
    vectors, labels = toy.numbers([200, 200])
    settings = {"hidden_size": 8, "epochs": 1}
    model = qbench.quantifier("emq-drift", "mlp", **settings).fit(vectors, labels)._fitted.model
    held, encoded = model.validation, model.encode(vectors)
    nearest = np.abs(held.sketch[:, None] - encoded.sketch).max(axis=2).argmin(axis=1)
    np.testing.assert_allclose(held.sketch, encoded.sketch[nearest], atol=1e-4)
    np.testing.assert_allclose(held.rows, encoded.posteriors[nearest], atol=1e-4)


def test_auto_corrects_a_shift_and_not_a_drift_unless_a_hedge_is_set():
    shifted, drifted = (
        pd.DataFrame(rows).add_prefix("x")
        for rows in (
            toy.numbers([200, 1800], 1, GAP)[0],
            toy.numbers([300, 700], 1, GAP)[0] + DRIFT,
        )
    )
    auto, hedged = (
        qbench.quantifier(trees=5, c=1, **hedge).fit(TRAIN[0][:900], TRAIN[1][:900])
        for hedge in ({}, {"hedge": 2})
    )
    calm, moved = (qbench.predict(auto, new).iloc[1] for new in (shifted, drifted))
    assert calm["prevalence"] == pytest.approx(0.9, abs=0.06) and calm["correction"] > 0.9
    # Only the last sliver of the correction is withheld.
    assert calm["prevalence"] == pytest.approx(hedged.predict(shifted)[1], abs=1e-3)
    assert moved["correction"] < 0.3 and moved["prevalence"] < hedged.predict(drifted)[1] - 0.05


def test_the_more_groups_auto_learned_from_the_less_drift_counts():
    def trust(count):
        model = qbench.fit(toy.grouped(count, 30, drift=0), set={"trees": 5, "c": 1})
        return model._fitted.model.tempering.held_trust

    assert 4 / 14 <= trust(4) < 0.5 and 30 / 40 <= trust(30) < 0.9


def scored_rows(counts, seed, gap=2.0):
    posteriors, labels = toy.posteriors(counts, seed, gap)
    return pd.DataFrame({"p_ants": posteriors[:, 0], "p_bees": posteriors[:, 1]}), toy.NAMES[labels]


@pytest.fixture(scope="module")
def on_scores():
    rows, labels = scored_rows([500, 500], 0, 1.3)
    return qbench.fit(rows.assign(label=labels), score_columns=list(rows), method="emq-drift")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_small_groups_add_up_to_the_estimate_without_groups(on_scores, is_weighted):
    new, labels = scored_rows([3800, 200], 1, 1.3)
    new["day"] = np.arange(len(new)) // 20
    # The weights follow the days' shares, so that a total which ignored them would be off.
    by_day = pd.Series(labels == "bees").groupby(new["day"]).transform("mean")
    new["weight"] = np.exp(12 * by_day) if is_weighted else 1.0
    days, whole = (
        qbench.predict(on_scores, new, by=by, weight_column="weight").query("`class` == 'bees'")
        for by in ("day", None)
    )
    totals = new["weight"].groupby(new["day"].astype(str)).sum()[days["group"]]
    total = np.average(days["prevalence"], weights=totals)
    assert total == pytest.approx(whole["prevalence"].item(), abs=0.002)
    assert total == pytest.approx(np.average(labels == "bees", weights=new["weight"]), abs=0.03)


def test_one_group_that_is_full_of_a_rare_class_is_not_pulled_to_the_others(on_scores):
    usual, spike = scored_rows([8000, 0], 1, 1.3)[0], scored_rows([20, 180], 2, 1.3)[0]
    usual["day"] = np.arange(len(usual)) // 200
    table = qbench.predict(on_scores, pd.concat([usual, spike.assign(day=99)]), by="day")
    bees = table.query("`class` == 'bees'").set_index("group")
    assert bees["lower"]["99"] < 0.9 < bees["upper"]["99"] and bees["prevalence"]["99"] > 0.75
    assert bees["prevalence"].drop("99").max() < 0.06


def answered(count, share, seed):
    """A judge that is right on 85% of either class."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < share
    answers = labels ^ (rng.random(count) < 0.15)
    return pd.DataFrame({"llm": toy.NAMES[answers * 1], "label": toy.NAMES[labels * 1]})


def test_a_column_of_two_answers_shows_no_drift_and_gets_the_adjusted_count():
    known, new = answered(600, 0.5, 0), answered(5000, 0.2, 1)
    table = qbench.predict(qbench.fit(known, prediction_column="llm"), new[["llm"]]).iloc[1]
    rates = (known["llm"] == "bees").groupby(known["label"]).mean()
    adjusted = ((new["llm"] == "bees").mean() - rates["ants"]) / (rates["bees"] - rates["ants"])
    assert table["drift"] == 0 and table["prevalence"] == pytest.approx(adjusted, abs=0.015)


def test_the_noise_of_a_hard_classifier_is_that_of_the_adjusted_count():
    """Its error does not shrink with the share: V = ε(1 - ε) / (1 - 2ε)² (1/n + Σq²/m)."""
    labels = np.repeat([0, 1], 1000)
    is_right = np.tile(np.arange(1000) >= 150, 2)
    second = np.where(labels == is_right, 0.85, 0.15)
    errors = DeltaErrors.of(np.column_stack([1 - second, second]), labels)
    shares = np.array([[0.99, 0.01], [0.5, 0.5]])
    draws = errors.draws(shares, np.array([400, 400]))
    exact = 0.15 * 0.85 / 0.7**2 * (1 / 400 + np.square(shares).sum(axis=1) / 1000)
    np.testing.assert_allclose(draws[..., 1].std(axis=0), np.sqrt(exact), rtol=0.08)
    np.testing.assert_allclose(draws.sum(axis=2), 0, atol=1e-6)
    _, upper = errors.intervals(shares, np.array([400, 400]), 0.95)
    np.testing.assert_allclose(upper[:, 1] - shares[:, 1], 2.571 * np.sqrt(exact), rtol=0.03)


def test_the_constants_are_those_that_the_benchmark_fitted():
    measured = json.loads((MEASUREMENTS / "drift_constants.json").read_text())["rows"]
    assert measured == [Constants()._asdict() | {"usual_drift": USUAL_DRIFT}]


def test_two_close_arms_under_a_weak_classifier_get_an_interval_that_holds_their_difference():
    rows, labels = scored_rows([500, 500], 0, 0.75)
    model = qbench.fit(rows.assign(label=labels), score_columns=list(rows), method="emq-drift")
    held = []
    for seed in range(1, 25, 2):
        arms = [scored_rows([1800, 200], seed, 0.75), scored_rows([1700, 300], seed + 1, 0.75)]
        new = pd.concat([arm.assign(arm=name) for name, (arm, _) in zip("ab", arms, strict=True)])
        change = qbench.changes(model, new, by="arm").query("group == 'b' and `class` == 'bees'")
        held.append(change["lower"].item() < 0.05 < change["upper"].item())
    assert sum(held) >= 11
