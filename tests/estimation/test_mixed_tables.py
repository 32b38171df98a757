"""Tables of texts, numbers, categories, booleans and gaps."""

import io

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.files.options import Asked
from qbench.files.roles import assign_roles
from tests import toy

TRAIN, NEW = toy.mixed([300, 300]), toy.mixed([80, 320], seed=1)
X, y = TRAIN.drop(columns="label"), TRAIN["label"]
TREES = {"pretrained": "no", "trees": 20}


def accuracy(columns, method, **settings):
    fitted = qbench.quantifier(method, **settings).fit(X[columns], y)
    return (fitted.predict_labels(NEW) == NEW["label"]).mean()


@pytest.mark.parametrize(("method", "settings"), [("auto", TREES), ("pacc", {"c": 1})])
def test_all_columns_beat_each_kind_alone(method, settings):
    alone = settings | ({"encoder": "linear"} if method == "pacc" else {})
    whole = accuracy(list(X), method, **settings)
    assert whole > accuracy(["size", "member"], method, **alone) + 0.02
    assert whole > accuracy(["text", "colour"], method, **settings) + 0.02


@pytest.mark.parametrize(
    ("method", "settings"),
    [("emq", {"hidden_size": 16, "steps": 300}), ("forest", {"trees": 10}), ("meanmap", {})],
)
def test_other_methods_take_a_table_with_no_text(method, settings):
    assert accuracy(["size", "colour", "member"], method, **settings) > 0.7


def test_a_method_for_words_says_that_it_reads_the_text_alone(tmp_path):
    with pytest.warns(QbenchWarning, match="reads the text alone"):
        qbench.quantifier("readme", subsets=5).fit(X, y).save(tmp_path / "model")
    alone = qbench.quantifier("readme", subsets=5).fit(X["text"], y)
    assert (qbench.load(tmp_path / "model").predict(NEW) == alone.predict(NEW["text"])).all()


def test_columns_are_matched_by_name():
    vectors, labels = toy.numbers([50, 50])
    table = pd.DataFrame(vectors, columns=[*"abcde"])
    fitted = qbench.quantifier("pcc", "linear", c=10).fit(table, labels)
    ants = table[labels == "ants"]
    expected = fitted.predict(ants.to_numpy())
    assert expected[0] > 0.9 and (fitted.predict(ants.iloc[:, ::-1]) == expected).all()
    with_gaps = ants.assign(e=ants["e"].where(ants.index % 2 == 0))
    assert fitted.predict(with_gaps) == pytest.approx(expected, abs=0.02)
    with pytest.raises(InputError, match="lacks the column 'a', but has 'z'"):
        fitted.predict(ants.rename(columns={"a": "z"}))
    with pytest.raises(InputError, match="lacks columns that training had: 'a'"):
        fitted.predict(ants.drop(columns="a"))


def shares(cli, line):
    outcome = cli(f"predict {line} --format csv")
    return pd.read_csv(io.StringIO(outcome.out))["prevalence"].tolist(), outcome.err


def test_files_give_what_python_gives_in_any_spelling(cli):
    TRAIN.assign(id=range(600), day="2024-03-01").to_parquet("train.parquet")
    said = cli("fit train.parquet --method emq --set c=1 --model m").err
    for line in ("600 rows", "(number): 'size', 'member'", "(category): 'colour'", "date: 'day'"):
        assert line in said
    respelled = NEW.assign(
        colour=NEW["colour"].str.upper(), member=np.where(NEW["member"], "Yes", "no")
    )
    respelled.iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",", na_rep="NA", index=False)
    expected = qbench.quantifier("emq", c=1).fit(X, y).predict(NEW)
    assert shares(cli, "m new.csv")[0] == pytest.approx(expected, abs=1e-6)
    with pytest.raises(InputError, match="'colour' is empty, or holds only values that training"):
        qbench.load("m").predict(NEW.assign(colour="unseen"))


def test_new_data_with_only_the_text_gets_a_fit_to_the_text(cli):
    TRAIN.to_csv("train.csv", index=False)
    NEW[["text"]].to_csv("new.csv", index=False)
    cli("fit train.csv --method pacc --model all")
    cli("fit train.csv --method pacc --encoder tfidf --model one --ignore size,colour,member")
    estimated, said = shares(cli, "all new.csv")
    assert estimated == shares(cli, "one new.csv")[0] and "lacks 'size'" in said


def test_features_override_the_roles():
    table = X.assign(day=pd.date_range("1970-01-01", periods=600).strftime("%d %b %Y"))
    columns = assign_roles(table, Asked(features=("Day", "colour")), {}).fitted_to(table, "")
    assert columns.names == ["day", "colour"] and columns.roles["text"] == "unused"
    assert columns.documents(table, "")["numbers"][:3, 0].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="both feature and unused"):
        qbench.fit(TRAIN, features="size", ignore="size")
