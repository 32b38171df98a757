"""Every measured table and plot of the README and the docs, made from results/."""

import re
from pathlib import Path

from benchmarks.figures import (
    bags,
    changes,
    checking,
    claims,
    errors,
    inputs,
    large_files,
    leaderboard,
    real_shift,
    speed,
    studies,
    tables,
)
from benchmarks.figures.common import NotMeasuredError, published
from benchmarks.measuring import RESULTS
from qbench.reporting.curves import curves_along
from qbench.reporting.names import variant_names
from qbench.reporting.plots import critical_difference_plot, curve_plot
from qbench.reporting.statistics import ranking
from qbench.reporting.summary import summarise

ROOT = RESULTS.parent
TABLES = {
    table.__name__: table
    for module in (
        bags,
        changes,
        checking,
        claims,
        errors,
        inputs,
        large_files,
        leaderboard,
        real_shift,
        speed,
        studies,
        tables,
    )
    for table in module.TABLES
}
PLOTS = {"figure6": "train_size", "figure7": "tuplet_size", "bag-size": "bag_size"}
_BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(name: str) -> str:
    try:
        return TABLES[name]()
    except NotMeasuredError:
        return "Not measured.\n"


def pages() -> dict[Path, str]:
    """Each page, with fresh tables."""
    return {
        path: _BLOCK.sub(lambda m: f"{m[1]}\n{_table(m[2])}\n{m[3]}", path.read_text("utf-8"))
        for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    }


def plots() -> dict[Path, bytes]:
    uci = published("uci-multiclass")
    names = {
        variant: name.replace(", tuned=c+class_weight", "")
        for variant, name in variant_names(uci.cells).items()
    }
    ranks = critical_difference_plot(ranking(summarise(uci, "mae"), "mae"), names)
    drawn = {
        suite: curve_plot(curves_along(published(suite), axis, "mae"))
        for suite, axis in PLOTS.items()
    }
    drawn |= {"uci-ranks": ranks, "shifts": studies.shifts_plot()}
    drawn |= {"complaints": real_shift.complaints_plot()}
    return {ROOT / f"docs/plots/{name}.png": image for name, image in drawn.items()}
