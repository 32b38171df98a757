"""Workbooks are read as a spreadsheet program shows them, and written so that one opens them."""

import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook

import qbench
from qbench import InputError, QbenchWarning
from tests import internals


@pytest.fixture
def saved(tmp_path):
    def save(rows, *merges):
        book = Workbook()
        for row in rows:
            book.active.append(row)
        for merge in merges:
            book.active.merge_cells(merge)
        book.save(tmp_path / "rows.xlsx")
        return tmp_path / "rows.xlsx"

    return save


@pytest.fixture(scope="module")
def model():
    rows = pd.DataFrame({"a": np.r_[0:30, 100:130] / 10, "label": ["no"] * 30 + ["yes"] * 30})
    return qbench.fit(rows, features="a", method="cc", encoder="linear")


def read(path):
    return internals.cells_in(path).to_dict("list")


def rewrite(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    parts[part] = change(parts.get(part, ""))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


SHEET = "xl/worksheets/sheet1.xml"


def test_a_merged_group_holds_for_all_its_rows(saved, model):
    values = [1] * 9 + [11] + [1] * 3 + [11] * 7
    rows = [["site", "a"], *zip(["north"] * 10 + ["south"] * 10, values, strict=True)]
    found = qbench.predict(model, saved(rows, "A2:A11", "A12:A21"), by="site")
    found = found[found["class"] == "yes"]
    assert found["group"].tolist() == ["north", "south"]
    assert found["n"].tolist() == [10, 10]
    assert found["prevalence"].tolist() == pytest.approx([0.1, 0.7])


DATA = [["n", 1, 2, "x"], ["s", 3, 4, "y"], ["e", 5, 6, "x"]]
CLEAN = {"site": [*"nse"], "a": [*"135"], "b": [*"246"], "label": [*"xyx"]}


@pytest.mark.parametrize(
    ("top", "merges"),
    [
        ([["Survey of May"], [*CLEAN]], ["A1:D1"]),
        ([["site", "Sizes", None, "label"], [None, "a", "b"]], ["B1:C1", "A1:A2", "D1:D2"]),
        ([["site", "Sizes", None, "label"], [None, "a", "b"]], ["B1:C1"]),
        ([["Place", None, "Outcome"], [*CLEAN]], ["A1:B1", "C1:D1"]),
        ([[None, "Sizes"], [*CLEAN]], ["B1:C1"]),
        ([[*CLEAN], []], ["A1:A2", "B1:B2", "C1:C2", "D1:D2"]),
    ],
    ids=["title", "two rows", "not merged down", "headings", "one heading", "tall"],
)
def test_merged_headers(saved, top, merges):
    assert read(saved([*top, *DATA], *merges)) == CLEAN


def test_a_name_under_two_headings_takes_its_heading(saved):
    rows = [["May", None, "June"], ["a", "b", "a", "b"], [1, 2, 3, 4]]
    assert list(read(saved(rows, "A1:B1", "C1:D1"))) == ["May a", "May b", "June a", "June b"]


def test_cells_merged_across_fill_named_columns_only(saved):
    rows = [["text", None, "a", "b"], ["fine", None, 1], ["dull", None, 2, 3]]
    assert read(saved(rows, "A1:B1", "A2:B2", "A3:B3", "C2:D2")) == {
        "text": ["fine", "dull"],
        "unnamed 2": ["", ""],
        "a": ["1", "2"],
        "b": ["1", "3"],
    }


def test_a_record_that_is_two_rows_tall_counts_once(saved):
    rows = [["a", "b"], [1, 2], [], [3, 4]]
    assert read(saved(rows, "A2:A3", "B2:B3")) == {"a": ["1", "3"], "b": ["2", "4"]}


def test_a_line_across_the_table_is_no_row(saved):
    with pytest.warns(QbenchWarning, match="left out: 'Source: our survey'"):
        assert read(saved([[*CLEAN], *DATA, ["Source: our survey"]], "A5:D5")) == CLEAN


def test_escapes_are_read_as_their_characters(saved):
    written = ["one_x000D_\ntwo", "_x005F_x000D_", "_xD83D__xDE00_"]
    meant = {"text": ["one\r\ntwo", "_x000D_", "😀"]}
    path = saved([["text"], *([text] for text in written)])
    assert read(path) == meant
    # Excel keeps texts in a part of their own.
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    strings = "".join(f"<si><t>{text}</t></si>" for text in ["text", *written])
    cells = "".join(f'<row><c t="s"><v>{number}</v></c></row>' for number in range(4))
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    rewrite(path, "xl/sharedStrings.xml", lambda _: f'<sst xmlns="{space}">{strings}</sst>')
    rewrite(path, "[Content_Types].xml", lambda types: types.replace("</Types>", entry))
    rewrite(path, SHEET, lambda xml: re.sub("(?s)<row.*</row>", cells, xml))
    assert read(path) == meant


def with_results(path, result):
    rewrite(path, SHEET, lambda xml: re.sub(r"<v ?/>|<v></v>", f"<v>{result}</v>", xml))


@pytest.mark.parametrize("placeholder", ["", "0"])
def test_formulas_with_no_value_are_refused_where_they_are_used(saved, model, placeholder):
    path = saved([["mm", "a"], [10, 1], [110, "=A3/10"]])
    with_results(path, placeholder)
    with pytest.raises(InputError, match="'a' holds formulas with no stored value, as in cell B3"):
        qbench.predict(model, path)


def test_formulas_that_were_computed_are_values(saved):
    path = saved([["mm", "a"], [110, "=A2/10"]])
    with_results(path, "11")
    assert read(path)["a"] == ["11"]
    path = saved([["mm", "a"], [0, "=A2/10"]])
    with_results(path, "0")
    rewrite(path, "xl/workbook.xml", lambda xml: xml.replace('fullCalcOnLoad="1"', ""))
    assert read(path)["a"] == ["0"]


def test_unused_formulas_do_not_block_a_file(saved, model):
    path = saved([["a", "label"], *([value, "=1+1"] for value in [1, 1, 1, 11])])
    with pytest.warns(QbenchWarning, match="'label' holds formulas"):
        assert qbench.predict(model, path)["prevalence"].tolist() == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("part", "change"),
    [
        (SHEET, lambda xml: xml[: len(xml) // 2]),
        (SHEET, lambda xml: xml.replace("<v>3</v>", "<v>three</v>")),
        (SHEET, lambda xml: xml.replace('t="n"', 't="s"').replace("<v>3<", "<v>99<")),
        (SHEET, lambda xml: xml.replace("<v>3", "<v>\uffff")),
        (SHEET, lambda xml: xml.replace('<row r="4"', '<row r="4000000000"')),
        ("xl/workbook.xml", lambda xml: "<a"),
        ("xl/styles.xml", lambda xml: xml.replace('val="11"', 'val="big"')),
        ("[Content_Types].xml", lambda xml: "<Types/>"),
    ],
)
def test_a_damaged_workbook_is_refused(saved, model, part, change):
    path = saved([[*CLEAN], *DATA])
    rewrite(path, part, change)
    with pytest.raises(InputError, match=r"damaged.*save it again"):
        qbench.predict(model, path)


def test_sheets_with_the_same_columns_are_refused_until_all_but_one_are_hidden(saved):
    book = load_workbook(path := saved([[*CLEAN], *DATA]))
    copy = book.copy_worksheet(book.active)
    book.save(path)
    with pytest.raises(InputError, match="same columns on the sheets 'Sheet', 'Sheet Copy'"):
        read(path)
    copy.sheet_state = "hidden"
    book.save(path)
    assert read(path) == CLEAN


def test_picks_of_any_text_are_a_valid_workbook_that_an_audit_reads(tmp_path):
    known = pd.DataFrame(
        {
            "text": [f"{word} day {n}" for n in range(15) for word in ("good", "bad")],
            "label": ["calm", "angry"] * 15,
        }
    )
    model = qbench.fit(known, method="cc", encoder="tfidf")
    odd = ["\uffff", "\ufffe", "\x00\x0b", "\r", "_x000D_", "_x0041\x01", "<&>", "😀" * 20_000]
    new = pd.DataFrame({"text": [f"bad {mark} day" for mark in odd], "note\uffff": "=1"})
    qbench.pick(model, new, count=8, output=(path := tmp_path / "picks.xlsx"))
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            ElementTree.fromstring(archive.read(name))
    cut = "bad " + "😀" * 16_381
    assert sorted(read(path)["text"]) == sorted([*new["text"][:-1], cut])
    picks = internals.cells_in(path).assign(label=["calm"] * 2 + ["angry"] * 6)
    audited = qbench.predict(model, new, audit=picks).set_index("class")
    assert audited.loc["calm", "prevalence"] == pytest.approx(0.25)


@pytest.mark.parametrize(("column", "name"), [(1, "b"), (2, "label")])
def test_training_refuses_formulas_with_no_value_unless_they_are_ignored(saved, column, name):
    rows = [[n % 7 + n % 2, n % 5, "xy"[n % 2]] for n in range(40)]
    rows[3][column] = "=A1"
    path = saved([["a", "b", "label"], *rows])
    with pytest.raises(InputError, match=f"'{name}' holds formulas with no stored value"):
        qbench.fit(path, method="cc", encoder="linear")
    if name == "b":
        assert len(qbench.fit(path, ignore="b", method="cc", encoder="linear").classes_) == 2
