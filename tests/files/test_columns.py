"""What each column is taken for, and the values read from it."""

import numpy as np
import pandas as pd
import pytest

from qbench import InputError, QbenchWarning
from qbench.files.columns import Columns
from tests import internals
from tests.observed import trained_on

pytestmark = [
    pytest.mark.filterwarnings("error::qbench.QbenchWarning"),
    pytest.mark.usefixtures("own_registry"),
]

NUMBER = "feature (number)"
CATEGORY = "feature (category)"
ROWS = 120
RNG = np.random.default_rng(0)
LABELS = np.repeat(["no", "yes"], ROWS // 2)
NOISE = RNG.normal(size=ROWS).round(2)
RISING = RNG.integers(1, 12, ROWS).cumsum()


@pytest.fixture
def read(tmp_path):
    def with_column(x, label=LABELS, sep=","):
        table = pd.DataFrame({"x": np.resize(x, ROWS), "noise": NOISE, "label": label})
        table.to_csv(tmp_path / "rows.csv", index=False, sep=sep, decimal=".,"[sep == ";"])
        return trained_on(tmp_path / "rows.csv")

    return with_column


ROLES = {
    "id with gaps": (RISING + 500, "id"),
    "shuffled id with gaps": (RNG.permutation(RISING), "id"),
    "id with wide gaps": (RISING * 997 + 4_000_000, "id"),
    "seconds": (RISING * 3600 + 1_700_000_000, "date"),
    "milliseconds": (RNG.permutation(RISING) * 3_600_000 + 1_700_000_000_000, "date"),
    "packed months": ([202311, 202312, 202401], "date"),
    "months": (["11/2023", "12/2023"], "date"),
    "prices that never tie": (RNG.choice(900_000, ROWS, replace=False), NUMBER),
    "some billions": (RNG.integers(8e8, 2e9, ROWS), NUMBER),
    "open-ended scale": (["1", "2", "3", "4", "5+"], CATEGORY),
    "scale with a refusal": (["1", "2", "3", "Don't know"], CATEGORY),
    "two ticks": (["1,3", "2", "2,4", "1,2", "5"], CATEGORY),
    "three ticks": (["1,3,5", "2", "4,1"], CATEGORY),
    "spaced ticks": (["1, 3", "2, 12", "4"], CATEGORY),
}


@pytest.mark.parametrize("case", ROLES)
def test_roles(read, case):
    values, role = ROLES[case]
    assert read(values).roles["x"] == role


@pytest.mark.parametrize(
    "written", [["1,5", "2", "3,5"], ["1,6", "1,7", "1,8"], ["1,3", "2,4", "3,1"], ["1,75", "2,80"]]
)
def test_decimal_commas_are_no_ticks(read, written):
    expected = [float(value.replace(",", ".")) for value in written]
    assert read(written, sep=";").documents[: len(written), 0].tolist() == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["12.5 kg", "3kg", "7 KG", "4"], [12.5, 3, 7, 4]),
        (["$1,200", "-$35.50", "$-2", "$ 1,000,000"], [1200, -35.5, -2, 1e6]),
        (["EUR 5", "EUR 1,200.5"], [5, 1200.5]),
        (["1 day", "12 days"], [1, 12]),
        (["-3 °C", "21.5°C"], [-3, 21.5]),
    ],
)
def test_numbers_with_a_unit(read, written, expected):
    assert read(written).documents[: len(written), 0].tolist() == expected


def test_a_currency_with_decimal_commas(read):
    assert read(["1.200,50 €", "3 €"], sep=";").documents[:2, 0].tolist() == [1200.5, 3]


def test_new_rows_may_drop_the_unit_but_not_change_it(read):
    training = read(["2 kg", "3 kg"])
    new = pd.DataFrame({"x": ["5 kg", 6], "noise": 0})
    assert training.documents_in(new)[:, 0].tolist() == [5, 6]
    with pytest.raises(InputError, match="'500 g' is not"):
        training.documents_in(new.assign(x=["5 kg", "500 g"]))


def test_a_model_that_took_amounts_for_categories_still_does():
    documents = Columns(None, [], ["x"]).documents(pd.DataFrame({"x": ["2 kg", "1,3"]}), "")
    assert documents["categories"][:, 0].tolist() == ["2 kg", "1,3"]


def test_mixed_units_are_said_and_are_no_text(read):
    with pytest.warns(QbenchWarning, match="'x' mixes the units 'g', 'kg'"):
        training = read([f"{n} {'kg' if n % 3 else 'g'}" for n in range(ROWS)])
    assert training.features == ["noise"] and training.documents.tolist() == NOISE[:, None].tolist()


def test_a_spreadsheets_errors_are_gaps_and_no_class(read, tmp_path):
    labels = np.resize(["a", "b", "#N/A", "#REF!"], ROWS)
    with pytest.warns(QbenchWarning, match="60 of 120 rows have no label"):
        assert read(["1.5", "#DIV/0!", "2.5"], label=labels).classes == ("a", "b")
    numbers = internals.mixed_documents_in(tmp_path / "rows.csv")["numbers"]
    np.testing.assert_equal(numbers[:3, 0], [1.5, np.nan, 2.5])


@pytest.mark.parametrize("otherwise", [0, np.nan], ids=["zero", "blank"])
def test_a_number_that_gives_the_label_away_is_named(read, otherwise):
    with pytest.warns(QbenchWarning, match="'x' alone gives the label away"):
        read(np.where(LABELS == "yes", 5 + NOISE, otherwise))


@pytest.mark.parametrize("x", [NOISE + 2 * (LABELS == "yes"), np.where(NOISE > 1, NOISE, 0)])
def test_good_evidence_and_ties_in_a_sorted_file_give_nothing_away(read, x):
    assert read(x).features == ["x", "noise"]
