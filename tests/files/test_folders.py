"""Folders as programs leave them: partitions, empty parts, sidecars and lock files."""

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.files.folders import files_under, tables_in
from tests import internals, toy
from tests.observed import trained_on

pytestmark = pytest.mark.usefixtures("own_registry")

KNOWN = pd.DataFrame({"a": np.r_[0:30, 100:130] / 10, "label": ["no"] * 30 + ["yes"] * 30})
NEW = pd.DataFrame(
    {"a": np.repeat([1.05, 11.05, 1.05, 11.05], [9, 1, 3, 7]), "site": ["a/b 1"] * 10 + ["07"] * 10}
)


@pytest.fixture(scope="module")
def model():
    return qbench.fit(KNOWN, features="a", method="cc", encoder="linear")


def shares(found):
    rows = found[found["class"] == "yes"]
    return {row.group: (row.n, round(row.prevalence, 6)) for row in rows.itertuples()}


def fill(folder, names, content="some words"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def test_a_partitioned_folder_is_one_table_to_predict_pick_and_audit(tmp_path, model):
    NEW.assign(year=2025).to_parquet(tmp_path, partition_cols=["year", "site"])
    NEW[["a"]][:0].to_parquet(tmp_path / "year=2025" / "site=07" / "empty.parquet")
    fill(tmp_path, ["_SUCCESS", "_common_metadata", "year=2025/.part.crc"], "")
    assert shares(qbench.predict(model, tmp_path, by="site")) == {
        "a/b 1": (10, 0.1),
        "07": (10, 0.7),
    }
    picks = qbench.pick(model, tmp_path, count=10, by="site")
    audited = qbench.predict(model, tmp_path, by="site", audit=picks.assign(label="yes"))
    assert shares(audited) == {"a/b 1": (10, 1), "07": (10, 1)}


def test_a_partition_with_no_value_is_a_missing_group(tmp_path, model):
    NEW.assign(site=["x"] * 10 + [None] * 10).to_parquet(tmp_path, partition_cols=["site"])
    with pytest.warns(QbenchWarning, match="10 of 20 rows have no 'site'"):
        found = qbench.predict(model, tmp_path, by="site")
    assert shares(found) == {"x": (10, 0.1), "(missing)": (10, 0.7)}


def test_the_labels_may_be_the_partitions(tmp_path):
    KNOWN.to_parquet(tmp_path, partition_cols=["label"])
    fitted = qbench.fit(tmp_path, features="a", method="cc", encoder="linear")
    assert fitted.predict(NEW) == pytest.approx([0.6, 0.4])
    assert np.bincount(internals.dataset(tmp_path, features=("a",)).train.labels).tolist() == [
        30,
        30,
    ]


def test_partitions_with_other_columns_are_refused(tmp_path, model):
    fill(tmp_path, ["day=1/part.csv"], "a,b\n1,2\n")
    fill(tmp_path, ["day=2/part.csv"], "a,c\n1,2\n")
    with pytest.raises(InputError, match="differ in the columns 'b', 'c'"):
        qbench.predict(model, tmp_path)


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_what_spark_and_office_leave_does_not_count(tmp_path, model, form):
    for number, part in enumerate([KNOWN[:0], KNOWN[:40], KNOWN[40:]]):
        getattr(part, f"to_{form}")(tmp_path / f"part-{number}.{form}", index=False)
    fill(tmp_path, ["_SUCCESS", f"part-3.{form}"], "")
    fill(tmp_path, ["_committed_1", "part-1.crc", "~$book.xlsx", ".~lock.a.csv#", "_temporary/0"])
    assert shares(qbench.predict(model, tmp_path)) == {tmp_path.name: (60, 0.5)}
    assert len(internals.dataset(tmp_path, features=("a",)).train.labels) == 60


def test_files_about_a_table_are_named_and_left_out(tmp_path, model):
    NEW.to_csv(tmp_path / "rows.csv", index=False)
    fill(tmp_path, ["README.md", "notes.txt", "rows.png"])
    fill(tmp_path, ["export.json", "rows.json"], '{"exported": "today"}')
    with pytest.warns(QbenchWarning, match="not 'README.md', 'export.json', 'notes.txt'"):
        assert shares(qbench.predict(model, tmp_path)) == {tmp_path.name: (20, 0.4)}


def test_json_with_the_same_columns_is_data(tmp_path):
    NEW[:12].to_csv(tmp_path / "1.csv", index=False)
    NEW[12:].to_json(tmp_path / "2.json", orient="records")
    assert trained_on(KNOWN, features="a").documents_in(tmp_path)[:, 0].tolist() == [*NEW["a"]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("june.txt", "has the columns of may.csv"),
        ("later/june.csv", "has the columns of may.csv"),
        ("june.xls", "may hold more rows"),
        ("_delta_log/0.json", "Delta"),
    ],
)
def test_rows_are_never_left_out_of_a_folder(tmp_path, model, name, message):
    fill(tmp_path, ["may.csv", name], NEW.to_csv(index=False))
    with pytest.raises(InputError, match=message):
        qbench.predict(model, tmp_path)


IMAGES = ["1.png", "2.JPG", "_DSC3.jpg", "more/4.heic"]
TEXTS = ["1.txt", "2.txt", "3", "notes.txt"]


@pytest.mark.parametrize(
    ("documents", "others"),
    [
        (IMAGES, ["notes.txt", "README", "metadata.csv", "Thumbs.db", "clip.mp4"]),
        (IMAGES, ["1.json", "2.JPG.json", "_DSC3.json", "1.xmp", "2.xmp", "1.txt", "_DSC3.nef"]),
        (["1.png"], ["1.json"]),
        (TEXTS, ["README.md", "LICENSE", "info.json", "cover.png", "1.txt~", "~$2.txt"]),
        (["1.txt", "2.txt"], ["1.json", "2.json"]),
        (["1.xml", "2.xml"], ["README.txt"]),
    ],
)
def test_only_documents_count(tmp_path, documents, others):
    fill(tmp_path, [*documents, *others])
    assert tables_in(tmp_path) == []
    assert files_under(tmp_path) == [tmp_path / name for name in documents]


def test_an_image_is_known_without_its_suffix(tmp_path):
    fill(tmp_path, ["1.png", "2.png"])
    (tmp_path / "download").write_bytes(b"\x89PNG\r\n")
    assert len(files_under(tmp_path)) == 3


def test_many_images_and_many_texts_together_are_refused(tmp_path):
    fill(tmp_path, [name for n in range(8) for name in (f"photo{n}.png", f"letter{n}.txt")])
    with pytest.raises(InputError, match="8 images and 8 other files"):
        trained_on(toy.table([3, 3])).documents_in(tmp_path)


def test_a_folder_per_class_trains_and_predicts_on_its_documents_alone(tmp_path):
    for number in range(12):
        fill(tmp_path, [f"calm/{number}.txt"], f"a good day {number}")
        fill(tmp_path, [f"angry/{number}.txt"], f"a bad day {number}")
    fill(tmp_path, ["calm/README.md", "calm/metadata.json"])
    fill(tmp_path, ["calm/empty.txt"], "")
    with pytest.warns(QbenchWarning, match="Only the texts .* and not 'calm/README.md'"):
        assert np.bincount(internals.dataset(tmp_path).train.labels).tolist() == [12, 12]
        fitted = qbench.fit(tmp_path, method="cc", encoder="tfidf")
    with pytest.warns(QbenchWarning, match="'empty.txt', 'metadata.json'"):
        assert qbench.predict(fitted, tmp_path / "calm")["n"].tolist() == [12, 12]
