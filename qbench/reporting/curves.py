"""Results that differ along one axis, such as tuplet size, as curves and as tables."""

from dataclasses import dataclass

import pandas as pd

from qbench.reporting.names import data_notes, problem_names, variant_names
from qbench.reporting.results import MEASURES, PROBLEM, VARIANT, Results, over_seeds
from qbench.reporting.table import BEST, Column, Table, figure

# The identifying column that each axis varies.
AXES = {
    "tuplet_size": "tuplet_size",
    "train_size": "train_request",
    "sample_size": "sample_size",
    "bag_size": "bag_size",
    "label_noise": "label_noise",
}
_FEWEST_POINTS = 3


@dataclass(frozen=True)
class Curves:
    axis: str
    value: str  # a metric, or "accuracy"
    panels: dict[str, dict[str, pd.DataFrame]]  # problem -> method -> x, mean, sd; x NaN if flat
    cells: pd.DataFrame

    @property
    def axis_name(self) -> str:
        return "training rows" if self.axis == "train_size" else self.axis.replace("_", " ")

    @property
    def value_name(self) -> str:
        return "Accuracy in %" if self.value == "accuracy" else MEASURES[self.value].title


def curves_along(
    results: Results, axis: str, metric: str, fewest: int = _FEWEST_POINTS
) -> Curves | None:
    """The methods with `fewest` or more points on the axis, beside the guess or the ceiling."""
    varied = AXES[axis]
    value = "accuracy" if axis == "bag_size" else metric
    cells = results.cells.dropna(subset=value).copy()
    cells["panel"] = cells.groupby([key for key in PROBLEM if key != varied]).ngroup()
    cells["line"] = cells.groupby([key for key in VARIANT if key != varied]).ngroup()
    points = cells.groupby(["panel", "line"])[varied].transform("nunique")
    is_reference = cells["method"] == ("forest" if axis == "bag_size" else "uniform")
    cells["x"] = cells[axis].where((cells[axis] > 0) | (axis == "label_noise"))
    on_curve = (points >= fewest) & ~is_reference & cells["x"].notna()
    if not on_curve.any():
        return None
    cells = cells[on_curve | (is_reference & cells["panel"].isin(cells.loc[on_curve, "panel"]))]
    means = over_seeds(cells, ["panel", "line", varied], [value, "x"])
    means = means.reset_index().rename(columns={value: "mean", f"{value}_sd": "sd"})
    means["x"] = means["x"].round(9)  # a mean of equal values
    means[["mean", "sd"]] *= 100 if value == "accuracy" else 1
    lines = variant_names(cells, varied, "line")
    by_line = dict(list(means.sort_values("x").groupby(["panel", "line"])[["x", "mean", "sd"]]))
    panels = {
        title: {name: by_line[panel, n] for n, name in lines.items() if (panel, n) in by_line}
        for panel, title in problem_names(cells, varied, "panel").items()
    }
    return Curves(axis, value, panels, cells)


def all_curves(results: Results, metric: str) -> list[Curves]:
    return [curves for axis in AXES if (curves := curves_along(results, axis, metric))]


def without_sweeps(results: Results, found: list[Curves]) -> Results:
    """Leave each curve's points to its own table, but for the one at the axis's default."""
    cells = results.cells
    for curves in found:
        on = curves.cells[curves.cells["method"] != "uniform"]
        small = on["sample_size"].where(on["sample_size"] <= 1000)
        is_default = {
            "tuplet_size": ~on["changed"].str.contains("tuplet_size"),
            "train_size": on["train_request"] == "",
            "sample_size": on["sample_size"] == small.groupby(on["panel"]).transform("max"),
            "label_noise": on["label_noise"] == 0,
            "bag_size": on["bag_size"].isin([0, 16]),
        }[curves.axis]
        cells = cells.drop(on.index[~is_default], errors="ignore")
    in_use = cells.loc[cells["method"] != "uniform", "problem"] if found else cells["problem"]
    return results.only(cells[cells["problem"].isin(in_use)])


def curve_tables(curves: Curves) -> list[Table]:
    tables = []
    digits = 1 if curves.value == "accuracy" else 4
    for title, lines in curves.panels.items():
        columns = []
        for x in sorted({x for line in lines.values() for x in line["x"].dropna()}):
            points = [line[line["x"].fillna(x) == x].to_numpy().tolist() for line in lines.values()]
            swept = [mean for found in points for at, mean, _ in found[:1] if at == x]
            best = max(swept) if curves.value == "accuracy" else min(swept)
            entries = [
                "".join(figure(mean, sd, digits) + BEST * (mean == best) for _, mean, sd in found)
                for found in points
            ]
            columns.append(Column("", f"{x:,.0f}" if x >= 1 else f"{x:g}", entries))
        notes = data_notes(curves.cells) if title == list(curves.panels)[-1] else []
        heading = f"{curves.value_name} on {title}, by {curves.axis_name}"
        tables.append(Table(heading, "method", list(lines), columns, notes))
    return tables
