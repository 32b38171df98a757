"""Each function on DataFrames gives what its command gives on files."""

import inspect
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import qbench
from qbench.cli import app
from qbench.experiment.spec import Spec
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")

TIMES = ["fit_seconds", "predict_seconds", "seconds"]


def monthly(months, seed):
    table = toy.grouped(months, seed=seed)
    dates = pd.date_range("2024-01-15", periods=months, freq="30D").repeat(60)
    return table.drop(columns="group").assign(date=dates, label=1 * (table["label"] == "bees"))


def assert_same(frame, csv):
    ours, theirs = (pd.read_csv(io.StringIO(text)) for text in (frame.to_csv(index=False), csv))
    pd.testing.assert_frame_equal(*(t.drop(columns=TIMES, errors="ignore") for t in (ours, theirs)))


def test_an_analysts_calls_equal_their_commands(cli, capsys):
    labelled, truth = monthly(8, 0), monthly(3, 1).set_axis(range(500, 680))
    labelled.to_csv("labelled.csv", index=False)
    (new := truth.drop(columns="label")).to_csv("new.csv", index=False)

    model = qbench.fit(labelled, group_column="date:month", set={"trees": 5})
    picks = qbench.pick(model, new, by="date:month", count=20)
    audit = picks.assign(label=truth["label"].to_numpy()[picks["file_row"] - 1])[:40]
    shares = qbench.predict(model, new, by="date:month", audit=audit)
    moves = qbench.changes(model, new.set_index("date"), by=["date:month"], audit=audit)
    assert capsys.readouterr().out == "" and len(list(Path().iterdir())) == 2

    cli("fit labelled.csv --group-column date:month --set trees=5 --model m")
    cli("pick m new.csv --by date:month --count 20 --output picks.csv")
    assert_same(picks, Path("picks.csv").read_text("utf-8-sig"))
    audit.to_csv("audit.csv", index=False)
    said = cli("predict m new.csv --by date:month --audit audit.csv --format csv --changes c.csv")
    assert_same(shares, said.out)
    assert_same(moves, Path("c.csv").read_text())
    assert shares["source"].tolist() == ["audit"] * 4 + ["model"] * 2
    assert model.classes_.tolist() == qbench.load("m").classes_.tolist() == [0, 1]


def test_a_researchers_calls_equal_their_commands(cli, capsys):
    (table := toy.table([60, 60])).to_csv("DataFrame.csv", index=False)
    flags = {"method": ["cc", "pacc"], "encoder": "tfidf", "folds": 2, "set": {"c": 10}}
    results = qbench.run(dataset=table, repeats=2, out=None, **flags)
    swept = qbench.sweep("sample-size", values=[10, 20], dataset=table, out=None, **flags)
    summaries = qbench.report(results, metric="rmae"), qbench.report(swept, method="pacc=PACC")
    assert capsys.readouterr().out == "" and len(list(Path().iterdir())) == 1

    line = "--dataset DataFrame.csv --method cc,pacc --encoder tfidf --folds 2 --set c=10"
    cli(f"run {line} --repeats 2 --out a")
    cli(f"sweep sample-size --values 10,20 {line} --out b")
    assert set(results["cell_id"]) == set(pd.read_parquet("a")["cell_id"])
    assert_same(summaries[0], cli("report a --metric rmae --format csv").out)
    assert_same(summaries[1], cli("report b --method pacc=PACC --format csv").out)


def test_bags_and_their_shares_may_be_dataframes():
    table = toy.grouped(12, drift=0)
    shares = pd.crosstab(table["group"], table["label"], normalize="index")
    model = qbench.fit(
        table.drop(columns="label"), bag_column="group", shares=shares, method="dllp"
    )
    found = qbench.predict(model, [rows[["x", "noise"]] for _, rows in table.groupby("label")])
    assert found["group"].unique().tolist() == ["DataFrame 1", "DataFrame 2"]
    assert (found["prevalence"].to_numpy()[[0, 3]] > 0.6).all()


@pytest.mark.parametrize("name", ["fit", "predict", "pick", "inspect", "run", "sweep", "report"])
def test_every_flag_is_a_documented_keyword(name):
    function = getattr(qbench, name)
    flags = {flag.name for flag in typer.main.get_command(app).commands[name].params}
    keywords = set(inspect.signature(function).parameters)
    if name in ("run", "sweep"):
        keywords |= {*Spec.model_fields, *inspect.signature(qbench.api.run.carry_out).parameters}
    assert flags - {"folders", *["format"] * (name == "inspect")} <= keywords
    assert all(word in function.__doc__ for word in inspect.signature(function).parameters)


@pytest.mark.parametrize("name", ["fit", "predict", "changes", "pick", "run"])
def test_a_misspelt_keyword_is_refused_with_the_nearest(name):
    arguments = ["rows.csv"] if name == "fit" else ["model", "rows.csv"]
    with pytest.raises(qbench.InputError, match=r"keyword 'txt_column'\. Nearest: 'text_column'"):
        getattr(qbench, name)(*arguments, txt_column="body")


def test_help_explains_the_column_options_that_a_function_takes():
    assert "label_column: the column of labels" in inspect.getdoc(qbench.fit)
    assert inspect.signature(qbench.fit).parameters["keep_copies"].default is False
    assert "day_first: how to read 01/02/2024." in inspect.getdoc(qbench.changes)
    assert "**columns" not in inspect.getdoc(qbench.changes)
    with pytest.raises(qbench.InputError, match="Unknown keyword 'features'"):
        qbench.predict("model", "rows.csv", features="a")


class Broken:
    def fit(self, X, y):
        raise ZeroDivisionError

    predict = fit


def test_failed_cells_raise_and_keep_the_others(own_registry):
    qbench.register("broken", Broken())
    with pytest.raises(RuntimeError, match="2 cells failed") as failed:
        qbench.run(["prior", "broken"], toy.table([30, 30]), folds=2, out=None)
    assert set(failed.value.results["method"]) == {"prior"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qbench.fit(np.eye(3)), "path or a DataFrame"),
        (lambda: qbench.fit(pd.DataFrame()), "no rows"),
        (lambda: qbench.fit(toy.table([9, 9]).set_axis(["a", "A"], axis=1)), "more than one"),
        (lambda: qbench.run("cc", "digits", seedz=3), "Nearest: 'seed"),
        (lambda: qbench.report(toy.table([9, 9])), "lacks the columns"),
        (lambda: qbench.pick("m", toy.table([9, 9]), count=0), "from 1"),
        (lambda: qbench.fit(pd.concat({"a": toy.table([9, 9])}, axis=1)), "several levels"),
        (lambda: qbench.predict("m", "new.csv", format="xls"), "Unknown format"),
        (lambda: qbench.report(format="mardown"), "Nearest: 'markdown'"),
        (lambda: qbench.report(plot_format="bmp"), "Unknown plot format"),
        (lambda: qbench.report(against="pacc"), "'paper'"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(qbench.InputError, match=message):
        call()


def quick_fit(table, **keywords):
    return qbench.fit(table, method="pcc", encoder="linear", **keywords)


def test_columns_may_be_numbers_and_lists_may_be_arrays():
    table = toy.grouped(2, drift=0)
    table = table.assign(weight=np.where(table["label"] == "bees", 5, 1))
    named = table[["weight", "x", "label", "group"]]
    numbered, grid = named.set_axis(range(4), axis=1), {"c": np.array([1.0, 2.0])}
    model = quick_fit(numbered, label_column=2, features=1, tune=grid)
    assert model.tuned_["c"] in (1, 2)
    ours = qbench.predict(model, numbered, by=numbered.columns[3:], weight_column=0)
    theirs = qbench.predict(
        model, named.rename(columns={"x": 1}), by="group", weight_column="weight"
    )
    pd.testing.assert_frame_equal(ours, theirs)
    results = qbench.run(np.array(["prior"]), named, sample_size=range(5, 7), folds=2, out=None)
    assert set(results["sample_size"]) == {5, 6}


def test_binned_labels_and_whole_ones_with_gaps_are_stored(tmp_path):
    table = toy.grouped(2, drift=0)[["x"]]
    gaps = (table["x"] > 0.5).astype(int).where(table.index > 3)
    assert qbench.predict(quick_fit(table.assign(label=gaps)), table)["class"].tolist() == [
        "0",
        "1",
    ]
    quick_fit(table.assign(label=pd.cut(table["x"], [-10, -0.5, 0.5, 10])), model=tmp_path / "m")
    found = qbench.predict(tmp_path / "m", table)
    assert found["class"].tolist() == ["(-10.0, -0.5]", "(-0.5, 0.5]", "(0.5, 10.0]"]
    assert "mean" in found


def test_durations_are_numbers_and_ordered_groups_keep_their_order():
    table = toy.grouped(3, drift=0)
    months = pd.Categorical.from_codes(pd.factorize(table["group"])[0], ["Jan", "Feb", "Mar"], True)
    seconds = pd.DataFrame({"wait": (1000 * table["x"]).round(), "label": table["label"]})
    waits = seconds.assign(wait=pd.to_timedelta(seconds["wait"], "s"))
    ours, theirs = (
        qbench.predict(quick_fit(rows), rows.assign(month=months), by="month")
        for rows in (waits, seconds)
    )
    pd.testing.assert_frame_equal(ours, theirs)
    assert ours["group"].unique().tolist() == ["Jan", "Feb", "Mar"]
