"""Tables as LaTeX with booktabs: a whole document, or tabulars to \\input."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from qbench.reporting.rendering import Markup, in_bold, lines_of
from qbench.reporting.table import TIED, Table, folded

# In characters, with room for bold and ±: of our own page, and of an article's text at 10 points.
_LATEX_WIDTH, _ARTICLE_WIDTH, _WIDEST_HEADING = 112, 60, 14
_LATEX_HEIGHT = 55  # a tabular does not break, so rows past the page would be lost
_BETWEEN = "\n\\par\\medskip\\noindent\n"
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "±": r"$\pm$", "†": r"\dag{}"},
    **{"‡": r"\ddag{}", TIED: r"\S{}"},
}
_PREAMBLE = r"""\documentclass{article}
\usepackage{booktabs}
\usepackage[margin=15mm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\tabcolsep}{4pt}
\begin{document}
\footnotesize"""


def _escaped(text: str) -> str:
    # "-{}" only matters between two hyphens, which would become a dash.
    return re.sub(r"-\{\}(?!-)", "-", "".join(_LATEX.get(sign, sign) for sign in text))


_MARKUP = Markup(
    _escaped,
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
            lines += [rf"\subsection*{{{_MARKUP.text(page.title)}}}" if page.title else ""]
            lines += [_tabular(page) + r"\par\smallskip", _notes(page), ""]
    return "\n".join([*lines, r"\end{document}", ""])


def tabulars(tables: list[Table]) -> str:
    """With what a caption should say in a comment above each. A wide one is cut and stacked."""
    blocks = []
    for table in tables:
        headings = [folded(column.name, _WIDEST_HEADING) for column in table.columns]
        pairs = zip(table.columns, headings, strict=True)
        narrow = replace(table, columns=[replace(c, name=max(h, key=len)) for c, h in pairs])
        left = map(_stacked, headings)
        panels = [_tabular(p, islice(left, len(p.columns))) for p in narrow.panels(_ARTICLE_WIDTH)]
        blocks += [f"% {_MARKUP.text(table.title)}. {_notes(table)}", _BETWEEN.join(panels), ""]
    return "\n".join(blocks)


def _stacked(lines: list[str]) -> str:
    text = r"\\".join(_MARKUP.text(line.strip()) for line in lines)
    return rf"\shortstack[r]{{{text}}}" if lines[1:] else text


def _notes(table: Table) -> str:
    return _MARKUP.text(in_bold(" ".join(table.notes)))


def _tabular(table: Table, headings: Iterable[str] | None = None) -> str:
    (spans, header, body), rules, start = lines_of(table, _MARKUP), "", 2
    if headings is not None:
        header = [" & ".join([_MARKUP.text(table.corner), *headings]) + _MARKUP.end]
    for name, columns in table.groups():
        rules += rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}" if name else ""
        start += len(columns)
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule"]
    lines += [*spans, rules] if spans else []
    return "\n".join([*lines, *header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
