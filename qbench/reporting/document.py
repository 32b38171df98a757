"""A whole report, in the format asked for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
from rich.text import Text

from qbench.reporting import formats
from qbench.reporting.comparison import comparison_tables, paper_tables, shift_tables
from qbench.reporting.curves import Curves, all_curves, curve_tables, without_sweeps
from qbench.reporting.leaderboard import Leaderboard
from qbench.reporting.names import contenders, problem_names
from qbench.reporting.rerun import suite_of
from qbench.reporting.results import BLOCK, MEASURES, Results
from qbench.reporting.screen import WIDTH, Screen
from qbench.reporting.statistics import ranking
from qbench.reporting.summary import exported, summarise
from qbench.reporting.table import Table
from qbench.sampling.protocols import PROTOCOLS

_MOST_PROBLEMS_PLOTTED = 4  # on a web page without --details
FORMATS = {
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
    ".toml": "suite",
}


@dataclass
class Report:
    """The tables and plots of some results. Each is made when a format asks for it."""

    results: Results
    ranked: Results  # those on the leaderboard: the same, and perhaps published baselines
    metrics: tuple[str, ...]  # tests, ranks and plots use the first
    shows_every_metric: bool = False  # on the leaderboard, which has room for one by default
    against_paper: bool = False
    has_details: bool = False
    _drawn: dict[tuple[str, bool], dict[str, bytes]] = field(default_factory=dict)

    @property
    def asked(self) -> tuple[str, ...]:
        """The metrics that the user named, or else the one that is ranked."""
        return self.metrics if self.shows_every_metric else self.metrics[:1]

    @cached_property
    def screen(self) -> Screen:
        board = Leaderboard(self.ranked, self.metrics[0])
        metrics = self.metrics if len(board.problems) == 1 else self.asked
        return Screen(board, metrics, self.against_paper)

    @cached_property
    def curves(self) -> list[Curves]:
        return all_curves(self.results, self.metrics[0])

    @cached_property
    def compared(self) -> Results:
        return without_sweeps(self.results, self.curves)

    def frame(self) -> pd.DataFrame:
        return exported(self.results, self.asked, self.against_paper)

    def one_screen(self, width: int) -> list[Table]:
        return self.screen.fitted(min(width, WIDTH))

    def details(self) -> list[Table]:
        """The tables that follow the leaderboard, if they were asked for."""
        if not self.has_details:
            return []
        tables = comparison_tables(self.compared, self.metrics, self.against_paper)
        tables += shift_tables(self.compared.with_samples())
        return tables + [table for curves in self.curves for table in curve_tables(curves)]

    def pictures(self, kind: str = "png", with_close_ups: bool = True) -> dict[str, bytes]:
        """Files by title. The close-ups are the plots of each protocol and each problem."""
        if (kind, with_close_ups) not in self._drawn:
            drawn = dict(self._overviews(kind))
            drawn |= self._close_ups(kind) if with_close_ups else {}
            self._drawn[kind, with_close_ups] = drawn
        return self._drawn[kind, with_close_ups]

    def _overviews(self, kind: str) -> Iterator[tuple[str, bytes]]:
        from qbench.reporting import plots  # Matplotlib is slow to import

        board = self.screen.board
        yield "Leaderboard", plots.leaderboard_plot(board, board.overall(), kind=kind)
        if len(kinds := board.kinds()) > 1:
            yield "Leaderboard by kind of shift", plots.leaderboard_plot(board, kinds, kind=kind)
        for curves in self.curves:
            yield f"{curves.value_name} by {curves.axis_name}", plots.curve_plot(curves, kind=kind)

    def _close_ups(self, kind: str) -> Iterator[tuple[str, bytes]]:
        from qbench.reporting import plots

        metric = self.metrics[0]
        for block in self.compared.blocks():
            if found := ranking(summarise(block, metric), metric):
                title = " ".join(
                    filter(None, ["Critical difference,", *block.cells[BLOCK].iloc[0]])
                )
                names = contenders(block.cells)["contender"].to_dict()
                yield title, plots.critical_difference_plot(found, names, kind=kind)
        results = self.compared.with_samples()
        for problem, name in problem_names(results.cells).items():
            panel = plots.Panel(results, problem, metric)
            error = MEASURES[metric].title
            methods = len(panel.variants)
            has_distances = len(panel.distances) > 0
            has_intervals = panel.results.cells["coverage"].notna().any()
            for title, plot, is_wanted in [
                ("Estimated against true share", plots.diagonal_plot, True),
                ("All methods against true share", plots.joint_diagonal_plot, methods > 1),
                (f"{error} by shift", plots.shift_plot, True),
                ("Coverage by shift", plots.coverage_plot, has_intervals),
                (f"{error} by distance from training", plots.distance_plot, has_distances),
            ]:
                if methods and is_wanted:
                    yield f"{title}, {name}", plot(panel, kind=kind)

    def picture_files(self, kind: str = "png") -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for title, content in self.pictures(kind).items():
            stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:100]
            stem += f"-{len(files)}" if f"{stem}.{kind}" in files else ""
            files[f"{stem}.{kind}"] = content
        return files

    def rendered(self, kind: str, width: int) -> str | Text:
        if kind == "csv":
            return formats.spreadsheet_safe(self.frame())
        if kind == "json":
            return self.frame().to_json(orient="records", indent=1, double_precision=15) + "\n"
        if kind == "suite":
            return suite_of(self.results)
        if kind == "table" and not self.has_details:
            return formats.terminal(self.one_screen(width), min(width, WIDTH))
        if kind == "table":
            return formats.terminal(self.screen.tables(width) + self.details(), width)
        if kind == "latex-table" and self.has_details:
            return formats.tabulars(paper_tables(self.compared, self.asked))
        is_latex = kind.startswith("latex")
        # A browser wraps the headings, so it has room for more columns than paper has.
        leaderboard = self.screen.tables(WIDTH if is_latex else 2 * WIDTH, marks_own=not is_latex)
        if kind == "latex-table":
            return formats.one_tabular(leaderboard)
        if kind == "html":
            is_small = len(self.screen.board.problems) <= _MOST_PROBLEMS_PLOTTED
            pictures = self.pictures(with_close_ups=is_small or self.has_details)
            used = set(self.ranked.cells["protocol"])
            protocols = {name: each.about for name, each in PROTOCOLS.items() if name in used}
            return formats.web_page(leaderboard, protocols, pictures, self.details())
        tables = leaderboard + self.details()
        return formats.document(tables) if kind == "latex" else formats.markdown(tables)
