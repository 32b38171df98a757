"""Parquet's own types, and polars and Arrow tables in the place of DataFrames."""

import json
import subprocess
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qbench
from qbench import QbenchWarning

KNOWN = pd.DataFrame({"a": np.r_[0:30, 100:130] / 10, "label": ["no"] * 30 + ["yes"] * 30})
NEW = pd.DataFrame(
    {"a": np.repeat([1.05, 11.05, 1.05, 11.05], [9, 1, 3, 7]), "site": [*"n" * 10, *"s" * 10]}
)
QUICK = {"method": "cc", "encoder": "linear"}


@pytest.fixture(scope="module")
def model():
    return qbench.fit(KNOWN, features="a", **QUICK)


MIDNIGHTS = pd.to_datetime(["2025-01-01", "2025-04-01"])
# Two values of each type, and how they are named.
TYPES = {
    "month": (pa.array(MIDNIGHTS.to_period("M").array), ["2025-01", "2025-04"]),
    "quarter": (pa.array(MIDNIGHTS.to_period("Q").array), ["2025Q1", "2025Q2"]),
    "interval": (pa.array(pd.interval_range(0, 2).array), ["(0, 1]", "(1, 2]"]),
    "date": (pa.array([date(2025, 1, 1), date(2025, 4, 1)]), ["2025-01-01", "2025-04-01"]),
    "zoned": (
        pa.array(MIDNIGHTS.tz_localize("Asia/Tokyo")),
        ["2025-01-01 00:00:00+09:00", "2025-04-01 00:00:00+09:00"],
    ),
    "time": (pa.array([time(9, 30), time(17)]), ["09:30:00", "17:00:00"]),
    "duration": (pa.array([timedelta(1), timedelta(2)]), ["1 days 00:00:00", "2 days 00:00:00"]),
    "decimal": (pa.array([Decimal("0.30"), Decimal("1.25")]), ["0.3", "1.25"]),
    "whole decimal": (pa.array([Decimal(3), Decimal(12)]), ["3", "12"]),
    "half": (pa.array(np.float16([0.5, 2.5])), ["0.5", "2.5"]),
    "dictionary": (pa.array(["x", "y"]).dictionary_encode(), ["x", "y"]),
    "binary": (pa.array([b"x", "é".encode()]), ["x", "é"]),
    "boolean": (pa.array([False, True]), ["False", "True"]),
}
if hasattr(pa, "uuid"):
    IDS = [UUID(int=1), UUID(int=2)]
    TYPES["uuid"] = pa.array([each.bytes for each in IDS], pa.uuid()), list(map(str, IDS))


def written(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_as_a_group(tmp_path, model, kind):
    pair, names = TYPES[kind]
    new = written(tmp_path / "new.parquet", a=NEW["a"], x=pair.take([0] * 10 + [1] * 10))
    found = qbench.predict(model, new, by="x")
    assert found["group"][1::2].tolist() == names
    assert found["prevalence"][1::2].tolist() == pytest.approx([0.1, 0.7])


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_as_a_label(tmp_path, kind):
    pair, names = TYPES[kind]
    known = written(tmp_path / "known.parquet", a=KNOWN["a"], label=pair.take([0] * 30 + [1] * 30))
    qbench.fit(known, model=tmp_path / "model", features="a", **QUICK)
    found = qbench.predict(tmp_path / "model", NEW)
    assert found["class"].astype(str).tolist() == names
    assert found["prevalence"].tolist() == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_as_a_feature(tmp_path, kind):
    pair = TYPES[kind][0]
    halves = pair.take([0] * 30 + [1] * 30)
    known = written(tmp_path / "known.parquet", x=halves, label=KNOWN["label"])
    fitted = qbench.fit(known, features="x", **QUICK)
    new = written(tmp_path / "new.parquet", x=pair.take([0] * 15 + [1] * 5))
    assert qbench.predict(fitted, new)["prevalence"].tolist() == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("kind", ["month", "quarter", "date", "zoned"])
def test_dates_of_each_type_give_their_period(tmp_path, model, kind):
    new = written(tmp_path / "new.parquet", a=NEW["a"], x=TYPES[kind][0].take([0, 1] * 10))
    assert qbench.predict(model, new, by="x:quarter")["group"][::2].tolist() == [
        "2025-Q1",
        "2025-Q2",
    ]


def test_periods_are_known_to_a_process_that_has_made_none(tmp_path):
    path = written(tmp_path / "months.parquet", x=TYPES["month"][0])
    program = (
        "import sys, pathlib; from qbench.files.tables import table_chunks;"
        "print(*next(table_chunks(pathlib.Path(sys.argv[1])))['x'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert printed.split() == ["2025-01", "2025-04"]


def test_minus_one_in_a_class_label_is_no_label(tmp_path):
    table = pa.table({"a": [*KNOWN["a"], *[5.0] * 20], "label": [0] * 30 + [1] * 30 + [-1] * 20})
    features = {"label": {"names": ["no", "yes"], "_type": "ClassLabel"}}
    declared = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(declared), tmp_path / "rows.parquet")
    with pytest.warns(QbenchWarning, match="20 of 80 rows have no label"):
        assert qbench.fit(tmp_path / "rows.parquet", features="a", **QUICK).classes_.tolist() == [
            0,
            1,
        ]
    assert qbench.fit(table, features="a", **QUICK).classes_.tolist() == [-1, 0, 1]


@pytest.fixture(params=["Table", "RecordBatch", "polars", "LazyFrame"])
def converted(request):
    if request.param in ("Table", "RecordBatch"):
        return lambda frame: getattr(pa, request.param).from_pandas(frame, preserve_index=False)
    polars = pytest.importorskip("polars")
    return (
        polars.from_pandas if request.param == "polars" else lambda f: polars.from_pandas(f).lazy()
    )


def test_commands_take_other_tables(converted, model):
    known, new = (converted(t) for t in (KNOWN, NEW.astype({"site": "category"})))
    fitted = qbench.fit(known, features="a", **QUICK)
    assert qbench.predict(fitted, new, by="site").equals(qbench.predict(model, NEW, by="site"))
    assert qbench.changes(fitted, new, by="site").equals(qbench.changes(model, NEW, by="site"))
    picks = qbench.pick(fitted, new, count=20).assign(label=["no"] * 5 + ["yes"] * 15)
    audited = qbench.predict(fitted, new, audit=converted(picks))
    assert audited["prevalence"].tolist() == pytest.approx([0.25, 0.75])


def test_benchmarks_take_other_tables(converted):
    flags = {"method": "prior", "out": None, "sample_size": 5, "features": "a"}
    results = qbench.run(dataset=converted(KNOWN), **flags)
    assert results["mae"].equals(qbench.run(dataset=KNOWN, **flags)["mae"])
    assert qbench.report(converted(results)).equals(qbench.report(results))


def test_a_quantifier_takes_other_tables(converted):
    fitted = qbench.quantifier(**QUICK).fit(converted(KNOWN[["a"]]), KNOWN["label"])
    assert fitted.predict(converted(NEW)) == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("names", [[*"pqr"], [7, 8, 9]])
def test_bags_and_their_shares_in_other_tables(converted, names):
    rows = KNOWN[["a"]].assign(bag=np.repeat(names, 20))
    shares = pd.DataFrame({"bag": names, "no": [1, 0.5, 0], "yes": [0, 0.5, 1]})
    plain = qbench.quantifier("meanmap")
    plain.fit_bags(rows[["a"]], rows["bag"], shares.set_index("bag"), intervals=False)
    other = qbench.quantifier("meanmap")
    other.fit_bags(
        converted(rows[["a"]]), pa.array(rows["bag"]), converted(shares), intervals=False
    )
    whole = qbench.fit(
        converted(rows), bag_column="bag", shares=converted(shares), method="meanmap"
    )
    assert other.predict(NEW) == pytest.approx(plain.predict(NEW))
    assert whole.predict(NEW) == pytest.approx(plain.predict(NEW))


def test_texts_in_a_polars_series_or_an_arrow_array():
    polars = pytest.importorskip("polars")
    fitted = qbench.quantifier("cc", "tfidf")
    fitted.fit(
        polars.Series([f"{word} day {n}" for n in range(15) for word in ("good", "bad")]),
        polars.Series(["calm", "angry"] * 15),
    )
    texts = ["bad day"] * 3 + ["good day"]
    for new in (polars.Series(texts), pa.array(texts), pa.chunked_array([texts])):
        assert fitted.predict(new) == pytest.approx([0.75, 0.25])


def test_labels_and_groups_in_arrow_arrays():
    fitted = qbench.quantifier(**QUICK)
    fitted.fit(KNOWN[["a"]].to_numpy(), pa.array(KNOWN["label"]), groups=pa.array([*"pqrst"] * 12))
    assert fitted.classes_.tolist() == ["no", "yes"]
    assert fitted.predict(NEW[["a"]].to_numpy()) == pytest.approx([0.6, 0.4])
