import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import qbench
from qbench import InputError, metrics
from qbench.methods.classifiers import linear
from tests import toy

TRAIN = toy.numbers([300, 60], gap=2)


def test_it_chooses_by_the_error_of_the_shares_and_then_equals_a_plain_fit(tmp_path):
    grid = {"class_weight": ["none", "balanced"], "c": [1e-5, 10]}
    tuned = clone(qbench.quantifier("pcc", "linear", tune=grid)).fit(*TRAIN)
    tuned.save(tmp_path / "model")
    assert qbench.load(tmp_path / "model").tuned_ == {"c": 10, "class_weight": "balanced"}
    plain = qbench.quantifier("pcc", "linear", **tuned.tuned_).fit(*TRAIN)
    assert (tuned.predict(TRAIN[0][:50]) == plain.predict(TRAIN[0][:50])).all()


def test_groups_choose_where_there_are_some():
    table, grid = toy.grouped(30, drift=1), {"strength": [0.2, 1]}
    unfitted, rows = qbench.quantifier("emq-tempered", "linear", tune=grid), table[["x", "noise"]]
    assert unfitted.fit(rows, table["label"], groups=table["group"]).tuned_ == {"strength": 0.2}
    assert unfitted.fit(rows, table["label"]).tuned_ == {"strength": 1}


def test_a_classifier_is_fitted_once_and_the_test_set_chooses_nothing(cli, tmp_path, monkeypatch):
    fits, logistic = [], linear.logistic
    monkeypatch.setattr(linear, "logistic", lambda *args: fits.append(args[2]) or logistic(*args))
    folder = toy.dataset_folder(tmp_path / "toy")
    line = "run --dataset toy --method pacc,dmy --encoder tfidf --tune c=0.01,10 --tune bins=2,8"
    cli(f"{line} --out first")
    assert sorted(fits) == [0.01, *[0.0125] * 5, 10, *[12.5] * 5]  # all rows, and five folds
    test = pd.read_csv(folder / "test.csv")
    test.assign(label=test["label"].to_numpy()[::-1]).to_csv(folder / "test.csv", index=False)
    cli(f"{line} --out second")
    first, second = (
        pd.read_parquet(run).groupby("method")["tuned"].first() for run in ("first", "second")
    )
    assert first.equals(second) and set(json.loads(first["dmy"])["tune"]) == {"bins", "c"}
    assert "Tuned values" in cli("report first --details").out
    assert (
        "0 finished"
        in cli(f"{line.replace('2,8', '2,4').replace('pacc,', '')} --out second --dry-run").out
    )


class Leaning:
    def __init__(self, lean=0.9):
        self.lean = lean

    def get_params(self, deep=True):
        return {"lean": self.lean}

    def set_params(self, lean):
        self.lean = lean

    def fit(self, X, y):
        self.classifier = LogisticRegression().fit(X, y)

    def predict(self, X):
        share = (1 - self.lean) * self.classifier.predict(X).mean()
        return [1 - share, share]


@pytest.mark.parametrize(
    ("estimator", "grid", "best"),
    [(Leaning(), {"plugin__lean": "0.5,0"}, 0), (LogisticRegression(), {"plugin__C": "1e-6,5"}, 5)],
)
def test_a_plugins_own_parameters_are_tuned(own_registry, estimator, grid, best):
    qbench.register("mine", estimator, aggregator="pcc")
    assert qbench.quantifier("mine", tune=grid).fit(*TRAIN).tuned_ == dict.fromkeys(grid, best)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("pacc", {"tune": {"c": np.arange(40), "validation_folds": range(40)}}, "limit is 1,000"),
        ("pacc", {"tune": {"c": [1]}, "c": 2}, "both set and tuned"),
        ("pacc", {"tune": {"c": ""}}, "no values"),
        ("pacc", {"tune": {"c": [1, "many"]}}, "must be a number"),
        ("pacc", {"tune": {"bins": [2, 4]}}, "does not apply"),
        ("pacc", {"tune": {"use_groups": [True, False]}}, "decides what is held out"),
        ("meanmap", {"tune": {"c": [1, 2]}}, "needs labels"),
    ],
)
def test_a_bad_grid_is_refused(method, arguments, message):
    with pytest.raises(InputError, match=message):
        qbench.quantifier(method, "linear", **arguments).fit(*TRAIN)


def test_what_the_chosen_fit_warns_of_is_said():
    table, unfitted = toy.grouped(2), qbench.quantifier("pacc", "linear", tune={"c": [1, 10]})
    with pytest.warns(qbench.QbenchWarning, match="needs 3 or more"):
        unfitted.fit(table[["x", "noise"]], table["label"], groups=table["group"])


def test_settings_are_scored_on_rows_that_did_not_calibrate_them():
    # The narrowest kernel is perfect on its own rows, and useless on others.
    unfitted = qbench.quantifier("kdey", "linear", c=1, tune={"bandwidth": [0.001, 0.1]})
    assert unfitted.fit(*toy.numbers([100] * 4, gap=1.5)).tuned_ == {"bandwidth": 0.1}


def test_a_quantifier_plugin_is_tuned_on_the_samples_of_a_built_in_method(
    own_registry, monkeypatch
):
    met, mae = [], metrics.mae
    monkeypatch.setattr(metrics, "mae", lambda true, found: met.append(true) or mae(true, found))
    qbench.register("mine", Leaning())
    qbench.quantifier("mine", tune={"plugin__lean": [0]}).fit(*TRAIN)
    qbench.quantifier("pcc", "linear", tune={"c": [1]}).fit(*TRAIN)
    plugin, built_in = np.split(np.concatenate(met), 2)
    assert len(plugin) == 256 and (plugin == built_in).all()


def test_tune_for_chooses_the_error_that_is_lowered(own_registry):
    class Fixed:
        def __init__(self, floor=0.0):
            self.floor = floor

        def fit(self, posteriors, labels): ...

        def predict(self, posteriors):
            share = np.clip(
                1.4 * posteriors.argmax(axis=1).mean() - 0.2, self.floor, 1 - self.floor
            )
            return [1 - share, share]

    # A floor keeps KLD finite where a class is rare, and costs RAE just there.
    qbench.register_aggregator("fixed", Fixed)
    rows, labels = toy.numbers([40, 40], gap=9)
    flags = {"encoder": "linear", "folds": 2, "repeats": 1, "set": {"c": 1}, "out": None}
    table, grid = pd.DataFrame(rows).assign(label=labels), {"floor": [0, 0.1]}
    results = pd.concat(
        qbench.run("fixed", table, tune=grid, tune_for=m, **flags) for m in ("RAE", "kld")
    )
    chosen = [json.loads(tuned)["tune"]["floor"] for tuned in results["tuned"].iloc[[0, -1]]]
    assert chosen == [0, 0.1] and qbench.report(results)["variant"].nunique() == 3
