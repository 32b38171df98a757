import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.files.labels import label_key
from qbench.files.values import rejoined

BANDS = ["under $1,000", "$1,000 to $5,000", "over $5,000"]
COLUMNS = ["Income, gross", "Rent, gross", "age"]


@pytest.fixture
def rows():
    band = np.arange(150) % 3
    numbers = np.random.default_rng(0).normal(band[:, None], 0.4, (150, 3))
    return pd.DataFrame(numbers, columns=COLUMNS).assign(label=np.array(BANDS)[band])


@pytest.mark.parametrize(
    ("typed", "names", "expected"),
    [
        ("arts,crafts, Health", ["Health", "Arts, crafts"], ["Arts, crafts", " Health"]),
        ("a,b", ["a", "b", "a,b"], ["a", "b"]),
        ("1,1,5,2,2,5,5", ["1", "1,5", "2", "2,5", "5"], ["1", "1,5", "2", "2,5", "5"]),
        ("a,b,c,x", ["a,b", "a,b,c"], ["a,b,c", "x"]),
    ],
)
def test_pieces_become_names(typed, names, expected):
    assert rejoined(typed.split(","), names, label_key) == expected


def test_a_list_that_was_not_split_stays():
    given = ["1", "5", "1,5", "unused"]
    assert rejoined(given, given[:3], label_key) == given


def test_an_order_of_classes_with_commas(rows, cli):
    rows.to_csv("rows.csv", index=False)
    cli("fit rows.csv --method cc --model m.qbench --ordered", ",".join(BANDS))
    assert qbench.load("m.qbench").classes_.tolist() == BANDS
    results = qbench.run("cc", rows, out=None, encoder="linear", ordered=BANDS, repeats=1)
    assert list(results["classes"][0]) == BANDS


def test_classes_with_commas_can_be_hidden(rows):
    results = qbench.run("prior", rows, out=None, hide_class=BANDS[::2], repeats=1)
    assert set(qbench.report(results)["hidden_class"]) == set(BANDS[::2])


@pytest.mark.parametrize(("flag", "used"), [("features", COLUMNS[:2]), ("ignore", COLUMNS[2:])])
def test_columns_with_commas(rows, flag, used):
    named = {flag: ",".join(COLUMNS[:2])}
    roles = qbench.inspect(qbench.fit(rows, method="cc", **named))["columns"]
    assert [name for name in COLUMNS if roles[name] != "unused"] == used
    plain = {"method": "cc", "out": None, "encoder": "linear", "repeats": 1}
    expected = qbench.run(dataset=rows[[*used, "label"]], **plain)["mae"]
    assert qbench.run(dataset=rows, **plain, **named)["mae"].equals(expected)


def test_score_columns_with_commas(rows):
    names = [f"p {band}" for band in BANDS]
    scores = pd.DataFrame(0.1 + 0.7 * np.eye(3)[np.arange(150) % 3], columns=names)
    model = qbench.fit(scores.assign(label=rows["label"]), score_columns=",".join(names))
    shares = qbench.predict(model, scores[::3]).set_index("class")["prevalence"]
    assert shares[BANDS[0]] > 0.9
