"""A whole report, in the format asked for."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from rich.text import Text

from qbench.reporting import formats
from qbench.reporting.comparison import comparison_tables, paper_tables, shift_tables
from qbench.reporting.curves import Curves, all_curves, curve_tables, curves_along, without_sweeps
from qbench.reporting.names import problem_names
from qbench.reporting.results import BLOCK, MEASURES, METRICS, Results
from qbench.reporting.statistics import contenders, ranking
from qbench.reporting.summary import exported, summarise
from qbench.reporting.table import Table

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
            self._drawn[kind] = dict(self._pictures(kind))
        return self._drawn[kind]

    def _pictures(self, kind: str) -> Iterator[tuple[str, bytes]]:
        from qbench.reporting import plots

        metric = self.metrics[0]
        results = self.compared
        for block in results.blocks():
            if found := ranking(summarise(block, metric), metric):
                title = " ".join(
                    filter(None, ["Critical difference,", *block.cells[BLOCK].iloc[0]])
                )
                names = contenders(block.cells)["contender"].to_dict()
                yield title, plots.critical_difference_plot(found, names, kind=kind)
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
        for curves in self.curves:
            yield f"{curves.value_name} by {curves.axis_name}", plots.curve_plot(curves, kind=kind)

    def picture_files(self, kind: str = "png") -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for title, content in self.pictures(kind).items():
            stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:100]
            stem += f"-{len(files)}" if f"{stem}.{kind}" in files else ""
            files[f"{stem}.{kind}"] = content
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
            return formats.tabulars(paper_tables(self.compared, self.metrics[0]))
        return (
            formats.document(self.tables()) if kind == "latex" else formats.markdown(self.tables())
        )


def closing_tables(results: Results, axis: str | None) -> list[Table]:
    """The tables that `qbench run` ends with or, given the column that it varies, a sweep."""
    if axis:
        curves = curves_along(results, axis, "mae", fewest=1)
        return curve_tables(curves) if curves else []
    tested = "mae"
    if (results.cells["protocol"] == "lequa").all():  # as its tasks are ranked
        tested = "nmd" if results.cells["nmd"].notna().all() else "rmae"
    report = Report(results, tuple(dict.fromkeys([tested, *METRICS])))
    has_intervals = bool(results.cells["coverage"].notna().any())
    return shift_tables(report.compared) + report.tables(details=has_intervals)


def suite_of(results: Results) -> str:
    """One [[run]] for each method on each problem, and each unbroken range of its seeds."""
    cells = results.cells[results.cells["method"] != "uniform"]
    lines = [f"# Run with {versions}" for versions in cells["libraries"].dropna().unique()]
    for _, alike in cells.groupby(["problem", "variant"]):
        row = alike.iloc[0]
        seeds = set(alike["seed"].tolist())
        settings = json.loads(row["params"])
        run = settings.pop("run", {})
        flags = json.loads(row["origin"]).get("flags", {})  # only those that were given
        keys = {
            "dataset": row["dataset"],
            **flags,
            **{name: row[name] for name in ("method", "preset", "protocol")},
            "encoder": row["encoder"] if row["encoder"] != "given" else None,
            **{name: int(row[name]) for name in ("sample_size", "bag_size")},
            **{name: run.get(name) for name in ("train_size", "folds", "repeats", "bags", "tune")},
            **{name: run.get(name) for name in ("label_noise", "uncertainty", "tune_for")},
            "hide_class": run.get("hidden_class"),
            "intervals": bool(alike["coverage"].notna().any()),
            "set": {name: settings[name] for name in run.get("changed", ())},
        }
        keys = {name: value for name, value in keys.items() if value or name in flags}
        for first in sorted(seed for seed in seeds if seed - 1 not in seeds):
            count = next(n for n in range(1, len(seeds) + 1) if first + n not in seeds)
            pairs = (keys | {"seed": first, "seeds": count}).items()
            lines += ["", "[[run]]", *(f"{name} = {_toml(value)}" for name, value in pairs)]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(" = ".join(map(_toml, pair)) for pair in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps("None" if value is None else value, ensure_ascii=False)
