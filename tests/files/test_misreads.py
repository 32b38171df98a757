"""Ordinary files that could give a wrong share unsaid."""

import json
import os
from threading import Thread

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.model.fitting import numbered_bags
from tests import internals, toy
from tests.observed import groups_of, periods_of, trained_on, with_labels

pytestmark = pytest.mark.usefixtures("own_registry")


def test_a_thousand_is_not_one():
    training = trained_on(with_labels(["500", "1,000", "2,000", "1"]))
    assert training.classes == ("1", "500", "1,000", "2,000")
    assert list(groups_of(["1", "1,000"])) == ["1", "1,000"]


def test_a_merge_of_groups_is_said():
    with pytest.warns(QbenchWarning, match="'Ab3X' = 'aB3x'"):
        assert list(groups_of(["aB3x", "Ab3X", "c"]).values()) == [2, 1]


@pytest.mark.parametrize(
    "labels", [[["a"], ["a", "b"]], [{"n": 1}, {"n": 2}], ["a, b", "b,a"], ["a", "b", "a|b"]]
)
def test_a_row_has_one_class(labels):
    with pytest.raises(InputError, match="--label-separator"):
        qbench.fit(with_labels(labels))


def test_a_class_may_have_a_comma_in_its_name():
    assert len(trained_on(with_labels(["Health, food", "Health", "Arts, crafts"])).classes) == 3


def test_dates_can_be_labels(tmp_path):
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-02-01"] * 10))
    qbench.quantifier("prior").fit(np.eye(20), days).save(tmp_path / "model")
    assert qbench.load(tmp_path / "model").classes_[1].startswith("2024-02-01")


@pytest.mark.parametrize(
    ("written", "period", "expected"),
    [
        ("Thu 01/02/2024", "month", "2024-02"),
        ("Thursday, 1.2.2024", "day", "2024-02-01"),
        ("15-Mar-24", "day", "2024-03-15"),
        ("Mon, 04 Mar 2024 23:00:00 EST", "day", "2024-03-04"),
        ("March 2024", "quarter", "2024-Q1"),
        ("2023", "year", "2023"),
        ("NA", "month", "(missing)"),
        ("15-01-24", "month", "2024-01"),
    ],
)
def test_dates_in_other_spellings(written, period, expected):
    assert periods_of([written], period, day_first=True) == [expected]


@pytest.mark.parametrize(
    ("written", "period", "message"),
    [
        ("24-01-15", "month", "year could come first"),
        ("March 2024", "week", "does not tell its week"),
        ("2024-03", "day", "does not tell its day"),
        ("2024", "month", "does not tell its month"),
        ("March 15", "month", "Cannot read"),
        ("Thu 01/02/2024", "month", "--day-first"),
    ],
)
def test_a_date_that_leaves_its_period_open_is_refused(written, period, message):
    with pytest.raises(InputError, match=message):
        periods_of([written], period)


def measurements(tmp_path, **more):
    vectors, labels = toy.numbers([30, 30])
    table = pd.DataFrame(vectors[:, :2], columns=["a", "b"]).assign(label=labels)
    table.assign(**more).to_csv(tmp_path / "own.csv", index=False)
    return trained_on(tmp_path / "own.csv")


DAYS = pd.date_range("2024-01-01", periods=60)


@pytest.mark.parametrize(
    "column",
    [
        {"CustomerID": np.arange(60) * 37},
        {"No.": np.arange(60) * 5},
        {"line": np.arange(60)[::-1] + 1000},
        {"day": DAYS.strftime("%Y%m%d")},
        {"day": DAYS.strftime("%d %b %Y")},
    ],
    ids=["camel case", "named", "counting", "digits", "words"],
)
def test_ids_and_dates_are_not_documents(tmp_path, column):
    training = measurements(tmp_path, **column)
    assert training.documents.shape == (60, 2) and training.features == ["a", "b"]
    assert "text" not in training.roles.values()


@pytest.mark.parametrize("paid", [np.arange(60) ** 2, np.arange(60) * 3 + 1900.11])
def test_amounts_are_neither_ids_nor_dates(tmp_path, paid):
    assert measurements(tmp_path, paid=paid).documents.shape == (60, 3)


def test_a_copy_of_the_label_is_named(tmp_path):
    with pytest.warns(QbenchWarning, match="'flag' alone gives the label away"):
        measurements(tmp_path, flag=lambda table: 1 * (table["label"] == "ants"))


def test_numbers_beside_a_text_are_kept(tmp_path):
    measurements(tmp_path, comment="checked twice")
    documents = internals.mixed_documents_in(tmp_path / "own.csv")
    assert documents["numbers"].shape == (60, 2) and documents["text"][0] == "checked twice"


TEXTS = ['"A stray quote', "plain words here", 'a screen of 27"', "très bien"] * 3
ROWS = pd.DataFrame({"text": TEXTS})
LAYOUTS = {
    "stray.tsv": "id\ttext\n" + "".join(f"{i}\t{text}\n" for i, text in enumerate(TEXTS)),
    "columns.json": json.dumps({"text": TEXTS}),
    "wrapped.json": json.dumps({"count": 12, "data": ROWS.to_dict("records")}, indent=1),
    **{f"{own}.json": ROWS.to_json(orient=own) for own in ("columns", "index", "split", "table")},
}


def new_texts(files, **flags):
    known = ["plain words here", "très bien", "очень хороший фильм", "żółć", "a screen", "a quote"]
    training = trained_on(pd.DataFrame({"text": known, "label": ["a", "b"] * 3}))
    return training.documents_in(files, **flags).tolist()


@pytest.mark.parametrize("name", LAYOUTS)
def test_no_row_is_swallowed(tmp_path, name):
    (tmp_path / name).write_text(LAYOUTS[name], "utf-8")
    assert new_texts(tmp_path / name) == TEXTS


def test_a_quote_that_joins_rows_between_commas_is_refused(tmp_path):
    (tmp_path / "own.csv").write_text('id,text\n1,"a\n2,b\n3,c\n4,d"\n5,e\n')
    with pytest.raises(InputError, match="line 2: a quote joins"):
        new_texts(tmp_path / "own.csv")


def test_a_folder_of_tables_is_their_rows(tmp_path):
    ROWS[:5].to_csv(tmp_path / "1.csv", index=False)
    ROWS[5:].to_parquet(tmp_path / "2.parquet")
    assert new_texts(tmp_path) == TEXTS


@pytest.mark.parametrize(
    ("text", "encoding", "asked"),
    [("очень хороший фильм", "cp1251", None), ("żółć", "cp1250", "cp1250")],
)
def test_other_code_pages(tmp_path, text, encoding, asked):
    (tmp_path / "own.csv").write_text(f"text\n{text}\n", encoding)
    assert new_texts(tmp_path / "own.csv", encoding=asked) == [text]


@pytest.mark.parametrize(
    ("name", "form"), [("own.tsv", "id\ttext\n1\t%s"), ("own.jsonl", '{"text": "%s"}')]
)
def test_a_cell_past_the_limit_is_refused_in_any_format(tmp_path, name, form):
    (tmp_path / name).write_text(form % ("a" * 10_000_001))
    with pytest.raises(InputError, match="limit"):
        new_texts(tmp_path / name)


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    Thread(target=ROWS.to_csv, args=[tmp_path / "pipe"], kwargs={"index": False}).start()
    assert new_texts(tmp_path / "pipe") == TEXTS


def test_a_file_given_twice_is_refused(tmp_path):
    (tmp_path / "own.csv").touch()
    with pytest.raises(InputError, match="given twice"):
        new_texts([tmp_path / "own.csv", tmp_path / ".." / tmp_path.name / "own.csv"])


def test_points_in_a_file_with_semicolons_may_group_thousands(tmp_path):
    training = trained_on(with_labels("xy").rename(columns={"x": "a"}).assign(b=[2.5, 1, 1] * 2))

    def read(rows):
        (tmp_path / "own.csv").write_text("a;b\n" + rows)
        return training.documents_in(tmp_path / "own.csv").tolist()

    assert read("0,5;1.559") == [[0.5, 1559]] and read("0.5;1.559") == [[0.5, 1.559]]
    with pytest.raises(InputError, match="decimals or thousands"):
        read("18;1.559\n24;973")


@pytest.mark.parametrize(
    ("written", "shares"), [([90, 10], [0.9, 0.1]), ([0.66, 0.33], [2 / 3, 1 / 3])]
)
def test_bag_shares_may_be_percentages_or_rounded(written, shares):
    read = numbered_bags(["a", "b"], {"a": written, "b": np.roll(written, 1) + 0.0})[1]
    np.testing.assert_allclose(read[0], shares)


def test_a_column_that_gives_the_bags_shares_is_named(cli):
    flag = np.arange(80) % 20 < np.repeat([2, 6, 10, 16], 20)
    table = pd.DataFrame(
        {"x": np.sin(np.arange(80)), "flag": flag, "ward": np.repeat([*"abcd"], 20)}
    )
    table.assign(target=np.arange(80) % 2).to_csv("bags.csv", index=False)
    pd.crosstab(table["ward"], flag, normalize="index").to_csv("shares.csv")
    said = cli("fit bags.csv --bag-column ward --shares shares.csv --method meanmap --model m").err
    assert "'flag', 'target' alone gives the label away, so it is left out" in said


def test_bags_that_all_have_the_same_shares_are_refused():
    with pytest.raises(InputError, match="All bags have the same shares"):
        qbench.quantifier("meanmap").fit_bags(
            np.eye(2), ["a", "b"], {"a": [0.3, 0.7], "b": [0.3, 0.7]}
        )
