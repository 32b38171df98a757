"""Tables as terminal text, Markdown, HTML, LaTeX and CSV. Users' text stays text in each."""

import base64
import html
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, islice, zip_longest

import pandas as pd
from rich.text import Text

from qbench import __version__
from qbench.base.notices import listed
from qbench.reporting.table import (
    BEST,
    OWN,
    TIED,
    Markup,
    Table,
    folded,
    in_bold,
    lines_of,
    printable,
    width_of,
)

_WEB_PAGE_WIDTH = 135  # characters; a wider table is cut into several

# Styles are ANSI codes, which `printable` takes out of users' text.
_BOLD = "\x1b[1m"
_DIM = "\x1b[2m"
_PLAIN = "\x1b[0m"
_RIGHT = "  {gap}{text}"
_TERMINAL = Markup(
    str, "{text}{gap}", _RIGHT, _BOLD + _RIGHT + BEST + _PLAIN, "", _RIGHT, indent=""
)

# In characters, with room for bold and ±: of our own page, and of an article's text at 10 points.
_LATEX_WIDTH = 112
_ARTICLE_WIDTH = 60
_WIDEST_HEADING = 14
# In points: the text of LaTeX's article class, the space on each side of a column, and a digit of
# Computer Modern at each size.
_ARTICLE_POINTS = 345
_COLUMN_GAP = 2.5
_TYPE_SIZES = {"normalsize": 5.0, "small": 4.63, "footnotesize": 4.25, "scriptsize": 3.99}
_NARROW = " .,-fijl"
_WIDE = "mw±×%=<>&#ABCDEFGHKLMNOPQRTUVWXYZ"
_LATEX_HEIGHT = 55  # a tabular does not break, so rows past the page would be lost
_BETWEEN = "\n\\par\\medskip\\noindent\n"
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "±": r"$\pm$", "†": r"\dag{}"},
    **{"‡": r"\ddag{}", TIED: r"\S{}", "×": r"$\times$", "–": "--", "…": r"\dots{}"},
}
_PREAMBLE = r"""\documentclass{article}
\usepackage{booktabs}
\usepackage[margin=15mm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\tabcolsep}{4pt}
\begin{document}
\footnotesize"""


def terminal(tables: list[Table], width: int) -> Text:
    def wrapped(style: str, *texts: str) -> list[str]:
        lines = (textwrap.wrap(printable(text), width, break_on_hyphens=False) for text in texts)
        return [style + line + _PLAIN for line in chain.from_iterable(lines)]

    page = []
    for panel in (panel for table in tables for panel in table.panels(width)):
        spans, header, body = lines_of(panel.with_digits_in_line(), _TERMINAL)
        rule = "─" * (panel.name_width + width_of(panel.columns))
        page += [*wrapped(_BOLD, panel.title), *spans, *header, rule, *body]
        page += [*wrapped(_DIM, *panel.notes), ""]
        page += [*wrapped("", *panel.conclusion), ""] if panel.conclusion else []
    return Text("\n").join(Text.from_ansi(line.rstrip()) for line in page)


def _markdown_text(text: str) -> str:
    # An underscore between letters is never emphasis, and setting names are full of them.
    marked = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return html.escape(marked, quote=False)


_MARKDOWN = Markup(_markdown_text, "| {text} |", " {text} |", " **{text}** |")


def markdown(tables: list[Table], heading: str = "### ") -> str:
    blocks = []
    for table in (whole.panels(10**6)[0] for whole in tables):
        _, header, body = lines_of(table, _MARKDOWN)
        blocks += [heading + _MARKDOWN.text(table.title)] if heading else []
        blocks += ["\n".join([*header, "| --- |" + " ---: |" * len(table.columns), *body])]
        blocks += [_MARKDOWN.text(in_bold(" ".join(table.notes)))] if table.notes else []
        blocks += [_MARKDOWN.text(" ".join(table.conclusion))] if table.conclusion else []
    return "\n\n".join(blocks) + "\n"


def web_page(
    leaderboard: list[Table],
    protocols: Mapping[str, str],
    pictures: Mapping[str, bytes],
    details: list[Table],
) -> str:
    """One HTML file: the leaderboard, its protocols in words, PNG pictures, and further tables."""
    return from_template(
        "report.html",
        leaderboard=leaderboard,
        protocols=protocols,
        pictures=pictures,
        details=[panel for table in details for panel in table.panels(_WEB_PAGE_WIDTH)],
        best_mark=BEST,
        own_mark=OWN,
        version=__version__,
    )


def from_template(name: str, **values: object) -> str:
    """Fill a page of `templates/`. Every text is escaped, and loses its control characters."""
    import jinja2

    def as_printed(value: object) -> object:
        is_plain_text = isinstance(value, str) and not hasattr(value, "__html__")
        return printable(str(value)) if is_plain_text else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qbench.reporting"),
        autoescape=True,
        finalize=as_printed,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        base64=lambda content: base64.b64encode(content).decode(),
        formatted=format,
        in_bold=in_bold,
        listed=listed,
        quoted=repr,
    )
    return environment.get_template(name).render(values)


def spreadsheet_safe(frame: pd.DataFrame, header: bool = True) -> str:
    """CSV in which no text starts a formula."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        is_kept = not is_formula or re.fullmatch(r"[+-]\d+(\.\d+)?", str(value))
        return value if is_kept else f"'{value}"

    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: texts[name].map(inert) for name in texts})
    return safe.rename(columns=inert).to_csv(index=False, header=header, lineterminator="\n")


def _latex_text(text: str) -> str:
    # "-{}" only matters between two hyphens, which would become a dash.
    return re.sub(r"-\{\}(?!-)", "-", "".join(_LATEX.get(sign, sign) for sign in text))


_LATEX_MARKUP = Markup(
    _latex_text,
    name="{text}",
    entry=" & {text}",
    best=r" & \textbf{{{text}}}",
    tied=r" & {text}\rlap{{$^\S$}}",
    span=r" & \multicolumn{{{count}}}{{c}}{{{text}}}",
    end=r" \\",
    indent=r"\quad",
)


def document(tables: list[Table]) -> str:
    lines = [_PREAMBLE]
    for panel in (panel for table in tables for panel in table.panels(_LATEX_WIDTH)):
        for page in panel.pages(_LATEX_HEIGHT):
            lines += [rf"\subsection*{{{_LATEX_MARKUP.text(page.title)}}}" if page.title else ""]
            lines += [_tabular(page) + r"\par\smallskip", _notes(page), ""]
    return "\n".join([*lines, r"\end{document}", ""])


def one_tabular(tables: list[Table]) -> str:
    """The tables one under another, in the largest type that fits an article's text.

    A comment above says what a caption should.
    """
    count = 1 + max(len(table.columns) for table in tables)
    lines = [rf"\begin{{tabular}}{{@{{}}l{'r' * (count - 1)}@{{}}}}", r"\toprule"]
    for table in tables:
        _, header, body = lines_of(table, _LATEX_MARKUP)
        lines += [r"\midrule"] if table is not tables[0] else []
        lines += [*header, r"\midrule", *body]
    lines += [r"\bottomrule", r"\end{tabular}}"]
    # The columns of all the tables line up, so each is as wide as its widest part.
    digits = sum(map(max, zip_longest(*map(_widths_in_digits, tables), fillvalue=0.0)))
    room = _ARTICLE_POINTS - 2 * _COLUMN_GAP * (count - 1)
    fitting = (size for size, points in _TYPE_SIZES.items() if digits * points <= room)
    opening = rf"{{\{next(fitting, 'tiny')}\setlength{{\tabcolsep}}{{{_COLUMN_GAP}pt}}%"
    caption = f"% {_LATEX_MARKUP.text(tables[0].title)}. {_notes(tables[-1])}"
    return "\n".join([caption, opening, *lines, ""])


def _widths_in_digits(table: Table) -> list[float]:
    """About how wide each column is in Computer Modern, starting with the rows' names."""

    def width(text: str) -> float:
        signs = text.removesuffix(BEST)
        plain = sum(0.6 if s in _NARROW else 1.6 if s in _WIDE else 1 for s in signs)
        return plain * (1.15 if text.endswith(BEST) else 1)  # which is set in bold

    names = [line for row in table.rows for line in folded(row, table.name_width)]
    columns = ([*column.heading, *column.entries] for column in table.columns)
    return [max(map(width, texts)) for texts in ([table.corner, *names], *columns)]


def tabulars(tables: list[Table]) -> str:
    """With what a caption should say in a comment above each. A wide one is cut and stacked."""
    blocks = []
    for table in tables:
        headings = [folded(column.name, _WIDEST_HEADING) for column in table.columns]
        pairs = zip(table.columns, headings, strict=True)
        narrow = replace(table, columns=[replace(c, name=max(h, key=len)) for c, h in pairs])
        left = map(_stacked, headings)
        panels = [_tabular(p, islice(left, len(p.columns))) for p in narrow.panels(_ARTICLE_WIDTH)]
        blocks += [
            f"% {_LATEX_MARKUP.text(table.title)}. {_notes(table)}",
            _BETWEEN.join(panels),
            "",
        ]
    return "\n".join(blocks)


def _stacked(lines: list[str]) -> str:
    text = r"\\".join(_LATEX_MARKUP.text(line.strip()) for line in lines)
    return rf"\shortstack[r]{{{text}}}" if lines[1:] else text


def _notes(table: Table) -> str:
    return _LATEX_MARKUP.text(in_bold(" ".join([*table.notes, *table.conclusion])))


def _tabular(table: Table, headings: Iterable[str] | None = None) -> str:
    spans, header, body = lines_of(table, _LATEX_MARKUP)
    rules = ""
    start = 2  # LaTeX counts columns from 1, and the first holds the rows' names
    if headings is not None:
        header = [" & ".join([_LATEX_MARKUP.text(table.corner), *headings]) + _LATEX_MARKUP.end]
    for name, columns in table.groups():
        rules += rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}" if name else ""
        start += len(columns)
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule"]
    lines += [*spans, rules] if spans else []
    return "\n".join([*lines, *header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
