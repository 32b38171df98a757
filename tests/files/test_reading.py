"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from qbench import InputError, QbenchWarning
from qbench.files.shares import read_shares
from tests import internals
from tests.observed import periods_of, trained_on

pytestmark = pytest.mark.usefixtures("own_registry")

TEXTS = [
    "très bien, merci",
    'a "fine"\nfilm',
    "so dull; sorry",
    "NA",
    "déjà vu, ça va bien à présent",
    "not good at all",
]
TABLE = pd.DataFrame({"id": range(6), "text": TEXTS, "label": ["NA", "None"] * 3})
CSV = TABLE.to_csv(index=False)
NUMBERS = np.array([[1.5, 0], [0.25, 3], [2, 1.125], [4, -1], [0.5, 2], [3, 0.75]])

SAVED = {
    "clean.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.txt": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows.csv": TABLE.to_csv(index=False, sep=";", lineterminator="\r\n").encode("cp1252"),
    "title.csv": b"Survey of 2024\n\n" + CSV.encode(),
    "padded-title.csv": b"Survey,,\n,,\n" + CSV.encode() + b",,\n\n",
    "fenced.csv": b"```csv\n" + CSV.encode() + b"```\n",
    "declared.csv": b"sep=|\n" + TABLE.to_csv(index=False, sep="|").encode(),
    "shouting.csv": CSV.replace("id,text,label", "ID, Text ,LABEL").encode(),
    "index.csv": TABLE.to_csv().encode(),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True).encode(),
    "array.json": TABLE.to_json(orient="records").encode(),
    "table.parquet": TABLE.to_parquet(),
}


def assert_is_the_table(training):
    assert training.documents.tolist() == TEXTS
    assert [training.classes[label] for label in training.labels] == TABLE["label"].tolist()


def loaded(tmp_path, content, name="own.csv", **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return trained_on(tmp_path / name, **columns)


@pytest.mark.parametrize("name", SAVED)
def test_every_saved_form_reads_alike(tmp_path, name):
    assert_is_the_table(loaded(tmp_path, SAVED[name], name))


def test_a_workbook_with_empty_rows_above_the_header(tmp_path):
    TABLE.to_excel(tmp_path / "own.xlsx", index=False, startrow=2, startcol=1)
    assert_is_the_table(trained_on(tmp_path / "own.xlsx"))


def test_a_sheet_of_notes_before_the_data_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "own.xlsx") as book:
        pd.DataFrame({"Exported on Monday": []}).to_excel(book, sheet_name="notes", index=False)
        TABLE.to_excel(book, sheet_name="data", index=False)
    with pytest.warns(QbenchWarning, match="only 'data' is read"):
        assert_is_the_table(trained_on(tmp_path / "own.xlsx"))


@pytest.mark.parametrize("extra", [("", ""), ("remarks", "checked")])
def test_a_table_of_shares_may_have_an_empty_or_a_wordy_column(tmp_path, extra):
    (tmp_path / "shares.csv").write_text("ward,yes,no,{}\nNorth,0.25,0.75,{}\n".format(*extra))
    shares = read_shares(tmp_path / "shares.csv", "ward")
    assert shares.to_dict("index") == {"North": {"yes": 0.25, "no": 0.75}}


def test_a_folder_per_class(tmp_path):
    for number, text, label in TABLE.itertuples(index=False):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(text, encoding="utf-8")
        (tmp_path / label / ".DS_Store").write_bytes(b"\0")
    training = trained_on(tmp_path)
    assert sorted(training.documents) == sorted(TEXTS) and training.classes == ("NA", "None")


@pytest.mark.parametrize("name", ["comma.csv", "own.npz", "own.mat", "own.libsvm"])
def test_numbers_in_every_format(tmp_path, name):
    from sklearn.datasets import dump_svmlight_file

    path, labels = tmp_path / name, [1, 2] * 3
    table = pd.DataFrame(NUMBERS, columns=["a", "b"]).assign(label=labels)
    {
        ".csv": lambda: table.to_csv(path, sep=";", decimal=",", index=False),
        ".npz": lambda: np.savez(path, X=NUMBERS, y=labels),
        ".mat": lambda: savemat(path, {"X": sparse.csr_matrix(NUMBERS), "Y": labels}),
        ".libsvm": lambda: dump_svmlight_file(NUMBERS, labels, str(path), zero_based=False),
    }[path.suffix]()
    training = trained_on(path)
    assert (training.documents == NUMBERS).all() and training.classes == ("1", "2")


def test_labels_are_merged_and_missing_ones_counted(tmp_path):
    with pytest.warns(QbenchWarning) as said:
        training = loaded(tmp_path, "text,label\na,Yes\nb,yes \nc,Yes\nd,no\ne,\nf,no\ng,no\n")
    assert training.classes == ("no", "Yes") and len(training.labels) == 6
    assert "merged" in str(said[0].message) and "1 of 7 rows" in str(said[1].message)


def test_test_labels_are_matched_by_name(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\nx,a\ny,b\nz,c\n")
    (tmp_path / "test.csv").write_text("label,text\nc,x\nB,y\n")
    assert internals.dataset(tmp_path).test.labels.tolist() == [2, 1]
    (tmp_path / "test.csv").write_text("text,label\nx,stranger\n")
    with pytest.raises(InputError, match="'stranger'"):
        internals.dataset(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("text,label\n", "no rows"),
        ("text,label\nfine,a\ndull,a\n", "Two or more classes"),
        ("text,label\none, two,a\nthree,b\nfour,b\nfive,a\n", "row 1: 3 cells"),
        ('text,label\n"open,a\nthree,b\n', "closing"),
        ("review,comment,label\na b,c d,x\ne f,g h,y\n", "--text-column"),
        ("text,class,topic\na b,c,x\ne f,g,y\n", "--label-column"),
        ("text,label\n" + "".join(f"a b,{i}\n" for i in range(900)), "--label-column"),
        ("a,b,label\n1,2,x\n3,many,y\n4,5,y\n", "row 2, column 'b'"),
        ("a;label\n1,234;x\n2,500;y\n", "decimals or thousands"),
        (b"\x00\x01\x02\x00\x00\xff" * 50, "not a text file"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, content)


def test_an_unknown_column_gets_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match="Nearest: 'text'"):
        loaded(tmp_path, CSV, text_column="txet")


@pytest.mark.parametrize(
    "written",
    ["2024-03-31", "2024-03-31T23:59:00Z", "31/03/2024", "3/31/24", "31.3.2024", "31 Mar 2024"],
)
def test_dates(written):
    assert periods_of([written], "day") == ["2024-03-31"]


def test_an_ambiguous_date_needs_a_flag():
    with pytest.raises(InputError, match="--day-first"):
        periods_of(["01/02/2024"], "month")
    assert periods_of(["01/02/2024"], "month", day_first=True) == ["2024-02"]
