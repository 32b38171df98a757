"""What is too large is refused before it is read, and long cells cost no more than their size."""

import gzip

import clevercsv
import pandas as pd
import pytest

import qbench
from qbench import InputError
from qbench.files import text_files
from tests import internals


@pytest.mark.parametrize("name", ["rows.csv", "rows/part.csv", "rows/day=1/part.csv"])
def test_an_oversize_file_is_refused_unopened(tmp_path, monkeypatch, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**33 + 1)  # sparse, so it takes no room
    monkeypatch.setattr("qbench.files.tables.open_text", None)
    with pytest.raises(InputError, match="over the 8 GiB"):
        qbench.run("prior", tmp_path / name.split("/")[0], out=None)
    with pytest.raises(InputError, match="over the 8 GiB"):
        qbench.fit(tmp_path / name.split("/")[0])


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl", "rows.csv.gz"])
def test_an_endless_line_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text_files, "MAX_LINE_BYTES", 2**16)
    content = b"text\n" + b"a" * 2**18
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(InputError, match="a line over the limit"):
        qbench.fit(tmp_path / name)


def test_a_long_line_is_not_cut_inside_a_letter_to_guess_its_encoding(tmp_path):
    text = "語" * 200_000
    (tmp_path / "rows.csv").write_text(f"text\n{text}\n", "utf-8")
    assert internals.cells_in(tmp_path / "rows.csv")["text"].tolist() == [text]


def test_the_sniffer_sees_only_the_ends_of_long_cells(tmp_path, monkeypatch):
    seen = []
    detect = clevercsv.Detector.detect

    def watched(self, sample, **options):
        seen.append(len(sample))
        return detect(self, sample, **options)

    monkeypatch.setattr(clevercsv.Detector, "detect", watched)
    table = pd.DataFrame({"a": ["1,5", "2,5"], "note": "x" * 10_000})
    table.to_csv(tmp_path / "rows.csv", sep=";", index=False)
    assert internals.cells_in(tmp_path / "rows.csv").to_dict("list") == table.to_dict("list")
    assert seen[0] < 200


def test_a_first_cell_of_more_lines_than_are_sniffed(tmp_path):
    table = pd.DataFrame({"site": ["north", "south"], "text": "one line\n" * 5000})
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert internals.cells_in(tmp_path / "rows.csv").to_dict("list") == table.to_dict("list")
