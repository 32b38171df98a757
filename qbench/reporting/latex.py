"""Tables as LaTeX with booktabs: a whole document, or tabulars to \\input."""

import re

from qbench.reporting.rendering import Markup, in_bold, lines_of
from qbench.reporting.table import TIED, Table

_LATEX_WIDTH = 125
_LATEX_HEIGHT = 55  # a tabular does not break, so rows past the page would be lost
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
)


def document(tables: list[Table]) -> str:
    lines, folding = [_PREAMBLE], _MARKUP._replace(indent=r"\quad")
    for panel in (panel for table in tables for panel in table.panels(_LATEX_WIDTH)):
        for page in panel.pages(_LATEX_HEIGHT):
            lines += [rf"\subsection*{{{_MARKUP.text(page.title)}}}" if page.title else ""]
            lines += [_tabular(page, folding) + r"\par\smallskip", _notes(page), ""]
    return "\n".join([*lines, r"\end{document}", ""])


def tabulars(tables: list[Table]) -> str:
    """With what a caption should say in a comment above each."""
    return "\n".join(
        f"% {_MARKUP.text(table.title)}. {_notes(table)}\n{_tabular(table, _MARKUP)}\n"
        for table in (whole.panels(10**6)[0] for whole in tables)
    )


def _notes(table: Table) -> str:
    return _MARKUP.text(in_bold(" ".join(table.notes)))


def _tabular(table: Table, markup: Markup) -> str:
    (spans, header, body), rules, start = lines_of(table, markup), "", 2
    for name, columns in table.groups():
        rules += rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}" if name else ""
        start += len(columns)
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule"]
    lines += [*spans, rules] if spans else []
    return "\n".join([*lines, *header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
