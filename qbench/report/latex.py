"""Tables as LaTeX with booktabs: a whole document, or tabulars to \\input."""

import re
from dataclasses import replace

from qbench.report.formats import folded, in_bold, printable
from qbench.report.table import BEST, TIED, Table

_LATEX_WIDTH = 125
_LATEX_HEIGHT = 55  # a tabular does not break, so rows past the page would be lost
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "±": r"$\pm$", "†": r"\dag{}"},
    **{"‡": r"\ddag{}", TIED: r"\S{}"},
}


def document(tables: list[Table]) -> str:
    lines = [
        r"\documentclass{article}",
        r"\usepackage{booktabs}",
        r"\usepackage[margin=15mm]{geometry}",
    ]
    lines += [r"\setlength{\parindent}{0pt}", r"\setlength{\tabcolsep}{4pt}"]
    lines += [r"\begin{document}", r"\footnotesize"]
    panels = [_with_folded_names(panel) for table in tables for panel in table.panels(_LATEX_WIDTH)]
    for panel in (page for whole in panels for page in whole.pages(_LATEX_HEIGHT)):
        lines += [rf"\subsection*{{{_escaped(panel.title)}}}" if panel.title else ""]
        lines += [_tabular(panel) + r"\par\smallskip", _escaped(in_bold(" ".join(panel.notes))), ""]
    return "\n".join([*lines, r"\end{document}", ""])


def tabulars(tables: list[Table]) -> str:
    """With what a caption should say in a comment above each."""
    return "\n".join(
        f"% {_escaped(table.title)}. {_escaped(in_bold(' '.join(table.notes)))}\n"
        f"{_tabular(table.panels(10**6)[0])}\n"
        for table in tables
    )


def _tabular(panel: Table) -> str:
    lines = [rf"\begin{{tabular}}{{l{'r' * len(panel.columns)}}}", r"\toprule"]
    if any(column.group for column in panel.columns):
        spans, rules, start = "", "", 2
        for name, columns in panel.groups():
            spans += rf" & \multicolumn{{{len(columns)}}}{{c}}{{{_escaped(name)}}}"
            rules += rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}" if name else ""
            start += len(columns)
        lines += [spans + r" \\", rules]
    header = [panel.corner, *(column.name for column in panel.columns)]
    lines += [" & ".join(map(_escaped, header)) + r" \\", r"\midrule"]
    for i, row in enumerate(panel.rows):
        name = (r"\quad" if row.startswith(" ") else "") + _escaped(row)
        lines += [" & ".join([name, *(_entry(c.entries[i]) for c in panel.columns)]) + r" \\"]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _escaped(text: str) -> str:
    # "-{}" only matters between two hyphens, which would become a dash.
    return re.sub(r"-\{\}(?!-)", "-", "".join(_LATEX.get(sign, sign) for sign in printable(text)))


def _entry(text: str) -> str:
    if text.endswith(TIED):
        return rf"{_escaped(text[:-1])}\rlap{{$^\S$}}"
    return rf"\textbf{{{_escaped(text[:-1])}}}" if text.endswith(BEST) else _escaped(text)


def _with_folded_names(table: Table) -> Table:
    """Each line of a long name gets a row, and the last one has the figures."""
    names = [folded(row, table.name_width) for row in table.rows]

    def spread(entries: list[str]) -> list[str]:
        pairs = zip(names, entries, strict=True)
        return [text for lines, entry in pairs for text in [""] * (len(lines) - 1) + [entry]]

    columns = [replace(column, entries=spread(column.entries)) for column in table.columns]
    return replace(table, rows=[line for lines in names for line in lines], columns=columns)
