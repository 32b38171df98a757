"""Tables with more than data in them, odd separators and other code pages."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qbench
from qbench import InputError, QbenchWarning
from tests import internals
from tests.observed import trained_on

pytestmark = [
    pytest.mark.filterwarnings("error::qbench.QbenchWarning"),
    pytest.mark.usefixtures("own_registry"),
]


@pytest.fixture
def read(tmp_path):
    def lines_of(*lines, name="rows.csv", saved_as="utf-8", encoding=None):
        (tmp_path / name).write_text("\n".join(lines) + "\n", saved_as)
        return internals.cells_in(tmp_path / name, encoding)

    return lines_of


SALES = ["shop,size,sales", *(f"s{n},{n % 4}.5,{n + 10}" for n in range(15))]


@pytest.mark.parametrize("total", ["Total,,255", "Grand total:,28.5,255", ",SUM,255", "合計,,255"])
def test_a_total_is_left_out(read, total):
    with pytest.warns(QbenchWarning, match="data row 16 is a total"):
        assert read(*SALES, total).equals(read(*SALES))


def test_several_totals_are_refused_by_row(read):
    with pytest.raises(InputError, match="data row 17 is one of several totals"):
        read(*SALES[:4], "Subtotal,,33", *SALES[4:], "Total,,255")


def test_a_row_that_is_only_called_total_stays(read):
    assert len(read(*SALES, "Total,2.5,26")) == 16


@pytest.mark.parametrize(
    "more",
    [
        ["Your shop,How large is it?,What did it sell?"],
        [",m²,EUR"],
        ["Shop 1,Size 1,Sales 1", ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(3))],
        [",Open-Ended Response,"],
    ],
    ids=["questions", "units", "Qualtrics", "SurveyMonkey"],
)
def test_further_rows_of_a_header_are_no_data(read, more):
    with pytest.warns(QbenchWarning, match=f"header takes {len(more) + 1} rows"):
        assert read(SALES[0], *more, *SALES[1:]).equals(read(*SALES))


@pytest.mark.parametrize("first", ["s99,NA,NA", "new,1,2", ",,unknown"])
def test_a_first_row_with_gaps_is_data(read, first):
    assert len(read(SALES[0], first, *SALES[1:])) == 16


@pytest.mark.parametrize("title", [[], ["Spring survey"]])
@pytest.mark.parametrize("mark", ";|\t")
def test_commas_in_every_text_are_not_the_separator(read, mark, title):
    texts = [f"well, well, well, order {n} came" for n in range(30)]
    table = read(*title, f"text{mark}site", *(f"{text}{mark}north" for text in texts))
    assert table.to_dict("list") == {"text": texts, "site": ["north"] * 30}


@pytest.mark.parametrize(
    "letter", ["Dear all,\nit broke,\ntwice,\nsadly.\nYours, me", "Me\nElm St, 5\nTown, A\nB, C"]
)
def test_line_breaks_in_quotes_are_valid(read, letter):
    assert read("id,text", "1,fine", f'2,"{letter}"', "3,good")["text"][2] == letter


def test_two_columns_of_one_name_in_parquet(tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], names=["a", "b", "b"]), tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="more than one column called 'b'"):
        qbench.fit(tmp_path / "rows.parquet")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("rows.jsonl", [r'{"text": "so good \ud83d"}', r'{"text": "bad"}']),
        ("rows.csv", ["text", "\x1b[1;32mso good\x1b[0m", "\x1b[31mbad\x1b[m"]),
    ],
)
def test_half_an_emoji_and_colour_codes_are_dropped(tmp_path, name, lines):
    (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    known = pd.DataFrame({"text": ["so good", "bad"] * 3, "label": ["a", "b"] * 3})
    assert trained_on(known).documents_in(tmp_path / name).tolist() == [
        "so good",
        "bad",
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("這個商品非常好，我們很滿意", "big5"),
        ("とても良い商品でした。また買います", "euc-jp"),
        ("посылка пришла вовремя, спасибо", "cp1251"),
        ("przesyłka spóźniona, ale świetna obsługa", "cp1250"),
        ("Schöne Grüße aus München", "cp1252"),
    ],
)
def test_a_code_page_is_found_far_down_a_file_and_shown(read, text, encoding):
    with pytest.warns(QbenchWarning, match=f"Is '{text}' right\\? If not, give --encoding"):
        table = read("text", *["the parcel came in time " * 50] * 300, text, saved_as=encoding)
    assert table["text"].iloc[-1] == text


def test_kanji_alone_can_pass_for_chinese_so_the_guess_is_questioned(read):
    lines = "text", "配送 遅延 返品", "品質 良好"
    with pytest.warns(QbenchWarning, match="right\\? If not, give --encoding"):
        read(*lines, saved_as="euc-jp")
    assert tuple(read(*lines, saved_as="euc-jp", encoding="euc-jp")["text"]) == lines[1:]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_needs_no_question(read, encoding):
    texts = ["plain", "上海 很好", "fine", "café 😀"]
    assert (
        read("text,site", *(f"{t},a" for t in texts), saved_as=encoding)["text"].tolist() == texts
    )
