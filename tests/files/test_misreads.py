"""Ordinary files that could give a wrong share unsaid."""

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.data.loading import load_dataset
from qbench.files.dates import periods_of
from qbench.files.groups import Grouping
from qbench.files.labels import number_labels
from tests import toy


def test_a_thousand_is_not_one():
    assert number_labels(["500", "1,000", "2,000", "1"])[0] == ["1", "500", "1,000", "2,000"]
    assert Grouping("g").numbered(["1", "1,000"])[0] == ["1", "1,000"]


def test_a_merge_of_groups_is_said():
    with pytest.warns(QbenchWarning, match="'Ab3X' = 'aB3x'"):
        assert Grouping("g").numbered(["aB3x", "Ab3X", "c"])[1].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "labels", [[["a"], ["a", "b"]], [{"n": 1}, {"n": 2}], ["a, b", "b,a"], ["a", "b", "a|b"]]
)
def test_a_row_has_one_class(labels):
    with pytest.raises(InputError, match="one class"):
        number_labels(pd.Series(labels))


def test_a_class_may_have_a_comma_in_its_name():
    assert len(number_labels(["Health, food", "Health", "Arts, crafts"])[0]) == 3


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
        periods_of([written], period, None)


def measurements(tmp_path, **more):
    vectors, labels = toy.numbers([30, 30])
    table = pd.DataFrame(vectors[:, :2], columns=["a", "b"]).assign(label=labels)
    table.assign(**more).to_csv(tmp_path / "own.csv", index=False)
    return load_dataset(str(tmp_path / "own.csv")).train.documents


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
    assert measurements(tmp_path, **column).shape == (60, 2)


def test_whole_numbers_that_never_repeat_can_be_a_feature(tmp_path):
    assert measurements(tmp_path, paid=np.arange(60) ** 2).shape == (60, 3)


def test_a_copy_of_the_label_is_named(tmp_path):
    with pytest.warns(QbenchWarning, match="'flag' alone gives the label away"):
        measurements(tmp_path, flag=lambda table: 1 * (table["label"] == "ants"))


def test_numbers_beside_a_text_are_not_dropped_unsaid(tmp_path):
    with pytest.warns(QbenchWarning, match="not the columns of numbers: 'a', 'b'"):
        measurements(tmp_path, comment="checked twice")
