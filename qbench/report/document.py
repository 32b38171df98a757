"""A whole report, in the format asked for."""

import re
from dataclasses import dataclass
from functools import cached_property

from rich.text import Text

from qbench.report import formats
from qbench.report.comparison import comparison_tables
from qbench.report.curves import Curves, all_curves, curve_tables, without_sweeps
from qbench.report.names import problem_names
from qbench.report.results import Results
from qbench.report.summary import exported
from qbench.report.table import Table


@dataclass
class Report:
    results: Results
    metrics: tuple[str, ...]  # tests, ranks and plots use the first
    against_paper: bool = False

    @cached_property
    def curves(self) -> list[Curves]:
        return all_curves(self.results, self.metrics[0])

    @cached_property
    def compared(self) -> Results:
        return without_sweeps(self.results, self.curves)

    def tables(self, details: bool = True) -> list[Table]:
        comparisons = comparison_tables(self.compared, self.metrics, self.against_paper, details)
        return comparisons + [table for curves in self.curves for table in curve_tables(curves)]

    @cached_property
    def pictures(self) -> dict[str, bytes]:
        """PNG files by title."""
        from qbench.report import plots  # Matplotlib is slow to import

        metric, drawn = self.metrics[0], {}
        cells = self.compared.cells
        for problem, name in problem_names(cells).items():
            if (cells.loc[cells["problem"] == problem, "method"] != "uniform").any():
                drawn[f"Estimated against true share, {name}"] = plots.diagonal_plot(
                    self.compared, problem
                )
                drawn[f"{metric.upper()} by shift, {name}"] = plots.shift_plot(
                    self.compared, problem, metric
                )
        for curves in self.curves:
            drawn[f"{curves.value_name} by {curves.axis_name}"] = plots.curve_plot(curves)
        return drawn

    def picture_files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for title, png in self.pictures.items():
            stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:100]
            files[f"{stem}-{len(files)}.png" if f"{stem}.png" in files else f"{stem}.png"] = png
        return files

    def rendered(self, kind: str, width: int) -> str | Text:
        if kind in ("csv", "json"):
            frame = exported(self.results, self.metrics[0], self.against_paper)
            if kind == "csv":
                return formats.spreadsheet_safe(frame)
            return frame.to_json(orient="records", indent=1, double_precision=15) + "\n"
        if kind == "table":
            return formats.terminal(self.tables(), width)
        if kind == "html":
            return formats.web_page(self.tables(), self.pictures)
        return formats.latex(self.tables()) if kind == "latex" else formats.markdown(self.tables())
