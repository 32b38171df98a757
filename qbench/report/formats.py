"""Tables as terminal text, Markdown, LaTeX and HTML. Users' text stays text in each."""

import base64
import html
import io
import re
import textwrap
from collections.abc import Mapping

import pandas as pd
from rich.cells import cell_len
from rich.text import Text

from qbench.report.table import BEST, Table, column_widths

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 76rem; padding: 0 1rem }
html { color: #1c1c1c; background: #fff }
h2 { font-size: 1.1rem; margin: 2.2rem 0 .5rem }
div { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid #333 }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap }
td { font-variant-numeric: tabular-nums }
thead th { border-bottom: 1px solid #888 }
th[colspan] { text-align: center; border-inline: .6rem solid #fff }
tbody th, th.corner { text-align: left }
tbody th { font-weight: normal }
tbody tr:nth-child(even) { background: #f3f4f6 }
p { color: #555; font-size: .88rem; margin: .3rem 0 }
img { max-width: 100% }
"""


def printable(text: str) -> str:
    """On one line, and without the control characters that could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def folded(name: str, width: int) -> list[str]:
    lines = textwrap.wrap(printable(name), width, subsequent_indent=" ", break_on_hyphens=False)
    return lines or [""]


def terminal(tables: list[Table], width: int) -> Text:
    page = Text()
    for panel in (panel for table in tables for panel in table.panels(width)):
        groups = [(name, column_widths(columns)) for name, columns in panel.groups()]
        widths, first = [w for _, own in groups for w in own], panel.name_width
        page.append("\n" if page else "")
        for line in textwrap.wrap(printable(panel.title), width):
            page.append(line + "\n", "bold")
        if any(name for name, _ in groups):
            spans = (f"  {_padded(name, sum(own) + 2 * len(own) - 2)}" for name, own in groups)
            page.append(" " * first + "".join(spans) + "\n")
        header = [(panel.corner, [column.name for column in panel.columns])]
        body = [
            (row, [column.entries[i] for column in panel.columns])
            for i, row in enumerate(panel.rows)
        ]
        for number, (name, entries) in enumerate(header + body):
            *above, last = folded(name, first)
            page.append(
                "".join(line + "\n" for line in above) + last + " " * (first - cell_len(last))
            )
            for entry, own in zip(entries, widths, strict=True):
                page.append(
                    "  " + _padded(entry, own), "bold" if number and entry.endswith(BEST) else ""
                )
            page.append(
                "\n" if number else "\n" + "─" * (first + sum(widths) + 2 * len(widths)) + "\n"
            )
        for line in (
            line for note in panel.notes for line in textwrap.wrap(printable(note), width)
        ):
            page.append(line + "\n", "dim")
    return page


def _padded(text: str, width: int) -> str:
    text = printable(text)
    return " " * (width - cell_len(text)) + text


def markdown(tables: list[Table], heading: str = "### ") -> str:
    def escaped(text: str) -> str:
        # An underscore between letters is never emphasis, and setting names are full of them.
        marked = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
        return html.escape(marked, quote=False)

    def entry(text: str) -> str:
        return f"**{escaped(text[:-1])}**" if text.endswith(BEST) else escaped(text)

    blocks = []
    for table in (whole.panels(10**6)[0] for whole in tables):
        names = [f"{column.group} {column.name}".strip() for column in table.columns]
        lines = [list(map(escaped, [table.corner, *names])), ["---"] + ["---:"] * len(names)]
        lines += [
            [escaped(row), *(entry(c.entries[i]) for c in table.columns)]
            for i, row in enumerate(table.rows)
        ]
        blocks += [heading + escaped(table.title)] if heading else []
        blocks += ["\n".join(f"| {' | '.join(line)} |" for line in lines)]
        blocks += [escaped(in_bold(" ".join(table.notes)))] if table.notes else []
    return "\n\n".join(blocks) + "\n"


def web_page(tables: list[Table], pictures: Mapping[str, bytes]) -> str:
    """One file, with its plots inside."""
    escaped = html.escape

    def entry(text: str) -> str:
        return (
            f"<td><b>{escaped(text[:-1])}</b></td>"
            if text.endswith(BEST)
            else f"<td>{escaped(text)}</td>"
        )

    parts = ['<!doctype html><html lang="en"><meta charset="utf-8"><title>qbench report</title>']
    parts += ['<meta name="viewport" content="width=device-width">', f"<style>{_STYLE}</style>"]
    parts += ["<h1>qbench report</h1>"]
    for panel in (panel for table in tables for panel in table.panels(135)):
        parts += [
            f"<h2>{escaped(panel.title)}</h2>" if panel.title else "<br>",
            "<div><table><thead>",
        ]
        if any(column.group for column in panel.columns):
            spans = (
                f'<th colspan="{len(own)}">{escaped(name)}</th>' for name, own in panel.groups()
            )
            parts += [f"<tr><td></td>{''.join(spans)}</tr>"]
        names = "".join(f"<th>{escaped(column.name)}</th>" for column in panel.columns)
        parts += [f'<tr><th class="corner">{escaped(panel.corner)}</th>{names}</tr></thead><tbody>']
        for i, row in enumerate(panel.rows):
            entries = "".join(entry(column.entries[i]) for column in panel.columns)
            parts += [f"<tr><th>{escaped(row)}</th>{entries}</tr>"]
        parts += [
            "</tbody></table></div>",
            *(f"<p>{escaped(in_bold(note))}</p>" for note in panel.notes),
        ]
    for title, png in pictures.items():
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        parts += [f'<h2>{escaped(title)}</h2><img alt="{escaped(title)}" src="{source}">']
    return "\n".join([*parts, "</html>", ""])


def in_bold(note: str) -> str:
    return note.replace(f"{BEST} best;", "Bold: best;")


def spreadsheet_safe(frame: pd.DataFrame, header: bool = True) -> str:
    """CSV in which no text starts a formula."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return (
            f"'{value}"
            if is_formula and not re.fullmatch(r"[+-]\d+(\.\d+)?", str(value))
            else value
        )

    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: texts[name].map(inert) for name in texts})
    return safe.rename(columns=inert).to_csv(index=False, header=header, lineterminator="\n")


def workbook(frame: pd.DataFrame) -> bytes:
    """An xlsx file whose texts are typed as text, so that none is a formula or loses its zeros."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    sheet = (book := Workbook()).active
    for row in [frame.columns, *frame.itertuples(index=False)]:
        sheet.append([ILLEGAL_CHARACTERS_RE.sub("", v) if isinstance(v, str) else v for v in row])
    for cell in (cell for row in sheet.iter_rows() for cell in row if isinstance(cell.value, str)):
        cell.data_type, cell.number_format = "s", "@"
    book.save(content := io.BytesIO())
    return content.getvalue()
