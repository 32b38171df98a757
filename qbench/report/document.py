"""A whole report, in the format asked for."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

from rich.text import Text

from qbench.report import formats, latex
from qbench.report.comparison import comparison_tables, paper_tables
from qbench.report.curves import Curves, all_curves, curve_tables, without_sweeps
from qbench.report.names import problem_names, variant_names
from qbench.report.results import Results
from qbench.report.suites import suite_of
from qbench.report.summary import exported, ranking, summarise
from qbench.report.table import Table


@dataclass
class Report:
    results: Results
    metrics: tuple[str, ...]  # tests, ranks and plots use the first
    against_paper: bool = False
    _drawn: dict[str, dict[str, bytes]] = field(default_factory=dict)

    @cached_property
    def curves(self) -> list[Curves]:
        return all_curves(self.results, self.metrics[0])

    @cached_property
    def compared(self) -> Results:
        return without_sweeps(self.results, self.curves)

    def tables(self, details: bool = True) -> list[Table]:
        comparisons = comparison_tables(self.compared, self.metrics, self.against_paper, details)
        return comparisons + [table for curves in self.curves for table in curve_tables(curves)]

    def pictures(self, kind: str = "png") -> dict[str, bytes]:
        """Files by title."""
        if kind not in self._drawn:
            self._drawn[kind] = {title: draw(kind=kind) for title, draw in self._drawings()}
        return self._drawn[kind]

    def _drawings(self) -> Iterator[tuple[str, Callable[..., bytes]]]:
        from qbench.report import paper_plots, plots  # Matplotlib is slow to import

        metric, results = self.metrics[0], self.compared
        for (protocol, size), cells in results.cells.groupby(["protocol", "train_request"]):
            if found := ranking(summarise(results.only(cells), metric), metric):
                title = f"Critical difference, {protocol} {size}".strip()
                yield (
                    title,
                    partial(paper_plots.critical_difference_plot, found, variant_names(cells)),
                )
        methods = (
            results.cells[results.cells["method"] != "uniform"]
            .groupby("problem")["variant"]
            .nunique()
        )
        for problem, name in problem_names(results.cells).items():
            if problem not in methods:
                continue
            own, error = (results, problem), metric.upper()
            yield f"Estimated against true share, {name}", partial(plots.diagonal_plot, *own)
            if methods[problem] > 1:
                yield (
                    f"All methods against true share, {name}",
                    partial(paper_plots.joint_diagonal_plot, *own),
                )
            yield f"{error} by shift, {name}", partial(plots.shift_plot, *own, metric)
            if len(paper_plots.distances(*own)):
                yield (
                    f"{error} by distance from training, {name}",
                    partial(paper_plots.distance_plot, *own, metric),
                )
        for curves in self.curves:
            yield f"{curves.value_name} by {curves.axis_name}", partial(plots.curve_plot, curves)

    def picture_files(self, kind: str = "png") -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for title, content in self.pictures(kind).items():
            stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:100]
            files[
                f"{stem}-{len(files)}.{kind}" if f"{stem}.{kind}" in files else f"{stem}.{kind}"
            ] = content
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
            return formats.web_page(self.tables(), self.pictures())
        if kind == "suite":
            return suite_of(self.results)
        if kind == "latex-table":
            return latex.tabulars(paper_tables(self.compared, self.metrics[0]))
        return latex.document(self.tables()) if kind == "latex" else formats.markdown(self.tables())
